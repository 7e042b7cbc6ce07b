"""The registry of scores. A new one is a class, and its line here."""

from typing import Annotated

from pydantic import Field

from app.conformal.scores import classes, numbers, ranked
from app.conformal.scores.base import Score, Task
from app.conformal.scores.classes import ClassScore

AnyScore = Annotated[
    classes.Lac
    | ranked.Aps
    | ranked.Raps
    | ranked.Saps
    | ranked.TopK
    | classes.Margin
    | classes.Precomputed
    | classes.Multilabel
    | numbers.AbsoluteResidual
    | numbers.NormalizedResidual
    | numbers.RelativeResidual
    | numbers.Cqr
    | numbers.UpperBound
    | numbers.LowerBound,
    Field(discriminator="name"),
]

__all__ = ["AnyScore", "ClassScore", "Score", "Task"]
