"""The arithmetic of intervals, whose ends must stay true to the scores in spite of rounding.

A float32 can travel as binary in one place and as text in another, and a tolerance says how far that can
move it. Stored thresholds are fitted again from these, so changing one takes a new version of the scores.
"""

from typing import NamedTuple

import numpy as np

from app.conformal.batch import Array, Bools, Floats, blocks
from app.conformal.thresholds import Thresholds

# A float32's text lies within 2⁻²⁴ of it, relatively. Four times that lets the tolerance around any one
# spelling of a tie hold all of the others.
RELATIVE_TOLERANCE = 2.5e-7
# A column that was never float32 keeps its tolerance only while that is at most this share of the residual.
NEGLIGIBLE = 1e-4
_SMALLEST_NORMAL = 2.0**-126
# These are listed, since the last bit of a logarithm or a power can differ between machines.
_POWERS_OF_TEN = np.array([float(f"1e{exponent}") for exponent in range(-46, 40)])


class Band(NamedTuple):
    """A band defines the score max(low − y, y − high) / scale. Its arrays are (rows,); a side may be ±inf."""

    low: Floats
    high: Floats
    scale: Floats | None = None


@np.errstate(all="ignore")
def distance(band: Band, y: Floats) -> tuple[Floats, Bools]:
    """Returns the score of each y, infinite if it overflows, and whether it was rounded. All are (rows,)."""
    below, above = band.low - y, y - band.high
    rounded = np.where(below > above, sum_rounded(band.low, -y), sum_rounded(y, -band.high))
    gap = np.maximum(below, above) + 0.0  # Adding zero turns -0.0 into 0.0.
    if band.scale is None:
        return gap, rounded
    score = gap / band.scale
    return score, rounded | (score * band.scale != gap) | product_rounded(score, band.scale)


@np.errstate(all="ignore")
def tie_tolerance(band: Band, y: Floats) -> Floats:
    """(rows,): how far each score can move when its inputs are spelt another way.

    It follows the size of the inputs, which can be far larger than that of the score.
    """
    gap = band.low - y
    np.maximum(gap, y - band.high, out=gap)
    room = leeway(band.high, gap)
    if band.low is not band.high:
        # The further side counts only as far as it could overtake the nearer; an infinite one gives NaN.
        room -= gap - (y - band.high)
        np.fmax(leeway(band.low, gap) - (gap - (band.low - y)), room, out=room)
    room += leeway(y, gap)
    if band.scale is None:
        return room
    size = np.abs(gap / band.scale)
    room = (room + size * leeway(band.scale, band.scale)) / band.scale
    if size.any():
        # An exact hit whose scale is nearly 0 would otherwise pass a huge tolerance to every threshold.
        room = np.where(size == 0, np.minimum(room, np.median(size[size > 0]) / 2), room)
    return np.where(np.isfinite(size + room), room, 0.0)


@np.errstate(all="ignore")
def around(band: Band, limits: Thresholds) -> tuple[Array, Floats, Bools]:
    """Returns {y: score ≤ threshold} as (rows, 3), its width and its emptiness; with < if ties are out.

    A score within the tolerance is a tie, so that moves the ends: outward if ties are admitted, else inward.
    """
    threshold, rounded = limits.threshold[:, 0], limits.inexact[:, 0]
    half_width = threshold if band.scale is None else threshold * band.scale
    reach = half_width
    if np.count_nonzero(limits.tolerance):
        shift = limits.tolerance[:, 0]
        if limits.admits_ties is not None:
            shift = np.where(limits.admits_ties[:, 0], shift, -shift)
        threshold, rounded = threshold + shift, rounded | (shift != 0)
        reach = threshold if band.scale is None else threshold * band.scale
    # The margin outweighs the rounding in a score; one more step, that in the end itself.
    margin = 4 * np.spacing(np.abs(threshold))
    if band.scale is not None:
        margin = margin * band.scale
        rounded = rounded | product_rounded(threshold, band.scale)
    # A lower end is an upper end in the mirror, so one pass over two rows finds both.
    anchors = np.array([-band.low, band.high])
    ends = anchors + reach
    rounded = rounded | was_decimal(reach) | was_decimal(anchors) | sum_rounded(anchors, reach)
    rounded &= np.isfinite(ends)
    outer = np.where(rounded, np.nextafter(ends + margin, np.inf), ends)

    regions = np.ones((len(band.low), 3))
    if limits.admits_ties is None:
        ends = outer
    else:
        regions[:, 2] = closed = limits.admits_ties[:, 0]
        inner = np.where(rounded, np.nextafter(ends - margin, -np.inf), ends)
        ends = _boundary(inner, outer, anchors, band.scale, threshold, closed)
    regions[:, 0], regions[:, 1] = 0.0 - ends[0], ends[1]
    empty = np.where(regions[:, 2], -ends[0] > ends[1], -ends[0] >= ends[1])
    # Taken before the ends moved: neither rounding nor the tolerance may push a width over a policy's limit.
    width = np.maximum(2 * ((band.high / 2 - band.low / 2) + half_width), 0.0)
    width[empty] = 0.0
    return regions, width, empty


def _boundary(
    inner: Floats, outer: Floats, anchors: Floats, scale: Floats | None, threshold: Floats, closed: Bools
) -> Floats:
    """Bisects for the last float inside a closed end, or the first outside an open one, as (2, rows).

    Randomised ties promise an exact coverage, so a margin in either direction would be wrong.
    """
    while ((inner < (middle := inner / 2 + outer / 2)) & (middle < outer)).any():
        score = middle - anchors if scale is None else (middle - anchors) / scale
        inside = np.where(closed, score <= threshold, score < threshold)
        inner, outer = np.where(inside, middle, inner), np.where(inside, outer, middle)
    return np.where(closed, inner, outer)


