"""What a score is: outputs to scores, and a threshold back to a set or an interval."""

from abc import abstractmethod
from typing import ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict

from app.conformal.batch import Array, Batch, Bools, Floats
from app.conformal.limits import Thresholds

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
    """Those of them that must be above 0."""
    one_sided: ClassVar[bool] = False

    @property
    def draws(self) -> tuple[str, ...]:
        """The random draws that it needs for each row."""
        return ()

    @property
    def sums_to_one(self) -> bool:
        return self.task == "classification" and self.reads == ("probabilities",)

    def newest(self) -> Self:
        """The same score and parameters, in the version that a new calibration gets by default."""
        return self.model_copy(update={"version": type(self).model_fields["version"].default})

    @abstractmethod
    def tie_tolerance(self, examples: Batch) -> float | Floats:
        """How far apart two spellings of a score can be: one bound for all examples, or (examples,)."""

    @abstractmethod
    def of_labels(self, block: Batch) -> tuple[Floats, Bools]:
        """The score of each true label, and whether computing it rounded."""

    @abstractmethod
    def regions(self, block: Batch, limits: Thresholds) -> tuple[Array, Floats, Bools]:
        """Each row's region, its size or width, and whether it is empty."""

    @abstractmethod
    def covered(self, regions: Array, labels: Array) -> Floats:
        """The share of each row's true labels that its region holds: with one label, 1 or 0."""

    @abstractmethod
    def best_guess(self, outputs: Array) -> Array:
        """The position of the class that the model ranks first, or its point prediction."""
