from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from app.conformal.policy import Policy
from app.conformal.scores import Task
from app.inputs.fields import Fields, Name

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$"
PredictorName = Annotated[str, Field(pattern=NAME_PATTERN)]


class PredictorChange(Fields):
    calibration_id: Name
    policy: Policy | None = Field(
        None, description="Left out: this model's last policy, else the newest revision's, else the defaults."
    )


class RevisionView(TypedDict):
    name: str
    revision: int
    calibration_id: str
    model_version: str
    policy: Policy
    created_at: str
    created_by: str | None


class PredictorView(RevisionView):
    """The newest revision, and what the predictor serves."""

    task: Task
    retired: bool
    models: list[str]
    serving: list[RevisionView]
