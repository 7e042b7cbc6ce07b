"""The queries, bodies and replies about alarms."""

from typing import Literal

from typing_extensions import TypedDict

from app.conformal.diagnostics import ClassName
from app.inputs.fields import Fields, Name, Prose
from app.storage.paging import Paging

Closed = Literal["acknowledged", "retracted", "superseded"]
Status = Literal["open", Closed]


class AlarmQuery(Paging):
    predictor: Name | None = None
    model_version: Name | None = None
    status: Status | None = None


class Acknowledgement(Fields):
    note: Prose | None = None


class AlarmView(TypedDict):
    id: str
    predictor: str
    model_version: str
    calibration_id: str
    stratum: ClassName | None
    """The class or group; null for all outcomes together."""
    cause: Literal["outcomes", "new_labels", "spot_checks", "infinite_threshold"]
    """Under `new_labels`, `coverage` is the share of labels that are among the classes."""
    status: Status
    fired_at: str
    began_at: str
    """The time of the prediction at which the change most likely began."""
    tipped_at: str
    """The time of the prediction whose outcome tipped the test."""
    outcomes: int
    coverage: float
    """These two are of the predictions from `began_at` to `tipped_at`."""
    target: float
    closed_at: str | None
    closed_by: str | None
    note: str | None
