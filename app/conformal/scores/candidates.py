"""The score for rows that each bring their own candidates, as retrieval and language models do."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from operator import neg
from typing import ClassVar, Literal

import numpy as np

from app.conformal.batch import NEW_LABEL, Array, Batch, Bools, Floats, Offer
from app.conformal.scores.base import Score, Task
from app.conformal.thresholds import Thresholds


def _offers(block: Batch) -> list[Offer]:
    assert block.offers is not None
    return block.offers


def _at(block: Batch, places: Sequence[int]) -> Floats:
    """Gives −score of one candidate in each row, or infinity where the row has no such one."""
    pairs = zip(_offers(block), places, strict=True)
    return np.array([0.0 - o.scores[at] if 0 <= at < len(o.scores) else math.inf for o, at in pairs])


class Candidates(Score):
    """−score of each candidate. An example has that of its best right one, or infinity if none is right."""

    name: Literal["candidates"] = "candidates"
    version: Literal[1] = 1
    task: ClassVar[Task] = "candidates"
    reads: ClassVar[tuple[str, ...]] = ("candidates",)
    has_doubts: ClassVar[bool] = True

    def tie_tolerance(self, examples: Batch) -> Floats:
        return self.leeway(self.of_labels(examples)[0])

    def of_labels(self, block: Batch) -> tuple[Floats, Bools]:
        assert block.labels is not None
        return _at(block, block.labels.tolist()), np.zeros(len(block), bool)

    def regions(self, block: Batch, limits: Thresholds) -> tuple[Array, Floats, Bools]:
        reach = np.broadcast_to(limits.threshold + limits.tolerance, (len(block), 1))[:, 0].tolist()
        kept = [bisect_right(o.scores, most, key=neg) for o, most in zip(_offers(block), reach, strict=True)]
        size = np.array(kept, np.float64)
        # Under an infinite threshold even an answer without candidates is oversized, for it promises nothing.
        return size[:, None], size, (size == 0) & (limits.threshold[:, 0] < math.inf)

    def covered(self, regions: Array, labels: Array) -> Floats:
        return np.asarray((labels != NEW_LABEL) & (labels < regions[:, 0]), np.float64)

    def best_guess(self, outputs: Array) -> Array:
        return np.zeros(len(outputs), np.int64)

    def doubts(self, block: Batch, only: Sequence[int]) -> tuple[Array, Floats]:
        first, second = (_at(block, [place] * len(block)) for place in (0, 1))
        return self.best_guess(block.outputs), np.where(second <= first + self.leeway(first), np.inf, first)

    def alone(self, block: Batch, best: Array, is_kept: Bools) -> Array:
        return is_kept.astype(np.float64)[:, None]
