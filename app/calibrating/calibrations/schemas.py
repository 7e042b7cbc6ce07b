"""The request and reply bodies of calibrations. A class's docstring here would appear in openapi.json."""

from typing import Annotated, Any, Literal, NotRequired, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator
from typing_extensions import TypedDict

from app.calibrating.calibrations.recipe import Recipe
from app.conformal.diagnostics import ClassName, Diagnostics, Number
from app.conformal.procedures.rule import ConditionOn, Control, PerUnit, TieRule
from app.conformal.procedures.wording import Accepted, CutoffView, Guarantee, Stratum
from app.conformal.scores import AnyScore, Task
from app.inputs.classes import check_classes
from app.inputs.fields import Fields, Level, Name, Prose, Share
from app.inputs.views import Draws, RowView
from app.storage.paging import Paging

ScoreField = Annotated[
    AnyScore,
    BeforeValidator(
        lambda value: {"name": value} if isinstance(value, str) else value,
        json_schema_input_type=str | AnyScore,
    ),
    Field(description="A score's name, or an object with its `name` and parameters."),
]
ClassesField = Annotated[
    list[Any], PlainValidator(check_classes, json_schema_input_type=list[str] | list[int] | list[bool])
]


def _check_bounds(bounds: list[float | None]) -> list[float | None] | None:
    low, high = bounds
    if low is not None and high is not None and low >= high:
        raise ValueError("must be the lowest possible outcome and then a higher one; null leaves an end open")
    return None if low is None and high is None else bounds


class RecipeBase(Fields):
    model_version: Name
    alpha: Level
    classes: ClassesField | None = None
    tie_rule: TieRule = "inclusive"
    condition_on: ConditionOn | None = None
    confidence: Level | None = None
    weighted: bool = False
    per_unit: PerUnit | None = None
    control: Control = Field(
        "coverage", description="What alpha bounds: missed labels, or wrong accepted answers."
    )
    only: Annotated[list[ClassName], Field(min_length=1)] | None = Field(
        None, description="Under `accepted_error`: the classes that may be accepted."
    )
    bounds: (
        Annotated[list[float | None], Field(min_length=2, max_length=2), AfterValidator(_check_bounds)] | None
    ) = Field(None, description="The lowest and the highest possible outcome, such as [0, null].")


class NewCalibration(RecipeBase):
    score: ScoreField
    assume_missing_at_random: bool = Field(
        False, description="The examples are those of more that got a label. The guarantee then says so."
    )
    description: Prose | None = None

    @property
    def recipe(self) -> Recipe:
        return Recipe(**{name: value for name, value in self if name in Recipe.__struct_fields__})

    @model_validator(mode="after")
    def _has_a_guarantee(self) -> Self:
        if conflict := self.recipe.conflict():
            raise ValueError(conflict)
        return self


class CalibrationQuery(Paging):
    model_version: Name | None = None


class Notice(TypedDict):
    code: str
    message: str


class Findings(TypedDict):
    guarantee: Guarantee
    diagnostics: Diagnostics
    warnings: list[Notice]


class Options(TypedDict):
    tie_rule: TieRule
    condition_on: ConditionOn | None
    confidence: Share | None
    weighted: bool
    per_unit: PerUnit | None
    control: Control
    only: list[ClassName] | None
    bounds: list[float | None] | None


class CalibrationView(CutoffView, Options, Findings):
    id: str
    created_at: str
    created_by: str | None
    description: str | None
    task: Task
    model_version: str
    score: dict[str, Any]
    alpha: Share
    classes: list[ClassName] | None
    classes_declared: bool
    example_count: int
    strata: list[Stratum] | None
    accepted: Accepted | None
    digest: str | None
    """Null once one of its examples was erased."""


class PointView(Accepted):
    threshold: Number


class TradeOff(TypedDict):
    n: int
    confidence: float
    """All the points' bounds hold together with this probability."""
    points: list[PointView]


class ExampleView(RowView):
    label: ClassName | float | list[ClassName] | None
    """Null for a label that is none of the classes, which recalibration can bring."""
    score: Number | list[float]
    draws: NotRequired[Draws]
    erased: NotRequired[Literal[True]]
