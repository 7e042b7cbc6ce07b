from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any, NotRequired, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator
from typing_extensions import TypedDict

from app.conformal.diagnostics import ClassName, Diagnostics, Number
from app.conformal.procedures.guarantee import Guarantee, Spread
from app.conformal.procedures.rule import ConditionOn, PerUnit, Rule, TieRule
from app.conformal.scores import AnyScore, Task
from app.inputs.classes import check_classes
from app.inputs.fields import Fields, Level, Name, Prose, Share, StoredLevel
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


class RecipeBase(Fields):
    model_version: Name
    alpha: Share
    classes: ClassesField | None = None
    tie_rule: TieRule = "inclusive"
    condition_on: ConditionOn | None = None
    confidence: Share | None = None
    weighted: bool = False
    per_unit: PerUnit | None = None


class Recipe(RecipeBase):
    """All that decides a calibration, besides its examples."""

    score: ScoreField
    assume_missing_at_random: bool = Field(
        False, description="The examples are those of more that got a label. The guarantee then says so."
    )

    @cached_property
    def rule(self) -> Rule:
        return Rule(
            Fraction(self.alpha),
            self.tie_rule,
            self.condition_on,
            None if self.confidence is None else Fraction(self.confidence),
            self.weighted,
            self.per_unit,
            multilabel=self.score.task == "multilabel",
        )

    def carried_over(self) -> dict[str, Any]:
        """The fields of a `NewCalibration` that follows this one: the same, with the newest score version."""
        return self.model_dump() | {
            "score": self.score.newest().model_dump(),
            "alpha": StoredLevel(self.alpha),
            "confidence": self.confidence and StoredLevel(self.confidence),
        }

    @model_validator(mode="after")
    def _has_a_guarantee(self) -> Self:
        if self.condition_on == "class" and self.score.task == "regression":
            raise ValueError(f'condition_on: "class" needs classes, and {self.score.name} scores numbers')
        if conflict := self.rule.conflict():
            raise ValueError(conflict)
        return self


class NewCalibration(Recipe):
    # Rounded only here, since `Recipe` also reads stored rows, whose digits must stay.
    alpha: Level
    confidence: Level | None = None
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
    """Null where there is no single threshold."""

    n: int
    k: int | None
    threshold: Number | None
    tied_at_threshold: int | None
    tie_tolerance: float | None
    threshold_draw: NotRequired[float]


class Stratum(CutoffView, Spread):
    name: ClassName


class Options(TypedDict):
    tie_rule: TieRule
    condition_on: ConditionOn | None
    confidence: Share | None
    weighted: bool
    per_unit: PerUnit | None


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
    digest: str


class ExampleView(RowView):
    label: ClassName | float | list[ClassName]
    score: float | list[float]
    draws: NotRequired[Draws]
