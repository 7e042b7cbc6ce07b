"""Columns as stored bytes: arrays little-endian and row by row, texts as JSON."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

_encode = msgspec.json.Encoder(decimal_format="number").encode


def narrowed(numbers: NDArray[Any]) -> NDArray[Any]:
    """As float32 where that loses nothing, which is so for most neural networks; else as float64."""
    if numbers.itemsize <= 4:
        return np.ascontiguousarray(numbers, "<f4")
    with np.errstate(over="ignore"):
        # The first row nearly always settles it.
        for rows in (numbers[:1], numbers):
            if not ((narrow := rows.astype("<f4", order="C")) == rows).all():
                return np.ascontiguousarray(numbers, "<f8")
    return narrow


def unpack_floats(packed: bytes, count: int) -> NDArray[Any]:
    """The length tells the two widths apart."""
    return np.frombuffer(packed, "<f4" if len(packed) == 4 * count else "<f8")


def unpack_bits(packed: bytes, width: int) -> NDArray[Any]:
    """Rows of booleans, each padded to whole bytes, with its first entry in the highest bit."""
    rows = np.frombuffer(packed, np.uint8).reshape(-1, (width + 7) // 8)
    return np.unpackbits(rows, axis=1, count=width).view(bool)


def to_json(value: Any) -> str:
    # JSON escapes NUL, so a caller's text fits PostgreSQL's text type.
    return _encode(value).decode()


def from_json(text: str) -> Any:
    return msgspec.json.decode(text)
