"""The bodies of an upload of outcomes and of its reply, and an outcome as records show it."""

from typing import Any, Literal, NotRequired

import msgspec
from pydantic import Field
from typing_extensions import TypedDict

from app.inputs.fields import Fields
from app.inputs.new_labels import OnNewLabel
from app.inputs.rows import Label, Text
from app.storage.windows import Window


class Outcome(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """Names its prediction by `prediction_id`, or failing that by the caller's own `item_id`."""

    label: Label
    prediction_id: Text | None = None
    item_id: Text | int | None = None


class OutcomeFields(Window, Fields):
    """`since` and `until` say where to look for an `item_id`."""

    all_matches: bool = Field(False, description="Label every prediction that has the `item_id`.")
    on_unknown: Literal["error", "skip"] = "error"
    on_new_label: OnNewLabel = Field(
        "error", description="`miss` records a label that is none of the classes."
    )


class Recorded(TypedDict):
    recorded: int
    skipped: NotRequired[int]
    columns: NotRequired[dict[str, str]]


class LabelView(TypedDict):
    label: Any
    covered: bool
    covered_share: NotRequired[float]
    offered: NotRequired[bool]
    """Under `candidates`: whether a right answer was among them at all."""
    new_label: NotRequired[Literal[True]]
    created_at: str
    created_by: str | None


class OutcomeView(LabelView):
    superseded: list[LabelView]
