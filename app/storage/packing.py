"""Columns as stored bytes: arrays little-endian and row by row, texts as JSON."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

_encoder = msgspec.json.Encoder(decimal_format="number")


@np.errstate(over="ignore")
def narrowed(numbers: NDArray[Any]) -> NDArray[Any]:
    """Gives the numbers as float32 if that loses nothing, as for most neural networks, or else as float64."""
    if numbers.itemsize <= 4:
        return np.ascontiguousarray(numbers, "<f4")
    # Of many rows, the first nearly always settles it.
    for rows in (numbers[:1], numbers)[len(numbers) < 64 :]:
        if np.count_nonzero((narrow := rows.astype("<f4", order="C")) != rows):
            return np.ascontiguousarray(numbers, "<f8")
    return narrow


def unpack_floats(packed: bytes, rows: int, width: int) -> NDArray[Any]:
    """Reads what `narrowed` gave, as (rows, width). The length tells float32 from float64."""
    return np.frombuffer(packed, "<f4" if len(packed) == 4 * rows * width else "<f8").reshape(rows, width)


def packable(array: NDArray[Any], dtype: str) -> NDArray[Any]:
    """Rows of booleans become bits, padded to whole bytes, with the first entry in the highest bit."""
    return np.packbits(array, axis=1) if dtype == "?" else array.astype(dtype)


def unpack_array(packed: bytes | None, dtype: Any, width: int = 0) -> Any:
    """Reads booleans as (rows, width), any other type as a flat array, and an absent column as None."""
    if not packed or dtype != "?":
        return np.frombuffer(packed, dtype) if packed else None
    rows = np.frombuffer(packed, np.uint8).reshape(-1, (width + 7) // 8)
    return np.unpackbits(rows, axis=1, count=width).view(bool)


def to_json(value: Any) -> str:
    # JSON escapes NUL, so a caller's text fits PostgreSQL's text type.
    return _encoder.encode(value).decode()


def to_json_each(values: Sequence[Any]) -> list[str]:
    """As `to_json` for each value, in one pass. No value may hold raw JSON, which could span lines."""
    return _encoder.encode_lines(values).decode().split("\n")[:-1]


def from_json(text: str) -> Any:
    return msgspec.json.decode(text)


def pack_keys(keys: Sequence[int] | NDArray[Any]) -> bytes:
    return np.sort(np.array(keys, "<i8")).tobytes()


def unpack_keys(packed: bytes) -> list[int]:
    keys: list[int] = np.frombuffer(packed, "<i8").tolist()
    return keys


def short_hash(text: str) -> int:
    """Gives 63 bits that stand for a text in an index. They are stored, so this must never change."""
    return int.from_bytes(sha256(text.encode()).digest()[:8]) >> 1
