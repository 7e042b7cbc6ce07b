"""Reads cells that hold lists or objects, nested or as text. A fault's place is (row, field).

Only this module makes a Python object for each value, so it takes a column in short steps.
"""

import ast
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.conformal.batch import Array, Offer
from app.errors import quote
from app.inputs import metadata, offers, sizes
from app.inputs.files import cells
from app.inputs.validation import each, faults_within, refuse_rows

T = TypeVar("T")

VALUE_BYTES = 8
"""Each value counts as this many bytes, besides its text."""
# Python's parser takes about a kilobyte for a token, so it gets only plain data, and not much of it.
MAX_LITERAL_TOKENS = 120_000
_STRING = r"""[ub]?(?:'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")(?!['"])"""
_TOKEN = rf"{_STRING}|[-+]?[\d.]++(?:[eE][-+]?\d++)?|True|False|None|set|[][(){{}},:]"
_PLAIN_DATA = re.compile(rf"(?:\s*+(?:{_TOKEN})){{1,{MAX_LITERAL_TOKENS}}}+\s*+")


def sizes_of(column: Any) -> Array:
    """Returns shape (rows,): about how many bytes each cell takes as JSON."""
    if isinstance(column, pa.ExtensionArray):
        return sizes_of(column.storage)
    if isinstance(column, pa.DictionaryArray):
        return _counts(pa.array(sizes_of(column.dictionary)).take(column.indices))
    if isinstance(column, pa.StructArray):
        total: Array = np.full(len(column), VALUE_BYTES + sum(len(child.name) for child in column.type))
        for child in column.flatten():
            total += sizes_of(child)
        return total
    if isinstance(column, pa.MapArray):
        column = pa.ListArray.from_arrays(column.offsets, column.values)
    if pa.types.is_nested(column.type):
        lengths = _counts(pc.list_value_length(column))
        if pa.types.is_primitive(column.type.value_type):
            return np.asarray(VALUE_BYTES * (1 + lengths))
        before = np.append(0, np.cumsum(sizes_of(column.flatten())))
        ends = np.cumsum(lengths)
        return np.asarray(VALUE_BYTES + before[ends] - before[ends - lengths])
    if cells.is_text(column) or pa.types.is_fixed_size_binary(column.type):
        return VALUE_BYTES + _counts(pc.binary_length(column.cast(pa.large_binary())))
    return np.full(len(column), VALUE_BYTES)


def _counts(column: Any) -> Array:
    return np.asarray(column.fill_null(0), np.int64)


def in_steps(
    convert: Callable[[Any], T],
    column: Any,
    field: str,
    longest: int = cells.MAX_CELL_BYTES,
    too_long: str = f"is longer than {cells.MAX_CELL_BYTES:,} bytes",
) -> list[T]:
    """Applies `convert` to short slices of the column, and returns the results in order."""
    found, parts = sizes_of(column), []
    refuse_rows(found > longest, field, lambda _: too_long)
    for step in sizes.steps(found):
        with faults_within(None, step.start):
            parts.append(convert(column[step]))
    return parts


def read_metadata(column: Any) -> list[msgspec.Raw | None]:
    def convert(some: Any) -> list[msgspec.Raw | None]:
        return each(metadata.compact, values(some, "metadata"), "metadata")

    parts = in_steps(convert, column, "metadata", metadata.MAX_SENT_BYTES, metadata.TOO_LONG)
    return [text for part in parts for text in part]


def read_offers(column: Any) -> list[Offer]:
    read = partial(offers.from_cell, is_struct=pa.types.is_struct(column.type))
    parts = in_steps(lambda some: each(read, values(some, "candidates"), "candidates"), column, "candidates")
    return [offer for part in parts for offer in part]


def values(column: Any, field: str) -> list[Any]:
    """Returns the cells as Python values. Call it only on a slice that `in_steps` gives."""
    locate = cells.in_column(field)
    if cells.is_text(column):
        return each(from_text, cells.scalars(column, locate, cells.MAX_CELL_BYTES).to_pylist(), field)
    try:
        # Asking for maps as objects makes every type several times slower.
        maps = "strict" if "map<" in str(column.type) else None
        return list(msgspec.to_builtins(column.to_pylist(maps_as_pydicts=maps)))
    except (pa.ArrowException, KeyError, ValueError, TypeError, OverflowError):
        raise cells.wrong_type(column, locate, "values that JSON can hold") from None


def from_text(text: str | None) -> Any:
    if not text:
        return None
    if len(text) > sizes.MAX_VALUES and sizes.most_values(text.encode()) > sizes.MAX_VALUES:
        raise ValueError(f"holds more than {sizes.MAX_VALUES:,} values")
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(text)
    # pandas writes lists and dicts as Python does. NumPy leaves out the commas, which would join strings.
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if "' '" not in text and "'\n" not in text and _PLAIN_DATA.fullmatch(text):
            return msgspec.json.decode(msgspec.json.encode(ast.literal_eval(text.strip())))
    raise ValueError(f"{quote(text)} is not JSON")
