"""The bodies of the requests and replies about comparisons."""

from typing import Annotated, Any, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from app.calibrating.calibrations.schemas import Notice, Options, RecipeBase, ScoreField
from app.conformal.diagnostics import ClassName, Number, Slice
from app.conformal.scores import Task
from app.inputs.fields import Prose, Share

MAX_SCORES = 20


class NewComparison(RecipeBase):
    scores: Annotated[list[ScoreField], Field(min_length=1, max_length=MAX_SCORES)]
    description: Prose | None = None


class Result(TypedDict):
    """Averages over the splits, on examples that did not set the threshold."""

    score: dict[str, Any]
    coverage: float | None
    """Under `accepted_error`, that of the accepted answers; null if there were none."""
    accepted_share: NotRequired[float]
    omitted: NotRequired[dict[str, int]]
    mean_size: NotRequired[Number]
    mean_width: NotRequired[Number]
    empty_rate: float
    by_class: list[Slice]
    by_group: list[Slice]
    by_size: list[Slice]


class ComparisonView(Options):
    id: str
    created_at: str
    created_by: str | None
    description: str | None
    task: Task
    model_version: str
    alpha: Share
    classes: list[ClassName] | None
    n: int
    splits: int
    results: list[Result]
    warnings: list[Notice]
