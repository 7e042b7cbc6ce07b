from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator
from typing_extensions import TypedDict

from app.conformal.diagnostics import ClassName, Diagnostics, Number
from app.conformal.guarantee import Guarantee
from app.conformal.scores import AnyScore, Task
from app.conformal.thresholds import Rule
from app.db.paging import Paging
from app.inputs.classes import check_classes
from app.inputs.fields import Fields, Name, Prose, Share
from app.inputs.views import RowView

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


class Recipe(Fields):
    """All that decides a calibration, besides its examples."""

    model_version: Name
    score: ScoreField
    alpha: Share
    classes: ClassesField | None = None

    @cached_property
    def rule(self) -> Rule:
        return Rule(Fraction(self.alpha))


class NewCalibration(Recipe):
    description: Prose | None = None


class CalibrationQuery(Paging):
    model_version: Name | None = None


class Notice(TypedDict):
    code: str
    message: str


class Findings(TypedDict):
    guarantee: Guarantee
    diagnostics: Diagnostics
    warnings: list[Notice]


class CutoffView(TypedDict):
    n: int
    k: int
    threshold: Number
    tied_at_threshold: int
    tie_tolerance: float


class CalibrationView(CutoffView, Findings):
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
    tie_rule: Literal["inclusive"]
    digest: str


class ExampleView(RowView):
    label: ClassName | float
    score: float