@np.errstate(all="ignore")
def cut(regions: Array, width: Floats, bounds: tuple[float, float]) -> tuple[Array, Floats, Bools]:
    """Cuts intervals to the bounds, in place, and returns as `around` does."""
    lower, upper, closed = regions.T
    is_cut = (lower < bounds[0]) | (upper > bounds[1])
    # A bound belongs to the interval, so an open one first becomes the closed one with the same floats.
    if (opened := is_cut & (closed == 0)).any():
        lower[opened], upper[opened] = (
            np.nextafter(lower[opened], np.inf),
            np.nextafter(upper[opened], -np.inf),
        )
        closed[opened] = 1
    np.maximum(lower, bounds[0], out=lower)
    np.minimum(upper, bounds[1], out=upper)
    empty = np.where(closed, lower > upper, lower >= upper)
    return regions, np.where(empty, 0.0, np.where(is_cut, np.fmin(width, upper - lower), width)), empty


def contain(regions: Array, y: Floats) -> Bools:
    lower, upper, closed = regions.T
    inside: Bools = np.where(closed, (lower <= y) & (y <= upper), (lower < y) & (y < upper))
    return inside


def was_decimal(x: Floats) -> Bools:
    """Says which numbers were rounded when read: 0.8, whose bits never end, was, and 0.75 was not."""
    rounded: Bools = (x.view(np.int64) & 0xFFFF != 0) & (1024 * x != np.floor(1024 * x))
    return rounded


def sum_rounded(a: Floats, b: Floats) -> Bools:
    """Says where a + b rounded, by Knuth's two-sum. An overflow counts, since it leaves NaN."""
    total = a + b
    from_b = total - a
    rounded: Bools = (a - (total - from_b)) + (b - from_b) != 0
    return rounded


def product_rounded(a: Floats, b: Floats) -> Bools:
    """Says where a * b rounded, by Dekker's two-product, which is exact unless the error underflows."""
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    error = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    rounded: Bools = (error != 0) | ((np.abs(product) < 1e-290) & (a != 0))
    return rounded


def _halves(x: Floats) -> tuple[Floats, Floats]:
    spread = (2.0**27 + 1) * x
    high = spread - (spread - x)
    return high, x - high


@np.errstate(all="ignore")
def leeway(column: Floats, residuals: Floats) -> Floats:
    """(rows,): the tolerance for each number of a column; 0 for one that has a single spelling.

    `residuals`, also (rows,), are in the column's units. A tolerance is judged large or small against them.
    """
    spans = list(blocks(len(column), 1))
    # The first rows nearly always settle it for float64.
    is_float32 = all(_could_be_float32(column[rows]) for rows in [slice(16), *spans])
    room = np.empty(len(column))
    for rows in spans:
        room[rows] = _leeway(column[rows], residuals[rows], is_float32)
    return room


def _leeway(column: Floats, residuals: Floats, is_float32: bool) -> Floats:
    room = RELATIVE_TOLERANCE * np.maximum(np.abs(column), _SMALLEST_NORMAL)
    if is_float32:
        return np.where(_is_short(column), 0.0, room)
    # Timestamps, say, are finer than float32, and its rounding error would swamp their residuals.
    is_fine_fraction = 1024 * column != np.floor(1024 * column)
    return np.where(is_fine_fraction & (room <= NEGLIGIBLE * np.abs(residuals)), room, 0.0)


def _could_be_float32(column: Floats) -> bool:
    """Whether every number is a float32, either in full or rounded to fewer digits."""
    error = np.abs(column - column.astype(np.float32))
    # In full means to 15 digits, which is all that spreadsheets and R write.
    unexplained = error > 1e-14 * np.abs(column)
    numbers, error = column[unexplained], error[unexplained]
    # A float32 keeps any six digits, so a shorter text is also its rounding to six.
    for digits in range(6, 15):
        unit = _last_place(numbers, digits)
        unexplained = ~(_is_multiple(numbers, unit) & (error <= 0.5001 * unit))
        numbers, error = numbers[unexplained], error[unexplained]
    return bool((error <= _SMALLEST_NORMAL * 2.0**-24).all())


def _is_short(column: Floats) -> Bools:
    """(rows,): whether a number is a float32 whose shortest text is exact, as with 3 and 0.75."""
    short = (column == column.astype(np.float32)) & _is_multiple(column, _last_place(column, 9))
    # Writing text is slow, so only the distinct numbers that remain are written.
    distinct, places = np.unique(column[short], return_inverse=True)
    short[short] = (distinct.astype(np.float32).astype(str).astype(np.float64) == distinct)[places]
    found: Bools = short
    return found


def _last_place(numbers: Floats, digits: int) -> Floats:
    """(rows,): the worth of the last digit, when each number is written with this many."""
    above = np.searchsorted(_POWERS_OF_TEN[:-1], np.abs(numbers), "right")
    unit: Floats = _POWERS_OF_TEN[above] / 10**digits
    return unit


def _is_multiple(numbers: Floats, unit: Floats) -> Bools:
    count = numbers / unit
    whole: Bools = np.abs(count - np.rint(count)) <= 1e-15 * np.abs(count)
    return whole
