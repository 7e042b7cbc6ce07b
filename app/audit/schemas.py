from typing import Annotated, Any, Literal

from pydantic import Field
from typing_extensions import TypedDict

from app.conformal.diagnostics import ClassName, Number
from app.conformal.policy import Action, Condition, Policy
from app.db.paging import Paging
from app.db.windows import Window
from app.inputs.fields import Name, Share
from app.inputs.views import RowView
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


class Decision(Prediction):
    """An answer, with the threshold that gave it."""

    n: int
    k: int
    threshold: Number
    tie_tolerance: float


class PredictionRecord(Decision):
    created_at: str
    created_by: str | None
    predictor: str
    revision: int
    policy: Policy
    calibration_id: str
    model_version: str
    score: dict[str, Any]
    alpha: Share
    tie_rule: Literal["inclusive"]
    classes: list[ClassName] | None
    input: RowView


class Replay(TypedDict):
    matches: bool
    recorded: Decision
    replayed: Decision
