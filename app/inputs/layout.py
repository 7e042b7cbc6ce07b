"""What the rows of one request must hold."""

from dataclasses import dataclass
from typing import Any

from app.conformal.batch import Array
from app.conformal.scores import Score
from app.inputs.classes import Classes


@dataclass(frozen=True)
class Layout:
    score: Score
    classes: Classes | None
    """None for regression."""
    labelled: bool

    @property
    def noun(self) -> str:
        """The request field that holds the rows."""
        return "examples" if self.labelled else "items"

    @property
    def width(self) -> int:
        return len(self.classes or self.score.reads)

    def spell(self, labels: Array) -> list[Any]:
        """Labels as callers write them: classes in their declared type, or numbers."""
        values: list[Any] = (self.classes.array[labels] if self.classes else labels).tolist()
        return values
