"""JSON text to values, with errors that say where."""

import re
from decimal import Decimal
from typing import Any, TypeVar

import msgspec
from pydantic import BaseModel, ValidationError

from app.errors import Fault, Location, Refusal, invalid, quote

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

_BOM = b"\xef\xbb\xbf"
_STRING_OR_NOT_FINITE = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|NaN|Infinity')
_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")
_FIELD = re.compile(r"Object (missing required|contains unknown) field `(.*)`", re.DOTALL)
_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])
# Decimals keep the digits as they were written, which the rank is computed from.
_VALUE = msgspec.json.Decoder(float_hook=Decimal)


def decode(decoder: msgspec.json.Decoder[T], text: bytes | msgspec.Raw, at: Location = ()) -> T:
    try:
        try:
            return decoder.decode(text)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            # Python writes NaN and Infinity, which are not JSON. As an overflowing number they reach
            # validation, which can name the row, or pass over a field that is not used.
            mended = _STRING_OR_NOT_FINITE.sub(lambda m: m[1] or b"1e999", bytes(text).removeprefix(_BOM))
            return decoder.decode(mended)
    except msgspec.ValidationError as error:
        raise invalid([_fault(str(error), at)]) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Refusal("unreadable_body", f"The body is not valid UTF-8 JSON: {error}.") from None
    except RecursionError:
        raise Refusal("unreadable_body", "The body nests too deeply to be read.") from None
    except ArithmeticError:
        raise invalid([Fault(at, "holds a number that is out of range")]) from None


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
    return Fault(loc, message)


def members(text: bytes) -> dict[str, msgspec.Raw]:
    """The members of a JSON object, still undecoded, so that a large one can be read in pieces."""
    return decode(_MEMBERS, text)


def values(raw: dict[str, msgspec.Raw]) -> dict[str, Any]:
    return {name: value(text, name) for name, text in raw.items()}


def value(text: bytes | msgspec.Raw, field: str) -> Any:
    return decode(_VALUE, text, (field[:100],))


def validate(model: type[M], fields: dict[str, Any]) -> M:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise invalid(map(explain, error.errors())) from None


def explain(error: Any) -> Fault:
    """One of Pydantic's errors. Its `input` is left out: it may be huge, or NaN."""
    if error["type"] == "extra_forbidden":
        return Fault(error["loc"], "is not a field here; check its spelling or leave it out")
    if error["type"] == "union_tag_invalid":
        return Fault(
            error["loc"], f"{quote(error['ctx']['tag'])} is not one of {error['ctx']['expected_tags']}"
        )
    return Fault(error["loc"], error["msg"].removeprefix("Value error, ")[:500])
