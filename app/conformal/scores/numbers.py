"""Scores for regression. Each measures how far a value lies outside a band that the outputs describe."""

from typing import ClassVar, Literal

import numpy as np

from app.conformal import intervals
from app.conformal.batch import Array, Batch, Bools, Floats
from app.conformal.intervals import Band
from app.conformal.scores.base import Score, Task
from app.conformal.thresholds import Thresholds


class NumberScore(Score):
    version: Literal[1, 2] = 2
    """Version 1 has no tie tolerance."""
    task: ClassVar[Task] = "regression"
    reads: ClassVar[tuple[str, ...]] = ("prediction",)

    def band(self, *columns: Floats) -> Band:
        """Takes a column, (rows,), for each field in `reads`: by default a prediction and any scale."""
        return Band(columns[0], *columns)

    def tie_tolerance(self, examples: Batch) -> float | Floats:
        if self.version == 1:
            return 0.0
        assert examples.labels is not None
        band = self.band(*np.asarray(examples.outputs, np.float64).T)
        return intervals.tie_tolerance(band, np.asarray(examples.labels, np.float64))

    def of_labels(self, block: Batch) -> tuple[Floats, Bools]:
        assert block.labels is not None
        return intervals.distance(self.band(*block.outputs.T), block.labels)

    def regions(self, block: Batch, limits: Thresholds) -> tuple[Array, Floats, Bools]:
        return intervals.around(self.band(*block.outputs.T), limits)

    def covered(self, regions: Array, labels: Array) -> Floats:
        return intervals.contain(regions, labels).astype(np.float64)

    def best_guess(self, outputs: Array) -> Array:
        return outputs[:, self.reads.index("prediction")]


class AbsoluteResidual(NumberScore):
    """|y − prediction|."""

    name: Literal["absolute_residual"] = "absolute_residual"


class SignedResidual(NumberScore):
    """y − prediction above, and prediction − y below. Each side gets half of alpha."""

    name: Literal["signed_residual"] = "signed_residual"
    version: Literal[2] = 2
    sides: ClassVar[int] = 2

    def band(self, *columns: Floats) -> Band:
        return UpperBound().band(*columns)

    @np.errstate(all="ignore")
    def regions(self, block: Batch, limits: Thresholds) -> tuple[Array, Floats, Bools]:
        assert limits.lower is not None
        regions, _, _ = super().regions(block, limits)
        regions[:, 0] = intervals.around(LowerBound().band(*block.outputs.T), limits.lower)[0][:, 0]
        empty = regions[:, 0] > regions[:, 1]
        width = np.maximum(limits.threshold + limits.lower.threshold, 0.0)[:, 0]
        return regions, np.where(empty, 0.0, width), empty

    def missed_sides(self, regions: Array, labels: Array) -> Bools:
        return np.stack([labels > regions[:, 1], labels < regions[:, 0]], axis=1)


class NormalizedResidual(NumberScore):
    """|y − prediction| / scale."""

    name: Literal["normalized_residual"] = "normalized_residual"
    reads: ClassVar[tuple[str, ...]] = ("prediction", "scale")
    positive: ClassVar[tuple[str, ...]] = ("scale",)


class RelativeResidual(NumberScore):
    """|y − prediction| / prediction."""

    name: Literal["relative_residual"] = "relative_residual"
    positive: ClassVar[tuple[str, ...]] = ("prediction",)

    def band(self, *columns: Floats) -> Band:
        (prediction,) = columns
        return Band(prediction, prediction, prediction)


class Cqr(NumberScore):
    """max(lower − y, y − upper). Romano, Patterson and Candès (2019)."""

    name: Literal["cqr"] = "cqr"
    reads: ClassVar[tuple[str, ...]] = ("lower", "upper")

    def band(self, *columns: Floats) -> Band:
        return Band(*columns)


class UpperBound(NumberScore):
    """y − prediction."""

    name: Literal["upper_bound"] = "upper_bound"
    one_sided: ClassVar[bool] = True

    def band(self, *columns: Floats) -> Band:
        (prediction,) = columns
        return Band(np.full_like(prediction, -np.inf), prediction)


class LowerBound(NumberScore):
    """prediction − y."""

    name: Literal["lower_bound"] = "lower_bound"
    one_sided: ClassVar[bool] = True

    def band(self, *columns: Floats) -> Band:
        (prediction,) = columns
        return Band(prediction, np.full_like(prediction, np.inf))
