"""Scores for classes: those of a class's own output, then those of where it stands among the others."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from app.conformal.batch import NEW_LABEL, Array, Batch, Bools, Floats
from app.conformal.scores.base import Score, Task
from app.conformal.thresholds import TIE_TOLERANCE, Thresholds

Weight = Annotated[float, Field(ge=0, le=1e6)]


class ClassScore(Score):
    version: Literal[1] = 1
    task: ClassVar[Task] = "classification"
    reads: ClassVar[tuple[str, ...]] = ("probabilities",)
    tolerance: ClassVar[float] = TIE_TOLERANCE
    has_classes: ClassVar[bool] = True

    def candidates(self, block: Batch) -> Floats:
        """Scores every class, as (rows, classes), for calibration and prediction alike. By default, 1 − p."""
        return 1.0 - block.outputs

    def at_labels(self, table: Array, labels: Array) -> Array:
        """Picks the entries of a (rows, classes) table that belong to true labels."""
        return table[np.arange(len(labels)), labels]

    def tie_tolerance(self, examples: Batch) -> float:
        return self.tolerance

    def of_labels(self, block: Batch) -> tuple[Floats, Bools]:
        assert block.labels is not None
        scores = self.at_labels(self.candidates(block), block.labels)
        if not self.several_labels:
            scores[block.labels == NEW_LABEL] = np.inf
        # Candidates are compared as scores, so rounding is the same on both sides and cannot cut a tie.
        return scores, np.zeros(len(scores), bool)

    def regions(self, block: Batch, limits: Thresholds) -> tuple[Array, Floats, Bools]:
        scores = self.candidates(block)
        members = scores <= limits.threshold + limits.tolerance
        if limits.admits_ties is not None:
            members &= limits.admits_ties | (scores < limits.threshold - limits.tolerance)
        size = members.sum(axis=1, dtype=np.float64)
        return members, size, size == 0

    def covered(self, regions: Array, labels: Array) -> Floats:
        return np.asarray(self.at_labels(regions, labels) & (labels != NEW_LABEL), np.float64)

    def best_guess(self, outputs: Array) -> Array:
        return np.asarray(outputs.argmax(axis=1))

    def doubts(self, block: Batch, only: Sequence[int]) -> tuple[Array, Floats]:
        places = np.array(only) if only else np.arange(block.outputs.shape[1])
        scores = self.candidates(block)[:, places] if only else self.candidates(block)
        lowest = scores.min(axis=1)
        is_tied = (scores <= (lowest + self.leeway(lowest))[:, None]).sum(axis=1) > 1
        return places[scores.argmin(axis=1)], np.where(is_tied, np.inf, lowest)

    def alone(self, block: Batch, best: Array, is_kept: Bools) -> Array:
        members = np.zeros(block.outputs.shape, bool)
        members[np.arange(len(block)), best] = is_kept
        return members


class Lac(ClassScore):
    """1 − p. Sadinle, Lei and Wasserman (2019)."""

    name: Literal["lac"] = "lac"
    has_doubts: ClassVar[bool] = True


class Multilabel(ClassScore):
    """1 − p for each label, where any number of them can be true. Angelopoulos et al. (2024)."""

    name: Literal["multilabel"] = "multilabel"
    task: ClassVar[Task] = "multilabel"
    several_labels: ClassVar[bool] = True

    def at_labels(self, table: Array, labels: Array) -> Array:
        return table[labels]

    def covered(self, regions: Array, labels: Array) -> Floats:
        share: Floats = 1 - (labels & ~regions).sum(axis=1) / np.maximum(labels.sum(axis=1), 1)
        return share


class Margin(ClassScore):
    """The largest other probability − p."""

    name: Literal["margin"] = "margin"
    has_doubts: ClassVar[bool] = True

    def candidates(self, block: Batch) -> Floats:
        p = block.outputs
        top = np.partition(p, -2, axis=1)
        second, largest = top[:, -2:-1], top[:, -1:]
        scores: Floats = np.where(p == largest, second, largest) - p
        return scores


class Precomputed(ClassScore):
    """The caller's own scores."""

    name: Literal["precomputed"] = "precomputed"
    definition: Annotated[str, Field(min_length=1, max_length=1000)]
    """The caller's name and version for the score, kept for auditors."""
    reads: ClassVar[tuple[str, ...]] = ("scores",)
    tolerance: ClassVar[float] = 0.0
    least_size: ClassVar[float] = 0.0
    has_doubts: ClassVar[bool] = True

    def candidates(self, block: Batch) -> Floats:
        return block.outputs

    def best_guess(self, outputs: Array) -> Array:
        return np.asarray(outputs.argmin(axis=1))


