"""How many examples make one calibration's coverage land close to its target."""

import math
from bisect import bisect_left
from fractions import Fraction

import numpy as np
from scipy.special import betainc

from app.conformal.batch import Bools
from app.conformal.rank import min_n, rank

MAX_N = 10_000_000
# The search looks back over whole periods of 1 / alpha examples, which must stay affordable.
MIN_ALPHA = Fraction(1, 10_000)


def needed(alpha: Fraction, tolerance: Fraction, confidence: Fraction) -> int | None:
    """The least n with a finite threshold and P(coverage is within 1 − alpha ± tolerance) ≥ confidence."""
    low, high = max(float(1 - alpha - tolerance), 0.0), min(float(1 - alpha + tolerance), 1.0)

    def suffices(sizes: range) -> Bools:
        k = np.array([rank(n, alpha) for n in sizes])
        rest = np.array(sizes) + 1 - k
        enough: Bools = betainc(k, rest, high) - betainc(k, rest, low) >= float(confidence)
        return enough

    first = min_n(alpha)
    best = first + bisect_left(range(first, MAX_N + 1), True, key=lambda n: suffices(range(n, n + 1))[0])
    if best > MAX_N:
        return None
    # The probability rises in a sawtooth, as k rounds up, so bisection finds some crossing and not the
    # first. Step back until a stretch of several teeth holds no other.
    stretch = max(2000, math.ceil(4 / min(alpha, 1 - alpha)))
    while (earlier := range(max(first, best - stretch), best)) and (found := suffices(earlier)).any():
        best = earlier[int(found.argmax())]
    return best
