"""The bodies of the requests and replies about erasures."""

from typing import Annotated, Any, Self

from pydantic import PlainValidator, model_validator
from typing_extensions import TypedDict

from app.inputs.classes import MAX_TEXT
from app.inputs.fields import Fields
from app.serving.indexes import items


def _identifier(value: Any) -> str:
    # An empty one is more likely an unset variable than a person.
    if type(value) not in (str, int) or not 0 < len(str(value)) <= MAX_TEXT:
        raise ValueError(f"must be an integer, or a string of 1 to {MAX_TEXT:,} characters")
    return str(value).encode().decode()  # This refuses half of a surrogate pair.


Identifier = Annotated[str, PlainValidator(_identifier, json_schema_input_type=str | int)]


class Person(Fields):
    unit: Identifier | None = None
    item_id: Identifier | None = None

    @model_validator(mode="after")
    def _has_one_identifier(self) -> Self:
        if (self.unit is None) == (self.item_id is None):
            raise ValueError("Send either unit or item_id, to say whose records to erase")
        return self

    @property
    def field(self) -> items.Field:
        return "item_id" if self.unit is None else "unit"

    @property
    def name(self) -> str:
        return str(getattr(self, self.field))


class Counts(TypedDict):
    predictions: int
    review_notes: int
    examples: int
    calibrations: int
    comparisons: int
    archived_predictions: int
    archives_not_searched: int


class ErasureView(Counts):
    """The receipt of an erasure. A dry run has no id and no time."""

    id: str | None
    created_at: str | None
    created_by: str | None
    by: items.Field
