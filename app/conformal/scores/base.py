"""The `Score` interface. A score rates how badly a label fits, and turns a threshold into an answer."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from app.conformal.batch import Array, Batch, Bools, Floats
from app.conformal.thresholds import TIE_TOLERANCE, Sample, Thresholds

Task = Literal["classification", "multilabel", "regression", "candidates"]


class Score(BaseModel):
    """A score's fields are its parameters. Larger scores mean a worse fit.

    A `block` is one of `Batch.blocks`. A *region* is one row's answer: a boolean for each class, or the
    numbers (lower, upper, closed), or the number of its best candidates that are kept.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    name: str
    version: int
    """A change that could alter any set takes a new version, and the old one stays for replay."""

    task: ClassVar[Task]
    reads: ClassVar[tuple[str, ...]]
    """The output fields that the score uses."""
    positive: ClassVar[tuple[str, ...]] = ()
    """The output fields that must be above 0."""
    least_size: ClassVar[float] = 1.0
    """A score such as 1 − p has the rounding error of a number of this size, however small it is itself."""
    one_sided: ClassVar[bool] = False
    sides: ClassVar[int] = 1
    """With 2, the score is the upper side's, its negative the lower side's, and each has a threshold."""
    several_labels: ClassVar[bool] = False
    has_classes: ClassVar[bool] = False
    has_doubts: ClassVar[bool] = False
    """Whether `doubts` and `alone` apply, so that the error among accepted answers can be bounded."""

    @property
    def draws(self) -> tuple[str, ...]:
        """The random draws that the score needs for each row."""
        return ()

    @property
    def names_one_label(self) -> bool:
        """Whether a label is one position among a row's classes or candidates."""
        return self.task in ("classification", "candidates")

    @property
    def sums_to_one(self) -> bool:
        return self.task == "classification" and self.reads == ("probabilities",)

    def newest(self) -> Self:
        """Returns the same score and parameters, in the version that a new calibration gets by default."""
        return self.model_copy(update={"version": type(self).model_fields["version"].default})

    def sample(self, examples: Batch) -> Sample:
        scores, inexact = map(np.concatenate, zip(*map(self.of_labels, examples.blocks()), strict=True))
        return Sample(scores, inexact, self.tie_tolerance(examples), examples)

    @abstractmethod
    def tie_tolerance(self, examples: Batch) -> float | Floats:
        """How far apart two spellings of a score can be: one bound for all examples, or (examples,)."""

    @abstractmethod
    def of_labels(self, block: Batch) -> tuple[Floats, Bools]:
        """Returns the score of each true label, and whether computing it rounded, both as (labels,)."""

    @abstractmethod
    def regions(self, block: Batch, limits: Thresholds) -> tuple[Array, Floats, Bools]:
        """Returns the regions, as (rows, classes) or (rows, 3), and each one's size and emptiness."""

    @abstractmethod
    def covered(self, regions: Array, labels: Array) -> Floats:
        """Returns the share of each row's true labels that its region holds, as (rows,)."""

    def missed_sides(self, regions: Array, labels: Array) -> Bools:
        """Says on which sides each row's region misses its label, as (rows, sides)."""
        return (self.covered(regions, labels) < 1)[:, None]

    def doubts(self, block: Batch, only: Sequence[int]) -> tuple[Array, Floats]:
        """Returns the position of each row's best answer, and its score, which is infinite after a tie.

        Both are (rows,). If `only` is not empty, the best answer is sought among those positions.
        """
        raise NotImplementedError

    def alone(self, block: Batch, best: Array, is_kept: Bools) -> Array:
        """Returns the regions that hold just the best answer in some rows, and nothing in the others."""
        raise NotImplementedError

    def leeway(self, scores: Floats) -> Floats:
        """How far from these scores another spelling of the same float32 outputs can lead."""
        return np.where(np.isfinite(scores), TIE_TOLERANCE * np.maximum(np.abs(scores), self.least_size), 0.0)

    @abstractmethod
    def best_guess(self, outputs: Array) -> Array:
        """Returns the position of the model's top class, or its point prediction, as (rows,)."""
