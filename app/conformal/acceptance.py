"""Bounding the error among the rows whose doubt is below a cut.

The cuts lie at ranks that depend on the number of rows alone. Given the doubt at such a rank and how many
rows lie below its cut, those are independent draws from the inputs with less doubt. So each Clopper–Pearson
bound is exact, and a union bound joins them. Nothing needs the error to rise with the doubt.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from scipy.special import betainccinv

from app.conformal.batch import Bools, Floats

STEPS = 25
SMALLEST_RANK = 20
DEFAULT_CONFIDENCE = Fraction(19, 20)
# A bound is rounded up to as many decimal places as an alpha has, so that it can be sent back as one.
_SCALE = 10**12


class Point(NamedTuple):
    threshold: float
    count: int  # type: ignore[assignment]
    errors: int
    error_at_most: Fraction


def ranks(n: int) -> list[int]:
    """Gives the ranks in ascending order. The small ones serve rare classes."""
    found = sorted({-(-n * step // STEPS) for step in range(1, STEPS + 1)})
    while (smaller := 4 * found[0] // 5) >= SMALLEST_RANK:
        found.insert(0, smaller)
    return found


def trade_off(
    doubts: Floats, is_error: Bools, leeway: Callable[[Floats], Floats], confidence: Fraction
) -> list[Point]:
    """Gives a point for each cut that accepts other rows than the next, lowest first. The arrays are (rows,).

    A cut lies `leeway` below its doubt, so that no other spelling of that doubt is accepted.
    """
    order, places = np.argsort(doubts, kind="stable"), ranks(len(doubts))
    ordered = np.append(doubts[order], np.inf)
    cuts = ordered[places] - leeway(ordered[places])
    counts = np.searchsorted(ordered, cuts)
    errors = np.append(0, is_error[order].cumsum())[counts]
    level, points = float((1 - confidence) / len(places)), {}
    for cut, count, wrong in zip(cuts.tolist(), counts.tolist(), errors.tolist(), strict=True):
        bound = float(betainccinv(wrong + 1, count - wrong, level)) if wrong < count else 1.0
        points[count] = Point(cut, count, wrong, Fraction(math.ceil(Fraction(bound) * _SCALE), _SCALE))
    return [point for point in points.values() if point.count]


def min_n(alpha: Fraction, confidence: Fraction) -> int:
    """Gives the fewest examples that can show this alpha, if the model is right on all of them."""
    n = 1
    while n < (needed := math.ceil(math.log((1 - confidence) / len(ranks(n))) / math.log1p(-alpha))):
        n = needed
    return n
