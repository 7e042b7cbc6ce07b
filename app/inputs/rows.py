"""The JSON form of an example or an item. These types both validate it and describe it in OpenAPI."""

from functools import cache
from typing import Annotated, Any

import msgspec

from app.inputs.classes import MAX_TEXT
from app.inputs.offers import Candidates

Text = Annotated[str, msgspec.Meta(max_length=MAX_TEXT)]


class NamedScore(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    label: str | int | float | bool
    score: float


PerClass = list[float | NamedScore] | dict[str, float] | float
OUTPUT_FIELDS: dict[str, Any] = {
    "probabilities": PerClass,
    "logits": PerClass,
    "prediction": float,
    "scale": float,
    "lower": float,
    "upper": float,
    "scores": PerClass,
    "candidates": Candidates,
}
Label = Text | int | float | bool | list[Text | int | float | bool]


@cache
def row_type(labelled: bool, reads: tuple[str, ...] | None = None) -> Any:
    """Returns the row type for a score that reads these output fields; with None, for any score.

    An output field that the score does not read is skipped unparsed, whatever it holds.
    """
    # A row may have probabilities or logits, so neither is required here.
    either = ("probabilities", "logits") if reads == ("probabilities",) else ()
    needed = () if either else reads or ()
    required: list[Any] = [(name, OUTPUT_FIELDS[name]) for name in needed]
    optional: list[Any] = [
        (name, kind if reads is None or name in either else msgspec.Raw, msgspec.UNSET)
        for name, kind in OUTPUT_FIELDS.items()
        if name not in needed
    ]
    optional += [
        ("id", Text | int | None, None),
        ("group", Text | int | float | bool | None, None),
        ("unit", Text | int | None, None),
        ("weight", float | None, None),
    ]
    if labelled:
        required.append(("label", Label))
    else:
        # Metadata stays undecoded until its size has been checked.
        optional.append(("metadata", dict[str, Any] | None if reads is None else msgspec.Raw, None))
    name = "Example" if labelled else "Item"
    return msgspec.defstruct(name, required + optional, forbid_unknown_fields=True, gc=False)
