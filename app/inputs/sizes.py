"""Limits how much is decoded at once. As Python objects, JSON can take forty times the size of its text."""

from collections.abc import Iterator, Mapping

import msgspec
import numpy as np

from app.conformal.batch import Array
from app.errors import Limit, quote

STEP_BYTES = 1 << 20
"""Long input is worked through in steps of this size, between which other threads get their turn."""
MAX_ROW_BYTES = 8 << 20
MAX_FIELD_BYTES = 8 << 20
MAX_VALUES = 500_000
FIELD_COUNT = Limit(1000, "fields")
SHORT_FIELDS = Limit(256 << 10, "bytes in its fields, besides the rows, `classes` and `columns`")
# These fields may be long, since they have an entry for each class.
_LONG_FIELDS = ("classes", "columns")


def check_row(size: int, place: str) -> None:
    Limit(MAX_ROW_BYTES, f"bytes in one row, at {place}").check(size)


def most_values(text: bytes) -> int:
    """Returns an upper bound on the text's inner values: each follows a comma or an opening bracket."""
    return sum(map(text.count, b",[{"))


def check_fields(fields: Mapping[str, bytes | msgspec.Raw]) -> None:
    """Checks the size of a request's fields other than its rows, before they are decoded."""
    SHORT_FIELDS.check(sum(len(name) + len(fields[name]) for name in fields if name not in _LONG_FIELDS))
    for name in _LONG_FIELDS:
        if name in fields:
            Limit(MAX_FIELD_BYTES, f"bytes in {quote(name)}").check(len(fields[name]))
            Limit(MAX_VALUES, f"values in {quote(name)}").check(most_values(bytes(fields[name])))


def steps(sizes: Array) -> Iterator[slice]:
    """Splits rows, by their sizes of shape (rows,), into slices of one step. A longer row stands alone."""
    ends, start = np.cumsum(sizes), 0
    while start < len(ends):
        stop = max(start + 1, int(np.searchsorted(ends, ends[start] - sizes[start] + STEP_BYTES, "right")))
        yield slice(start, stop)
        start = stop
