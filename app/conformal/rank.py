"""Which order statistic is the threshold, and what coverage follows from that choice."""

import math
from bisect import bisect_left
from decimal import Decimal, localcontext
from fractions import Fraction

from scipy.special import betaincc, betaincinv

# Up to here, a comparison that floats cannot call is settled exactly; beyond, on the safe side.
EXACT_UP_TO = 3000


def rank(n: int, alpha: Fraction) -> int:
    """The threshold's place among n sorted scores, from 1. A result of n + 1 means no score will do."""
    # Rational arithmetic: with floats, n = 9 and alpha = 0.7 land just above 3 and give 4.
    return math.ceil((n + 1) * (1 - alpha))


def min_n(alpha: Fraction) -> int:
    """The fewest examples that give a finite threshold."""
    return math.ceil(1 / alpha) - 1


def confident_rank(n: int, alpha: Fraction, confidence: Fraction) -> int:
    """The smallest k, not below the usual one, with P(Beta(k, n + 1 − k) ≥ 1 − alpha) ≥ confidence."""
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

    usual = rank(n, alpha)
    return usual + bisect_left(range(usual, n + 1), True, key=is_enough)


def confident_min_n(alpha: Fraction, confidence: Fraction) -> int:
    """The fewest examples for which `confident_rank` is finite: those with (1 − alpha)ⁿ ≤ 1 − confidence."""
    with localcontext(prec=150):
        needed, each = ((Decimal(x.numerator) / x.denominator).ln() for x in (1 - confidence, 1 - alpha))
        # Less a hair, so that an exact power is not rounded up.
        return max(min_n(alpha), math.ceil(needed / each - Decimal("1e-90")))


def realised_coverage_90(n: int, k: int) -> tuple[float, float]:
    """The 5% and 95% points of Beta(k, n + 1 - k), the law of one calibration's own coverage."""
    if k > n:
        return 1.0, 1.0
    low, high = betaincinv(k, n + 1 - k, [0.05, 0.95])
    return float(low), float(high)
