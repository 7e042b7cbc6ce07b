"""Whether a float64 operation rounded. Overflow counts as rounding: it leaves NaN, and NaN != 0."""

import numpy as np

from app.conformal.batch import Bools, Floats


def was_decimal(x: Floats) -> Bools:
    """A fine fraction that runs to the last bits, such as 0.8, was rounded when read. 0.75 was not."""
    rounded: Bools = (x.view(np.int64) & 0xFFFF != 0) & (1024 * x != np.floor(1024 * x))
    return rounded


def sum_rounded(a: Floats, b: Floats) -> Bools:
    """Knuth's two-sum recovers the error of a + b exactly."""
    total = a + b
    from_b = total - a
    rounded: Bools = (a - (total - from_b)) + (b - from_b) != 0
    return rounded


def product_rounded(a: Floats, b: Floats) -> Bools:
    """Dekker's two-product recovers the error of a * b exactly, unless that error underflows."""
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    error = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    rounded: Bools = (error != 0) | ((np.abs(product) < 1e-290) & (a != 0))
    return rounded


def _halves(x: Floats) -> tuple[Floats, Floats]:
    spread = (2.0**27 + 1) * x
    high = spread - (spread - x)
    return high, x - high
