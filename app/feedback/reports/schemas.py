"""The queries and replies of reports, and the body of a recalibration."""

from typing import Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from app.calibrating.calibrations.schemas import Notice
from app.calibrating.calibrations.slices import SliceQuery
from app.conformal.diagnostics import Coverage, Number, Slice, WrongAnswers
from app.conformal.policy import Action
from app.conformal.procedures.rule import PerUnit
from app.feedback.alarms.schemas import AlarmView
from app.inputs.fields import Fields, Name, Prose
from app.serving.adjustments.schemas import Adaptation
from app.serving.predictors.schemas import RevisionNumber
from app.storage.windows import Window


class ReportQuery(Window):
    model_version: Name | None = None
    revision: RevisionNumber | None = None
    calibration_id: Name | None = None


class WholeReportQuery(ReportQuery):
    stratum: str | None = Field(None, description="The group or class whose adaptive threshold to show.")


class ReportSliceQuery(SliceQuery, ReportQuery):
    pass


class Recalibration(Window, Fields):
    model_version: Name | None = Field(None, description="Left out: the newest revision's.")
    per_unit: PerUnit | None = Field(None, description="Left out: as before. Null removes it.")
    assume_missing_at_random: bool = False
    description: Prose | None = None


class Drift(TypedDict):
    status: Literal["ok", "alarm", "no_outcomes", "not_applicable"]
    message: str
    calibration_id: str | None
    outcomes: int
    evidence: float
    """From 0 to 1, where the alarm fires."""
    began_at: str | None
    alarm_at: str | None
    alarm_after_outcomes: int | None
    false_alarm_rate: float
    label_delay_seconds: int


class Sizes(TypedDict):
    """Numbers of classes, or widths."""

    mean: Number | None
    empty_rate: float | None
    counts: dict[str, int]


class SpotChecks(TypedDict):
    count: int
    decided: int
    errors: int
    error_rate: Coverage | None
    """Among those that are decided, with a 95% interval."""


class Misses(TypedDict):
    never_offered: int
    """No candidate was right."""
    dropped: int
    """A right one was offered, and is not in the set."""


class AtAlphaCoverage(TypedDict):
    alpha: float
    labelled: int
    coverage: Coverage | None


class Report(TypedDict):
    predictor: str
    predictions: int
    labelled: int
    labelled_share: float | None
    new_labels: int
    """How many of the outcomes are none of the classes."""
    target: float | None
    coverage: Coverage | None
    accepted_share: float | None
    """The share of the predictions whose action is `accept`."""
    single_class: NotRequired[WrongAnswers]
    by_alpha: NotRequired[list[AtAlphaCoverage]]
    adaptation: NotRequired[Adaptation]
    spot_checks: SpotChecks
    misses: NotRequired[Misses]
    sizes: Sizes
    actions: dict[Action, int]
    by_class: list[Slice]
    by_group: list[Slice]
    by_size: list[Slice]
    by_action: list[Slice]
    over_time: list[Slice]
    period_seconds: int
    omitted: NotRequired[dict[str, int]]
    drift: Drift
    open_alarms: list[AlarmView]
    """Those of the calibrations in view, newest first; at most 20."""
    warnings: list[Notice]
