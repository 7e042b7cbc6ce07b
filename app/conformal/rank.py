"""Which order statistic is the threshold, and what coverage follows from that choice."""

import math
from fractions import Fraction

from scipy.special import betaincinv


def rank(n: int, alpha: Fraction) -> int:
    """The threshold's place among n sorted scores, from 1. A result of n + 1 means no score will do."""
    # Rational arithmetic: with floats, n = 9 and alpha = 0.7 land just above 3 and give 4.
    return math.ceil((n + 1) * (1 - alpha))


def min_n(alpha: Fraction) -> int:
    """The fewest examples that give a finite threshold."""
    return math.ceil(1 / alpha) - 1


def realised_coverage_90(n: int, k: int) -> tuple[float, float]:
    """The 5% and 95% points of Beta(k, n + 1 - k), the law of one calibration's own coverage."""
    if k > n:
        return 1.0, 1.0
    low, high = betaincinv(k, n + 1 - k, [0.05, 0.95])
    return float(low), float(high)
