"""Describes what the rows of one request must hold."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from app.conformal.batch import NEW_LABEL, Array
from app.conformal.procedures.base import Procedure
from app.conformal.scores import Score
from app.inputs.classes import Classes
from app.inputs.spelling import Spellings


@dataclass(frozen=True)
class Layout:
    score: Score
    procedure: Procedure
    classes: Classes | None
    """The classes are None for regression and for candidates."""
    labelled: bool
    groups: Spellings = field(default_factory=Spellings)
    """The groups that the calibration has stored."""

    @property
    def noun(self) -> str:
        """The request field that holds the rows."""
        return "examples" if self.labelled else "items"

    @property
    def has_offers(self) -> bool:
        return self.score.task == "candidates"

    @property
    def width(self) -> int:
        return len(self.classes or self.score.reads)

    @property
    def class_names(self) -> list[Any]:
        return self.classes.names if self.classes else []

    def outputs_for(self, score: Score, outputs: Array) -> Array | None:
        """Picks from shape (rows, width) the columns that another score reads; None if any is missing."""
        if score.task != self.score.task or not set(score.reads) <= set(self.score.reads):
            return None
        return outputs if self.classes else outputs[:, [self.score.reads.index(name) for name in score.reads]]

    def spell_labels(self, labels: Array) -> list[Any]:
        return [self.spell(row) for row in labels] if self.score.several_labels else self.spell(labels)

    def spell(self, labels: Array) -> list[Any]:
        """Turns shape (rows,) into JSON values: class positions become names, and numbers stay."""
        values: list[Any] = (self.classes.array[labels] if self.classes else labels).tolist()
        return values

    def spell_examples(self, labels: Array) -> list[Any]:
        """As `spell_labels`, with None for an example whose label is none of the classes."""
        spelt = self.spell_labels(labels)
        for row in self.new_labels(labels).nonzero()[0]:
            spelt[row] = None
        return spelt

    def new_labels(self, labels: Array) -> Array:
        """Says which examples' labels are none of the classes, as (rows,)."""
        return labels == NEW_LABEL if self.score.names_one_label else np.zeros(len(labels), bool)
