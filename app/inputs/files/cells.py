"""Converts Arrow columns to numbers, texts and values. A fault's place is (row, field)."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.conformal.batch import Array, Texts
from app.errors import Fault, Refusal, invalid, quote
from app.inputs.classes import MAX_TEXT
from app.inputs.spelling import meaning
from app.inputs.validation import refuse_rows

MAX_CELL_BYTES = 4 << 20
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())

Locate = Callable[[int, str], Fault]
"""A function that makes the fault for an entry of a flat array, from its index and a message."""


def in_column(field: str, header: str | None = None) -> Locate:
    return lambda row, message: Fault((row, field), message, column=header)


def is_text(column: Any) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return kind in (pa.string(), pa.large_string(), pa.string_view(), *_BINARY)


def is_list(column: Any) -> bool:
    return type(column) in (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray)  # A map is no list.


def holds_lists_of_one(column: Any) -> bool:
    if not is_list(column) or column.null_count:
        return False
    return bool(pc.all(pc.equal(pc.list_value_length(column), 1)).as_py())


def wrong_type(column: Any, locate: Locate, wanted: str) -> Refusal:
    return invalid([locate(0, f"holds {str(column.type)[:100]}, where {wanted} must be")])


def refuse(bad: Any, locate: Locate, message: Callable[[int], str]) -> None:
    if len(places := np.flatnonzero(np.asarray(bad))):
        raise invalid((locate(place, message(place)) for place in map(int, places)), count=len(places))


def scalars(column: Any, locate: Locate, longest: int = MAX_TEXT) -> Any:
    """Unwraps a column's values from what formats add: a list of one, a dictionary, other string types."""
    while holds_lists_of_one(column):
        column = column.flatten()
    encoded = pa.types.is_dictionary(column.type)
    values = column.dictionary if encoded else column
    if is_text(values):
        try:
            values = values.cast(pa.large_string())
        except pa.ArrowInvalid:
            raise wrong_type(column, locate, "UTF-8 text") from None
        # Lengths are checked before a dictionary is spread over its rows.
        long = pc.greater(pc.utf8_length(values), longest)
        long = long.take(column.indices) if encoded else long
        refuse(long.fill_null(False), locate, lambda _: f"is longer than {longest:,} characters")
    return values.take(column.indices) if encoded else values


def numbers(column: Any, locate: Locate) -> Array:
    """Returns shape (rows,) of finite float32 or float64, each exactly as stored or as its text rounds."""
    if not pa.types.is_floating(column.type):
        column = scalars(column, locate)
    if column.null_count:
        refuse(column.is_null(), locate, lambda _: "is empty, or NaN")
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.string())  # Arrow's direct cast is not correctly rounded.
    if is_text(column):
        column = _parse(pc.utf8_trim_whitespace(column), locate)
    elif pa.types.is_integer(column.type):
        column = column.cast(pa.float32() if column.type.bit_width <= 16 else pa.float64(), safe=False)
    elif not pa.types.is_floating(column.type):
        raise wrong_type(column, locate, "numbers")
    found: Array = column.to_numpy()
    if found.dtype == np.float16:
        found = found.astype(np.float32)
    if not np.isfinite(found).all():
        refuse(~np.isfinite(found), locate, lambda _: "must be a finite number, not NaN or infinity")
    return found


def _parse(texts: Any, locate: Locate) -> Any:
    with suppress(pa.ArrowInvalid):
        return texts.cast(pa.float64())
    texts = pc.replace_substring_regex(texts, r"^\[+\s*([^\s,\[\]]+)\s*\]+$", r"\1")  # [10.0] is one number.
    try:
        return texts.cast(pa.float64())
    except pa.ArrowInvalid:
        refuse(
            pc.invert(pc.match_substring_regex(texts, _NUMBER)),
            locate,
            lambda place: _not_a_number(texts[place].as_py()),
        )
        raise


def _not_a_number(text: str) -> str:
    advice = ". Write a percentage as a fraction, without the sign" * text.endswith("%")
    return f"{quote(text)} is not a number{advice}" if text else "is empty"


def bracketed(column: Any, field: str) -> Any:
    """Splits texts such as [0.9, 0.1], [0.9 0.1] or {0.9,0.1} into lists; returns None for other texts."""
    column = scalars(column, in_column(field), MAX_CELL_BYTES)
    first = (column[0].as_py() or "").lstrip()
    if not first.startswith(("[", "{")) or ":" in first:
        return None
    trimmed = pc.utf8_trim_whitespace(column)
    closed = pc.match_substring_regex(trimmed, r"(?s)^[\[{].*[\]}]$").fill_null(False)
    refuse(pc.invert(closed), in_column(field), lambda _: "must be a list of numbers in brackets")
    inner = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(trimmed, 1, -1))
    return pc.split_pattern(inner, ",") if "," in first else pc.ascii_split_whitespace(inner)


def matrix(lists: Any, field: str, width: int) -> Array:
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    refuse_rows(
        lengths != width,
        field,
        lambda row: f"has {lengths[row]} numbers for {width} classes; send one for each",
    )
    flat = numbers(lists.flatten(), lambda place, text: Fault((place // width, field, place % width), text))
    return flat.reshape(-1, width)


def as_texts(column: Any, locate: Locate, fractions: bool = False) -> Any:
    """Converts a column of ids, groups or units to text. An empty cell becomes null."""
    column = scalars(column, locate)
    if pa.types.is_floating(column.type):
        # pandas turns whole numbers into floats once one is missing.
        found = column.to_numpy(zero_copy_only=False)
        missing, exact = np.isnan(found), 2.0 ** (np.finfo(found.dtype).nmant + 1)
        inexact = ~missing & ~(((found == np.floor(found)) | fractions) & (np.abs(found) < exact))
        refuse(
            inexact,
            locate,
            lambda row: f"holds the float {found[row]}, which may have lost digits; save it as text",
        )
        if fractions:
            distinct, places = np.unique(found, return_inverse=True)
            column = pa.array([meaning(str(number)) for number in distinct]).take(
                pa.array(places, mask=missing)
            )
        else:
            column = pa.array(np.where(missing, 0, found).astype(np.int64), mask=missing)
    try:
        column = column.cast(pa.large_string())
    except pa.ArrowException:
        raise wrong_type(column, locate, "text or integers") from None
    return pc.if_else(pc.equal(column, ""), None, column)


def texts(column: Any, field: str) -> Texts | None:
    column = as_texts(column, in_column(field))
    if column.null_count == len(column):
        return None
    found: Texts = column.to_numpy(zero_copy_only=False).tolist()
    return found


def groups(column: Any, spell: Callable[[str], str]) -> Texts | None:
    column = as_texts(column, in_column("group"), fractions=True)
    if column.null_count == len(column):
        return None
    encoded = column.dictionary_encode(null_encoding="encode")  # Few distinct values, so share their strings.
    distinct = np.array([text and spell(text) for text in encoded.dictionary.to_pylist()], object)
    return list(distinct[encoded.indices.to_numpy()])


def distinct(column: Any, field: str, header: str | None = None) -> tuple[list[Any], Array]:
    """Returns a column's distinct values, and each row's index among them, of shape (rows,)."""
    locate = in_column(field, header)
    column = scalars(column, locate)
    if pa.types.is_floating(column.type):
        column = column.cast(pa.float64())
    elif not pa.types.is_integer(column.type):
        column = as_texts(column, locate)
    refuse(column.is_null(), locate, lambda _: "is empty")
    encoded = column.dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
