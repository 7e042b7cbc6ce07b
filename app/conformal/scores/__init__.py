"""The registry of scores."""

from typing import Annotated

from pydantic import Field

from app.conformal.scores.base import Score, Task
from app.conformal.scores.classes import ClassScore, Lac
from app.conformal.scores.numbers import AbsoluteResidual, NumberScore

AnyScore = Annotated[Lac | AbsoluteResidual, Field(discriminator="name")]

__all__ = ["AnyScore", "ClassScore", "NumberScore", "Score", "Task"]
