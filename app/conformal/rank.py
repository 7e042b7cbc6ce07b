"""Which order statistic is the threshold, what coverage follows, and how many examples are needed."""

import math
from bisect import bisect_left
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
from scipy.special import betainc, betaincc, betaincinv

from app.conformal.batch import Bools

MAX_N = 10_000_000
# The search looks back over whole periods of 1 / alpha examples, which must stay affordable.
MIN_ALPHA = Fraction(1, 10_000)
# Up to this n, a comparison too close for floats is settled exactly. Beyond it, the safe side is taken.
EXACT_UP_TO = 3000


def rank(n: int, alpha: Fraction, confidence: Fraction | None = None) -> int:
    """Returns k, the threshold's place among n sorted scores, from 1. It is n + 1 if no score will do.

    A confidence raises it to the smallest k with P(Beta(k, n + 1 − k) ≥ 1 − alpha) ≥ confidence.
    """
    # Rational arithmetic: with floats, n = 9 and alpha = 0.7 land just above 3 and give 4.
    usual = math.ceil((n + 1) * (1 - alpha))
    if confidence is None:
        return usual
    allowed = 1 - confidence

    def is_enough(k: int) -> bool:
        # Coverage falls short exactly when Binomial(n, alpha) ≤ n − k.
        short = float(betaincc(n + 1 - k, k, float(alpha)))
        if not math.isclose(short, allowed, rel_tol=1e-9):
            return short < allowed
        if n > EXACT_UP_TO:
            return False
        miss, whole = alpha.as_integer_ratio()
        term = ways = (whole - miss) ** n
        for misses in range(n - k):
            term = term * (n - misses) * miss // ((misses + 1) * (whole - miss))
            ways += term
        return bool(ways <= allowed * whole**n)

    return usual + bisect_left(range(usual, n + 1), True, key=is_enough)


def min_n(alpha: Fraction, confidence: Fraction | None = None) -> int:
    """Returns the fewest examples for a finite threshold. A confidence adds (1 − α)ⁿ ≤ 1 − confidence."""
    usual = math.ceil(1 / alpha) - 1
    if confidence is None:
        return usual
    with localcontext(prec=150):
        needed, each = ((Decimal(x.numerator) / x.denominator).ln() for x in (1 - confidence, 1 - alpha))
        # A tiny amount is subtracted, so that an exact power is not rounded up.
        return max(usual, math.ceil(needed / each - Decimal("1e-90")))


def realised_coverage_90(n: int, k: int) -> tuple[float, float]:
    """Returns the 5% and 95% points of Beta(k, n + 1 - k), the law of one calibration's own coverage."""
    if k > n:
        return 1.0, 1.0
    low, high = betaincinv(k, n + 1 - k, [0.05, 0.95])
    return float(low), float(high)


def needed(alpha: Fraction, tolerance: Fraction, confidence: Fraction) -> int | None:
    """Finds the least n with a finite threshold and P(|coverage − (1 − alpha)| ≤ tolerance) ≥ confidence."""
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
