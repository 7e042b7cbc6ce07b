from typing import Annotated, Any, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from app.calibrations.schemas import CutoffView, Options, Stratum
from app.conformal.diagnostics import ClassName
from app.conformal.policy import Action, Condition, Policy
from app.db.paging import Paging
from app.db.windows import Window
from app.inputs.fields import Name, Share
from app.inputs.views import Draws, RowView
from app.predictions.schemas import Prediction


class Filters(Window):
    # Those that usually match the fewest come first: a search starts from the first that is set.
    item_id: str | None = None
    calibration_id: Name | None = None
    action: Action | None = None
    condition: Condition | None = None
    model_version: Name | None = None
    predictor: Name | None = None
    revision: Annotated[int, Field(ge=1, lt=2**31)] | None = None

    def wanted(self) -> dict[str, Any]:
        return self.model_dump(
            include=set(Filters.model_fields) - set(Window.model_fields), exclude_none=True
        )


class PredictionQuery(Paging, Filters):
    pass


class Decision(Prediction, CutoffView):
    """An answer, with the threshold that gave it: its group's or its own, or in `strata` each class's."""

    strata: NotRequired[list[Stratum]]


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


class Replay(TypedDict):
    matches: bool
    recorded: Decision
    replayed: Decision
