"""Types of the scalar fields that several requests share."""

import re
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainValidator, WithJsonSchema

MAX_DECIMAL_PLACES = 30
LEVEL_DECIMAL_PLACES = 12
# A name of this form is safe in a path, a header and a metric's label.
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$"


class Fields(BaseModel):
    """Base of request bodies: an unknown field is an error, and nothing is coerced."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


class StoredLevel(Decimal):
    """A `Level` that comes from a stored calibration and not from the request, and so is not rounded."""


def _between_0_and_1(value: Any) -> Decimal:
    if type(value) is not Decimal or not value.is_finite() or not 0 < value < 1:
        raise ValueError("must be a number above 0 and below 1, such as 0.1 for 10%")
    return value


def _share(value: Any) -> Decimal:
    _, digits, exponent = _between_0_and_1(value).as_tuple()
    significant = "".join(map(str, digits)).rstrip("0")
    places = len(significant) - len(digits) - int(exponent)
    if places > MAX_DECIMAL_PLACES:
        raise ValueError(f"may have at most {MAX_DECIMAL_PLACES} decimal places")
    return Decimal(f"0.{significant.zfill(places)}")


def _level(value: Any) -> Decimal:
    if isinstance(value, StoredLevel):
        return Decimal(value)
    # In floats 1 - 0.9 is just below 0.1, and taken exactly that would ask for one more example.
    rounded = round(_between_0_and_1(value), LEVEL_DECIMAL_PLACES)
    if rounded in (0, 1):
        raise ValueError(
            f"is {rounded:.0f} when rounded to {LEVEL_DECIMAL_PLACES} decimal places, "
            "and must be above 0 and below 1"
        )
    return _share(rounded)


def _decimal(text: Any) -> Decimal | None:
    try:
        return Decimal(text)
    except ArithmeticError:
        return None


def _storable(text: str) -> str:
    # PostgreSQL's text cannot hold NUL, and both databases must accept the same requests.
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError("must not hold a NUL character or half of a surrogate pair")
    return text


_SHARE_SCHEMA = WithJsonSchema({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1})
ShareText = Annotated[Decimal, PlainValidator(lambda text: _share(_decimal(text))), _SHARE_SCHEMA]
Share = Annotated[Decimal, PlainValidator(_share), _SHARE_SCHEMA]
"""A share lies strictly between 0 and 1, and keeps the decimal digits that the caller wrote."""
LevelText = Annotated[Decimal, PlainValidator(lambda text: _level(_decimal(text))), _SHARE_SCHEMA]
Level = Annotated[Decimal, PlainValidator(_level), _SHARE_SCHEMA]
"""An alpha or a confidence as a request gives it: a share, rounded to `LEVEL_DECIMAL_PLACES`."""
Name = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_storable)]
Prose = Annotated[str, Field(max_length=4000), AfterValidator(_storable)]
