"""The request and reply bodies of a prediction."""

from functools import cache
from typing import Annotated, Any, Literal, NotRequired

import msgspec
from typing_extensions import TypedDict

from app.conformal.diagnostics import ClassName, Number
from app.conformal.policy import Action, Condition
from app.inputs.fields import Fields, Share
from app.inputs.rows import row_type

Extra = Literal["p_values", "classes"]


@cache
def request_type(reads: tuple[str, ...] | None) -> Any:
    """Makes the type of a JSON request whose items hold these outputs. With None, items stay undecoded."""
    item = msgspec.Raw if reads is None else row_type(labelled=False, reads=reads)
    fields: list[Any] = [
        ("model_version", str),
        ("items", Annotated[list[item], msgspec.Meta(min_length=1)]),  # type: ignore[valid-type]
        ("include", tuple[Extra, ...], ()),
    ]
    return msgspec.defstruct("PredictRequest", fields, forbid_unknown_fields=True, gc=False)


class PredictFields(Fields):
    """The same, beside a file."""

    model_version: str
    include: list[Extra] = []  # noqa: RUF012


class Interval(TypedDict):
    lower: Number
    upper: Number
    closed: NotRequired[Literal[False]]


class AtAlpha(TypedDict):
    alpha: Share
    set: NotRequired[list[ClassName | None]]
    size: NotRequired[int]
    interval: NotRequired[Interval | None]
    width: NotRequired[Number]


class Prediction(TypedDict):
    id: str
    item_id: str | None
    set: NotRequired[list[ClassName | None]]
    """In an erased record, candidates are null."""
    size: NotRequired[int]
    interval: NotRequired[Interval | None]
    width: NotRequired[Number]
    condition: Condition
    action: Action
    by_alpha: NotRequired[list[AtAlpha]]
    spot_check: NotRequired[Literal[True]]
    best_guess: NotRequired[ClassName | float | None]
    p_values: NotRequired[list[float]]
    uncalibrated: NotRequired[list[ClassName]]


class ServedBy(TypedDict):
    predictor: str
    revision: int
    calibration_id: str
    alpha: Share
    adaptive: NotRequired[Literal[True]]


class PredictReply(ServedBy):
    predictions: list[Prediction]
    classes: NotRequired[list[ClassName] | None]
    columns: NotRequired[dict[str, str]]
