"""Scores for regression. Each measures how far a value lies outside a band that the outputs describe."""

from abc import abstractmethod
from typing import ClassVar, Literal

import numpy as np

from app.conformal import intervals
from app.conformal.batch import Array, Bools, Floats
from app.conformal.intervals import Band
from app.conformal.scores.base import Score, Task
from app.conformal.thresholds import Limits


class NumberScore(Score):
    task: ClassVar[Task] = "regression"
    reads: ClassVar[tuple[str, ...]] = ("prediction",)

    @abstractmethod
    def band(self, *columns: Floats) -> Band:
        """Takes one column for each field in `reads`."""

    def of_labels(self, outputs: Floats, labels: Array) -> tuple[Floats, Bools]:
        return intervals.distance(self.band(*outputs.T), labels)

    def regions(self, outputs: Floats, limits: Limits) -> tuple[Array, Floats, Bools]:
        return intervals.around(self.band(*outputs.T), limits)

    def covered(self, regions: Array, labels: Array) -> Floats:
        return intervals.contain(regions, labels).astype(np.float64)

    def best_guess(self, outputs: Array) -> Array:
        return outputs[:, self.reads.index("prediction")]


class AbsoluteResidual(NumberScore):
    """|y − prediction|."""

    name: Literal["absolute_residual"] = "absolute_residual"

    def band(self, *columns: Floats) -> Band:
        (prediction,) = columns
        return Band(prediction, prediction)
