"""Intervals whose ends stay true to the scores in spite of rounding."""

from typing import NamedTuple

import numpy as np

from app.conformal.batch import Array, Bools, Floats
from app.conformal.rounding import sum_rounded
from app.conformal.thresholds import Limits


class Band(NamedTuple):
    """Stands for the score max(low − y, y − high)."""

    low: Floats
    high: Floats


@np.errstate(all="ignore")
def distance(band: Band, y: Floats) -> tuple[Floats, Bools]:
    """The score of each y, and whether it was rounded. It is infinite where it overflows."""
    below, above = band.low - y, y - band.high
    rounded = np.where(below > above, sum_rounded(band.low, -y), sum_rounded(y, -band.high))
    return np.maximum(below, above), rounded


@np.errstate(all="ignore")
def around(band: Band, limits: Limits) -> tuple[Array, Floats, Bools]:
    """Regions, widths and emptiness of {y: score ≤ threshold}."""
    threshold = limits.threshold[:, 0]
    # A lower end is an upper end in the mirror, so one pass over two rows finds both.
    anchors = np.array([-band.low, band.high])
    ends = anchors + threshold
    rounded = (limits.inexact[:, 0] | sum_rounded(anchors, threshold)) & np.isfinite(ends)
    # The margin outweighs the rounding in the score; the further step, that in the end itself.
    margin = 4 * np.spacing(np.abs(threshold))
    ends = np.where(rounded, np.nextafter(ends + margin, np.inf), ends)
    lower, upper = 0.0 - ends[0], ends[1]
    empty = lower > upper
    # Taken before the ends moved: rounding must not push a width over a policy's limit.
    width = np.maximum((band.high - band.low) + 2 * threshold, 0.0)
    return np.stack([lower, upper, np.ones_like(lower)], axis=1), width, empty


def contain(regions: Array, y: Floats) -> Bools:
    lower, upper, closed = regions.T
    inside: Bools = np.where(closed, (lower <= y) & (y <= upper), (lower < y) & (y < upper))
    return inside
