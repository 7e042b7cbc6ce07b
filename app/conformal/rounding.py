"""Whether a float64 operation rounded. Overflow counts as rounding: it leaves NaN, and NaN != 0."""

from app.conformal.batch import Bools, Floats


def sum_rounded(a: Floats, b: Floats) -> Bools:
    """Knuth's two-sum recovers the error of a + b exactly."""
    total = a + b
    from_b = total - a
    rounded: Bools = (a - (total - from_b)) + (b - from_b) != 0
    return rounded
