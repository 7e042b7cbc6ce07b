"""The queries and replies about adjustments."""

from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from app.conformal.diagnostics import ClassName, Number
from app.inputs.fields import Name
from app.storage.paging import Paging


class AdjustmentQuery(Paging):
    calibration_id: Name | None = None
    stratum: str | None = Field(None, description="A group or a class. Only its part of each is shown.")
    up_to: Annotated[int, Field(ge=0, lt=2**62)] | None = Field(
        None, description="The highest number to list."
    )


class TrackView(TypedDict):
    """One alpha and side, after an adjustment. `outcomes` and `misses` count from the start."""

    alpha: float
    side: NotRequired[Literal["upper", "lower"]]
    threshold: Number
    debt: float
    slack: float
    outcomes: int
    misses: int
    allowed_misses: float


class Counted(TypedDict):
    prediction_id: str
    score: float | None
    """Null where a correction took the outcome out of this stratum."""
    missed: list[bool]
    """For each of `thresholds`."""
    lag: NotRequired[int]
    missed_before: NotRequired[list[bool]]


class StepView(TypedDict):
    stratum: ClassName | None
    outcomes: list[Counted]
    corrections: list[Counted]
    thresholds: list[TrackView]


class AdjustmentView(TypedDict):
    number: int
    calibration_id: str
    created_at: str
    created_by: str | None
    strata: list[StepView]


class Balance(TypedDict):
    """One alpha's sums over the strata and sides."""

    alpha: float
    outcomes: int
    misses: int
    allowed_misses: float


class Moment(TypedDict):
    adjustment: int
    created_at: str
    threshold: Number
    lower_threshold: NotRequired[Number]
    outcomes: int
    misses: int


class Adaptation(Balance):
    """Where a calibration's adaptive thresholds stand, since their first adjustment."""

    calibration_id: str
    adjustment: int
    by_alpha: list[Balance]
    strata: int
    infinite_strata: int
    infinite_alphas: list[float]
    """An infinite threshold also widens the answers of every smaller alpha."""
    stratum: ClassName | None
    """The one that `over_time` shows: as asked for, or else the one with the largest debt."""
    over_time: list[Moment]