class Ranking(NamedTuple):
    """A ranking sorts each row from its largest probability down, as (rows, classes). Ties share a rank."""

    p: Floats
    first: Array
    """Where in the flattened rows each run of equal probabilities starts."""

    def rank(self) -> Array:
        """Returns 1 + the number of probabilities that are strictly larger."""
        rank: Array = self.first - (self.first[:, :1] - 1)
        return rank

    def ahead(self) -> Floats:
        """Returns the sum of the probabilities that are strictly larger, added from the largest down."""
        sums = np.zeros(self.p.shape)
        self.p[:, :-1].cumsum(axis=1, out=sums[:, 1:])
        return sums.take(self.first)


class RankedScore(ClassScore):
    @abstractmethod
    def in_order(self, ranking: Ranking, block: Batch) -> Array:
        """Returns the scores, as (rows, classes), in the ranking's order."""

    def candidates(self, block: Batch) -> Floats:
        places = np.arange(block.outputs.size).reshape(block.outputs.shape)
        order = (-block.outputs).argsort(axis=1) + places[:, :1]
        p = block.outputs.take(order)
        places[:, 1:] *= p[:, 1:] != p[:, :-1]
        scores = np.empty(p.size)
        scores[order] = self.in_order(Ranking(p, np.maximum.accumulate(places, axis=1)), block)
        return scores.reshape(p.shape)


class TopK(RankedScore):
    """The class's rank."""

    name: Literal["top_k"] = "top_k"
    tolerance: ClassVar[float] = 0.0

    def in_order(self, ranking: Ranking, block: Batch) -> Array:
        return ranking.rank()


class AdaptiveScore(RankedScore):
    own_mass: Literal["random", "none", "full"] = "random"
    """Sets u, the share of a class's own probability that counts: a draw for each row, 0 or 1."""

    @property
    def draws(self) -> tuple[str, ...]:
        return ("own_mass",) if self.own_mass == "random" else ()

    def u(self, block: Batch) -> Floats | float:
        return block.draw("own_mass")[:, None] if self.draws else float(self.own_mass == "full")

    def mass(self, ranking: Ranking, block: Batch) -> Floats:
        return ranking.ahead() + self.u(block) * ranking.p


class Aps(AdaptiveScore):
    """ahead + u·p. Romano, Sesia and Candès (2020)."""

    name: Literal["aps"] = "aps"

    def in_order(self, ranking: Ranking, block: Batch) -> Array:
        return self.mass(ranking, block)


class Raps(AdaptiveScore):
    """ahead + u·p + penalty·max(0, rank − free_ranks). Angelopoulos et al. (2021)."""

    name: Literal["raps"] = "raps"
    penalty: Weight = 0.01
    free_ranks: Annotated[int, Field(ge=0, lt=2**31)] = 2

    def in_order(self, ranking: Ranking, block: Batch) -> Array:
        excess: Array = np.maximum(ranking.rank() - self.free_ranks, 0)
        return self.mass(ranking, block) + self.penalty * excess


class Saps(AdaptiveScore):
    """u·p at rank 1, else p_max + (rank − 2 + u)·rank_weight. Huang et al. (2024)."""

    name: Literal["saps"] = "saps"
    rank_weight: Weight = 0.2

    def in_order(self, ranking: Ranking, block: Batch) -> Array:
        rank, u, largest = ranking.rank(), self.u(block), ranking.p[:, :1]
        return np.where(rank == 1, u * largest, largest + (rank - 2 + u) * self.rank_weight)
