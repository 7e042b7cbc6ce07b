"""What a score is: outputs to scores, and a threshold back to a set or an interval."""

from abc import abstractmethod
from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict

from app.conformal.batch import Array, Bools, Floats
from app.conformal.thresholds import Limits

Task = Literal["classification", "regression"]


class Score(BaseModel):
    """A score's fields are its parameters. Larger scores mean a worse fit.

    `outputs` is always float64 of shape (rows, width). A *region* is one row's answer: a boolean for each
    class, or the numbers (lower, upper, closed).
    """

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    name: str
    version: Literal[1] = 1
    """A change that could alter any set takes a new version, and the old one stays for replay."""

    task: ClassVar[Task]
    reads: ClassVar[tuple[str, ...]]
    """The output fields that the score uses."""
    tolerance: ClassVar[float] = 0.0

    @abstractmethod
    def of_labels(self, outputs: Floats, labels: Array) -> tuple[Floats, Bools]:
        """The score of each row's label, and whether computing it rounded."""

    @abstractmethod
    def regions(self, outputs: Floats, limits: Limits) -> tuple[Array, Floats, Bools]:
        """Each row's region, its size or width, and whether it is empty."""

    @abstractmethod
    def covered(self, regions: Array, labels: Array) -> Floats:
        """1 where a region holds its label, and 0 where it does not."""

    @abstractmethod
    def best_guess(self, outputs: Array) -> Array:
        """The position of the class that the model ranks first, or its point prediction."""
