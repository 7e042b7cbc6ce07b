"""The registry of scores. A new one is a class, and its line here."""

from typing import Annotated, get_args

from pydantic import Field

from app.conformal.scores import candidates, classes, numbers
from app.conformal.scores.base import Score, Task
from app.conformal.scores.classes import ClassScore

AnyScore = Annotated[
    classes.Lac
    | classes.Aps
    | classes.Raps
    | classes.Saps
    | classes.TopK
    | classes.Margin
    | classes.Precomputed
    | classes.Multilabel
    | candidates.Candidates
    | numbers.AbsoluteResidual
    | numbers.SignedResidual
    | numbers.NormalizedResidual
    | numbers.RelativeResidual
    | numbers.Cqr
    | numbers.UpperBound
    | numbers.LowerBound,
    Field(discriminator="name"),
]
SCORE_TYPES = {kind.model_fields["name"].default: kind for kind in get_args(get_args(AnyScore)[0])}

__all__ = ["SCORE_TYPES", "AnyScore", "ClassScore", "Score", "Task"]
