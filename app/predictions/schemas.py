from typing import Annotated, Literal, NotRequired

import msgspec
from pydantic import BeforeValidator
from typing_extensions import TypedDict

from app.conformal.diagnostics import ClassName, Number
from app.conformal.policy import Action, Condition
from app.inputs.fields import Fields, Share


class PredictRequest(msgspec.Struct, forbid_unknown_fields=True):
    model_version: str
    items: Annotated[list[msgspec.Raw], msgspec.Meta(min_length=1)]
    """Left undecoded until the model's calibration says what an item must hold."""
    include: tuple[Literal["p_values"], ...] = ()


class PredictFields(Fields):
    """The same, beside a file."""

    model_version: str
    include: Annotated[
        list[Literal["p_values"]], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)
    ] = []  # noqa: RUF012


class Interval(TypedDict):
    lower: Number
    upper: Number
    closed: NotRequired[Literal[False]]


class Prediction(TypedDict):
    id: str
    item_id: str | None
    set: NotRequired[list[ClassName]]
    size: NotRequired[int]
    interval: NotRequired[Interval | None]
    width: NotRequired[Number]
    condition: Condition
    action: Action
    best_guess: NotRequired[ClassName | float]
    p_values: NotRequired[list[float]]
    uncalibrated: NotRequired[list[ClassName]]


class PredictReply(TypedDict):
    predictor: str
    revision: int
    calibration_id: str
    alpha: Share
    predictions: list[Prediction]
