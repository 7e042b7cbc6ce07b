"""Types of the scalar fields that several requests share."""

import re
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainValidator, WithJsonSchema

MAX_DECIMAL_PLACES = 30


class Fields(BaseModel):
    """Base of request bodies: an unknown field is an error, and nothing is coerced."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


def _share(value: Any) -> Decimal:
    if type(value) is not Decimal or not value.is_finite() or not 0 < value < 1:
        raise ValueError("must be a number above 0 and below 1, written with a point, not as a percentage")
    _, digits, exponent = value.as_tuple()
    significant = "".join(map(str, digits)).rstrip("0")
    places = len(significant) - len(digits) - int(exponent)
    if places > MAX_DECIMAL_PLACES:
        raise ValueError(f"may have at most {MAX_DECIMAL_PLACES} decimal places")
    return Decimal(f"0.{significant.zfill(places)}")


def _share_from_text(text: Any) -> Decimal:
    try:
        return _share(Decimal(text))
    except ArithmeticError:
        return _share(None)


def _storable(text: str) -> str:
    # PostgreSQL's text cannot hold NUL, and both databases must accept the same requests.
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError("must not hold a NUL character or half of a surrogate pair")
    return text


_SHARE_SCHEMA = WithJsonSchema({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1})
ShareText = Annotated[Decimal, PlainValidator(_share_from_text), _SHARE_SCHEMA]
Share = Annotated[Decimal, PlainValidator(_share), _SHARE_SCHEMA]
"""Strictly between 0 and 1, with the decimal digits that the caller wrote."""
Name = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_storable)]
Prose = Annotated[str, Field(max_length=4000), AfterValidator(_storable)]
