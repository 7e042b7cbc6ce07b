"""The bodies of the requests and replies about reviews."""

from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator
from typing_extensions import TypedDict

from app.inputs.fields import Fields, Name, Prose
from app.inputs.new_labels import OnNewLabel
from app.storage.paging import Paging

_Scalar = str | int | float | bool


def _as_label(value: Any) -> Any:
    """Checks only a label's form, since the prediction decides what else it must be."""
    return float(value) if isinstance(value, Decimal) else value


class NewReview(Fields):
    label: Annotated[Any, PlainValidator(_as_label, json_schema_input_type=_Scalar | list[_Scalar])]
    note: Prose | None = None
    on_new_label: OnNewLabel = Field(
        "error", description="`miss` allows a label that is none of the classes."
    )


class ReviewView(TypedDict):
    prediction_id: str
    label: Any
    note: str | None
    created_at: str
    created_by: str | None


class ReviewQuery(Paging):
    predictor: Name | None = None
    model_version: Name | None = None
    status: Literal["open", "resolved"] | None = None

    def wanted(self) -> dict[str, Any]:
        wanted = {"reviewed": self.status == "resolved"} if self.status else {}
        return (
            wanted
            | {"queued": True}
            | self.model_dump(include={"predictor", "model_version"}, exclude_none=True)
        )
