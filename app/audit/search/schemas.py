"""The filters of a search, and the shapes of the records that it returns."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from app.calibrating.calibrations.schemas import Options
from app.conformal.diagnostics import ClassName
from app.conformal.policy import Action, Condition, Policy
from app.conformal.procedures.wording import CutoffView, Stratum
from app.feedback.outcomes.schemas import OutcomeView
from app.feedback.reviews.schemas import ReviewView
from app.inputs.fields import Name, Share
from app.inputs.views import Draws, RowView
from app.serving.predictions.schemas import Prediction
from app.serving.predictors.schemas import RevisionNumber
from app.storage.paging import Paging
from app.storage.windows import Window


class Filters(Window):
    # The filters that usually match the fewest come first: a search starts from the first that is set.
    item_id: str | None = None
    unit: str | None = None
    calibration_id: Name | None = None
    group: str | None = None
    covered: bool | None = None
    action: Action | None = None
    condition: Condition | None = None
    model_version: Name | None = None
    predictor: Name | None = None
    revision: RevisionNumber | None = None

    def wanted(self) -> dict[str, Any]:
        return self.model_dump(
            include=set(Filters.model_fields) - set(Window.model_fields), exclude_none=True
        )


class PredictionQuery(Paging, Filters):
    pass


class ExportQuery(Filters):
    format: Literal["jsonl", "csv", "parquet"] = "jsonl"


class Decision(Prediction, CutoffView):
    """An answer, with the threshold that gave it: its group's or its own, or in `strata` each class's."""

    strata: NotRequired[list[Stratum]]
    adaptive: NotRequired[Literal[True]]
    adjustment: NotRequired[int]
    """The number of the newest adjustment that the thresholds counted; 0 before the first."""


class PredictionRecord(Decision, Options):
    created_at: str
    created_by: str | None
    predictor: str
    revision: int
    policy: Policy
    calibration_id: str
    model_version: str
    score: dict[str, Any]
    alpha: Share
    classes: list[ClassName] | None
    input: RowView
    draws: Draws
    outcome: OutcomeView | None
    review: ReviewView | None
    erased: NotRequired[Literal[True]]


class QueuedRecord(PredictionRecord):
    prediction_id: str
    status: Literal["open", "resolved"]


class Replay(TypedDict):
    matches: bool
    recorded: Decision
    replayed: Decision
