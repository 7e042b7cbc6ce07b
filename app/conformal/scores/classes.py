"""Scores for classes, and what they have in common."""

from abc import abstractmethod
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from app.conformal.batch import Array, Batch, Bools, Floats
from app.conformal.limits import Thresholds
from app.conformal.scores.base import Score, Task
from app.conformal.thresholds import TIE_TOLERANCE


class ClassScore(Score):
    version: Literal[1] = 1
    task: ClassVar[Task] = "classification"
    reads: ClassVar[tuple[str, ...]] = ("probabilities",)
    tolerance: ClassVar[float] = TIE_TOLERANCE

    @abstractmethod
    def candidates(self, block: Batch) -> Floats:
        """(rows, classes): the score of every class. Calibration and prediction both come through here."""

    def at_labels(self, table: Array, labels: Array) -> Array:
        """The entries of a (rows, classes) table that belong to true labels."""
        return table[np.arange(len(labels)), labels]

    def tie_tolerance(self, examples: Batch) -> float:
        return self.tolerance

    def of_labels(self, block: Batch) -> tuple[Floats, Bools]:
        assert block.labels is not None
        scores = self.at_labels(self.candidates(block), block.labels)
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
        return self.at_labels(regions, labels).astype(np.float64)

    def best_guess(self, outputs: Array) -> Array:
        return np.asarray(outputs.argmax(axis=1))


class Complement(ClassScore):
    def candidates(self, block: Batch) -> Floats:
        return 1.0 - block.outputs


class Lac(Complement):
    """1 − p. Sadinle, Lei and Wasserman (2019)."""

    name: Literal["lac"] = "lac"


class Multilabel(Complement):
    """1 − p for each label, where any number of them can be true. Angelopoulos et al. (2024)."""

    name: Literal["multilabel"] = "multilabel"
    task: ClassVar[Task] = "multilabel"

    def at_labels(self, table: Array, labels: Array) -> Array:
        return table[labels]

    def covered(self, regions: Array, labels: Array) -> Floats:
        share: Floats = 1 - (labels & ~regions).sum(axis=1) / np.maximum(labels.sum(axis=1), 1)
        return share


class Margin(ClassScore):
    """The largest other probability − p."""

    name: Literal["margin"] = "margin"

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

    def candidates(self, block: Batch) -> Floats:
        return block.outputs

    def best_guess(self, outputs: Array) -> Array:
        return np.asarray(outputs.argmin(axis=1))
