"""The bodies of the requests and replies about predictors."""

from typing import Annotated, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from app.calibrating.calibrations.schemas import Notice
from app.conformal.diagnostics import Number
from app.conformal.policy import Action, Policy
from app.conformal.scores import Task
from app.inputs.fields import Fields, Level, Name, Share

MAX_EXTRA_ALPHAS = 10
RevisionNumber = Annotated[int, Field(ge=1, lt=2**31)]


class PredictorChange(Fields):
    calibration_id: Name
    policy: Policy | None = Field(
        None, description="Left out: this model's last policy, else the newest revision's, else the defaults."
    )
    label_delay_seconds: Annotated[int, Field(ge=0, lt=2**31)] | None = Field(
        None,
        description="How long labels take; the drift test skips younger predictions. Left out: as before.",
    )
    adapt: bool | None = Field(
        None, description="Whether the thresholds follow the outcomes. Left out: as before for this model."
    )
    extra_alphas: Annotated[list[Level], Field(max_length=MAX_EXTRA_ALPHAS)] | None = Field(
        None, description="Further alphas to answer at, in `by_alpha`. Left out: inherited, as the policy is."
    )


class RevisionView(TypedDict):
    name: str
    revision: int
    calibration_id: str
    model_version: str
    policy: Policy
    label_delay_seconds: int
    adapt: bool
    extra_alphas: list[Share]
    created_at: str
    created_by: str | None


class PredictorView(RevisionView):
    """The newest revision, or for a PUT that of its model; and what the predictor serves."""

    task: Task
    guarantee: NotRequired[str]
    """Under `adapt`: the promise that replaces the calibration's."""
    retired: bool
    models: list[str]
    serving: list[RevisionView]
    warnings: list[Notice]


class Service(TypedDict):
    """How one model is served."""

    calibration_id: str
    policy: Policy
    label_delay_seconds: int
    adapt: bool
    extra_alphas: list[Share]
    target: float
    fields: list[str]
    """What each item must hold."""
    actions: dict[Action, int]
    refused: int
    mean_size: Number | None
    """These three say what the recent predictions would get. The size of an interval is its width."""


class Preview(TypedDict):
    """What a PUT would change."""

    name: str
    model_version: str
    adds_revision: bool
    recent_predictions: int
    before: Service | None
    after: Service
    warnings: list[Notice]
