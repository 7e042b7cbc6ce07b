"""Intervals whose ends stay true to the scores in spite of rounding."""

from typing import NamedTuple

import numpy as np

from app.conformal.batch import Array, Bools, Floats
from app.conformal.limits import Thresholds
from app.conformal.rounding import product_rounded, sum_rounded, was_decimal
from app.conformal.scores.tolerances import leeway


class Band(NamedTuple):
    """Stands for the score max(low − y, y − high) / scale. An infinite side is never the larger."""

    low: Floats
    high: Floats
    scale: Floats | None = None


@np.errstate(all="ignore")
def distance(band: Band, y: Floats) -> tuple[Floats, Bools]:
    """The score of each y, and whether it was rounded. It is infinite where it overflows."""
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
    """Regions, widths and emptiness of {y: score ≤ threshold}; with < where ties are not admitted.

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
    """The last float inside a closed end, or the first outside an open one, by bisection.

    Randomised ties promise an exact coverage, so a margin in either direction would be wrong.
    """
    while ((inner < (middle := inner / 2 + outer / 2)) & (middle < outer)).any():
        score = middle - anchors if scale is None else (middle - anchors) / scale
        inside = np.where(closed, score <= threshold, score < threshold)
        inner, outer = np.where(inside, middle, inner), np.where(inside, outer, middle)
    return np.where(closed, inner, outer)


def contain(regions: Array, y: Floats) -> Bools:
    lower, upper, closed = regions.T
    inside: Bools = np.where(closed, (lower <= y) & (y <= upper), (lower < y) & (y < upper))
    return inside
