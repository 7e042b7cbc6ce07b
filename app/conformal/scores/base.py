"""The `Score` interface. A score rates how badly a label fits, and turns a threshold into an answer."""

from abc import abstractmethod
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from app.conformal.batch import Array, Batch, Bools, Floats
from app.conformal.thresholds import Sample, Thresholds

Task = Literal["classification", "multilabel", "regression"]


class Score(BaseModel):
    """A score's fields are its parameters. Larger scores mean a worse fit.

    A `block` is one of `Batch.blocks`. A *region* is one row's answer: a boolean for each class, or the
    numbers (lower, upper, closed).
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
    one_sided: ClassVar[bool] = False
    several_labels: ClassVar[bool] = False

    @property
    def draws(self) -> tuple[str, ...]:
        """The random draws that the score needs for each row."""
        return ()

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

    @abstractmethod
    def best_guess(self, outputs: Array) -> Array:
        """Returns the position of the model's top class, or its point prediction, as (rows,)."""
