"""Scores for classification."""

from abc import abstractmethod
from typing import ClassVar, Literal

import numpy as np

from app.conformal.batch import Array, Bools, Floats
from app.conformal.scores.base import Score, Task
from app.conformal.thresholds import TIE_TOLERANCE, Limits


class ClassScore(Score):
    task: ClassVar[Task] = "classification"
    reads: ClassVar[tuple[str, ...]] = ("probabilities",)
    tolerance: ClassVar[float] = TIE_TOLERANCE

    @abstractmethod
    def candidates(self, outputs: Floats) -> Floats:
        """(rows, classes): the score of every class. Calibration and prediction both come through here."""

    def of_labels(self, outputs: Floats, labels: Array) -> tuple[Floats, Bools]:
        # Candidates are compared as scores, so rounding is the same on both sides and cannot cut a tie.
        return self.candidates(outputs)[np.arange(len(labels)), labels], np.zeros(len(labels), bool)

    def regions(self, outputs: Floats, limits: Limits) -> tuple[Array, Floats, Bools]:
        members = self.candidates(outputs) <= limits.threshold + limits.tolerance
        size = members.sum(axis=1, dtype=np.float64)
        return members, size, size == 0

    def covered(self, regions: Array, labels: Array) -> Floats:
        return np.asarray(regions[np.arange(len(labels)), labels], np.float64)

    def best_guess(self, outputs: Array) -> Array:
        return np.asarray(outputs.argmax(axis=1))


class Lac(ClassScore):
    """1 − p. Sadinle, Lei and Wasserman (2019)."""

    name: Literal["lac"] = "lac"

    def candidates(self, outputs: Floats) -> Floats:
        return 1.0 - outputs
