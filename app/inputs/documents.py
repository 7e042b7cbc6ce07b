"""Decodes and validates JSON text, with errors that say where the fault is."""

import re
import time
from decimal import Decimal
from itertools import count
from typing import Any, TypeVar

import msgspec
from pydantic import BaseModel, ValidationError

from app.errors import Fault, Location, Refusal, invalid, quote
from app.inputs import json_text, sizes

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

LONG_BYTES, PAUSE_SECONDS = 32 << 20, 0.03
_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")
_FIELD = re.compile(r"Object (missing required|contains unknown) field `(.*)`", re.DOTALL)
# Decimals keep the digits as they were written, which the rank is computed from.
_VALUE = msgspec.json.Decoder(float_hook=Decimal)


def decode(decoder: msgspec.json.Decoder[T], text: bytes | msgspec.Raw, at: Location = ()) -> T:
    try:
        try:
            return _in_turn(decoder, text)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            if (mended := json_text.mended(text)) is None:
                raise
        return _in_turn(decoder, mended)
    except msgspec.ValidationError as error:
        raise invalid([_fault(str(error), at)]) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Refusal("unreadable_body", f"The body is not valid UTF-8 JSON: {error}.") from None
    except RecursionError:
        raise Refusal("unreadable_body", "The body nests too deeply to be read.") from None
    except ArithmeticError:
        raise invalid([Fault(at, "holds a number that is out of range")]) from None


def _in_turn(decoder: msgspec.json.Decoder[T], text: bytes | memoryview | msgspec.Raw) -> T:
    """The decoder holds the GIL throughout, and a long body takes several passes. A pause after each lets
    the callers who waited finish, so that none waits for them all.
    """
    try:
        return decoder.decode(text)
    finally:
        if len(text) > LONG_BYTES:
            time.sleep(PAUSE_SECONDS)


def _fault(error: str, at: Location) -> Fault:
    message, found, path = error.rpartition(" - at `$")
    if not found:
        message, path = error, ""
    loc = (*at, *(name or int(index) for name, index in _STEP.findall(path)))
    if field := _FIELD.fullmatch(message):
        unknown = f"{quote(field[2])} is not a field here; check its spelling or leave it out"
        return Fault((*loc, field[2][:100]), "is required" if field[1].startswith("missing") else unknown)
    if message == "Number out of range":
        return Fault(loc, "must be a finite number, not NaN, infinity or beyond float64")
    if message == "Expected `float | object`, got `array`":
        return Fault(loc, "is a list inside a list; send one flat list of numbers for each row")
    return Fault(loc, message[:500])


class _Name(str):
    """A member's name. Being a custom type, it makes the decoder call our hook for every member."""


def members(text: bytes | msgspec.Raw) -> dict[str, msgspec.Raw]:
    """Splits a request's body into undecoded members, so that a large one can be read in pieces."""
    numbers = count(1)

    def counted(_: type, name: str) -> _Name:
        sizes.FIELD_COUNT.check(next(numbers))
        sizes.SHORT_FIELDS.check(len(name))
        return _Name(name)

    found = decode(msgspec.json.Decoder(dict[_Name, msgspec.Raw], dec_hook=counted), text)
    return {str(name): raw for name, raw in found.items()}


def values(raw: dict[str, msgspec.Raw]) -> dict[str, Any]:
    """Decodes a request's fields, from which any rows have been taken out."""
    sizes.check_fields(raw)
    return {name: value(text, name) for name, text in raw.items()}


def value(text: bytes | msgspec.Raw, field: str) -> Any:
    return decode(_VALUE, text, (field[:100],))


def validate(model: type[M], fields: dict[str, Any]) -> M:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise invalid(map(explain, error.errors(include_url=False, include_input=False))) from None


def explain(error: Any) -> Fault:
    """Turns one of Pydantic's errors into a fault. Its `input` is left out: it may be huge, or NaN."""
    if error["type"] == "extra_forbidden":
        return Fault(error["loc"], "is not a field here; check its spelling or leave it out")
    if error["type"] == "union_tag_invalid":
        return Fault(
            error["loc"], f"{quote(error['ctx']['tag'])} is not one of {error['ctx']['expected_tags']}"
        )
    return Fault(error["loc"], error["msg"].removeprefix("Value error, ")[:500])
