"""Observed coverage, whole and in slices, counted block by block in bounded memory."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy.special import betaincinv
from typing_extensions import TypedDict

from app.conformal.batch import Array, Floats

MAX_SLICES = 1000


class Coverage(TypedDict):
    """An observed share with its 95% Clopper–Pearson interval."""

    estimate: float
    lower: float
    upper: float


class Slice(TypedDict):
    name: bool | int | str
    count: int
    labelled: int
    coverage: Coverage | None


def coverage(covered: float, labelled: float) -> Coverage | None:
    if not labelled:
        return None
    missed = labelled - covered
    return {
        "estimate": covered / labelled,
        "lower": float(betaincinv(covered, missed + 1, 0.025)) if covered > 0 else 0.0,
        "upper": float(betaincinv(covered + 1, missed, 0.975)) if missed > 0 else 1.0,
    }


class Tally:
    """Rows, labelled rows and covered rows under integer keys."""

    def __init__(self, keys: Iterable[int] = ()) -> None:
        self.keys = np.fromiter(keys, np.int64)
        self.sums = np.zeros((3, len(self.keys)))

    def add(self, keys: Array, covered: Floats) -> None:
        """`covered` is NaN for a row that has no label."""
        if not len(keys):
            return
        low = int(keys.min())
        if int(keys.max()) - low < len(keys):
            distinct, slots = np.arange(low, int(keys.max()) + 1), keys - low
        else:
            distinct, slots = np.unique(keys, return_inverse=True)
        labelled = ~np.isnan(covered)
        sums = np.array([np.bincount(slots, w) for w in (None, labelled, np.where(labelled, covered, 0))])
        seen = sums[0] > 0
        self.keys, slots = np.unique(np.concatenate([self.keys, distinct[seen]]), return_inverse=True)
        self.sums = np.array([np.bincount(slots, row) for row in np.hstack([self.sums, sums[:, seen]])])

    def slices(self, name: Callable[[int], Any]) -> list[Slice]:
        """In the order of the keys. Past MAX_SLICES, those with the most misses are kept."""
        _, labelled, covered = self.sums
        kept = np.sort(np.argsort(covered - labelled, kind="stable")[:MAX_SLICES])
        return [
            {"name": name(key), "count": round(count), "labelled": round(n), "coverage": coverage(hits, n)}
            for key, (count, n, hits) in zip(
                self.keys[kept].tolist(), self.sums.T[kept].tolist(), strict=True
            )
        ]
