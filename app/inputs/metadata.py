"""Checks each item's metadata, and keeps it as compact JSON text."""

from collections.abc import Sequence
from typing import Any

import msgspec

from app.inputs import documents
from app.inputs.validation import each

MAX_BYTES = 4096
MAX_DEPTH = 32
MAX_SENT_BYTES = 16 * MAX_BYTES
"""Spaces and escapes do not count towards `MAX_BYTES`, but text longer than this is not even decoded."""
TOO_LONG = f"is more than {MAX_BYTES:,} bytes as JSON, which is the limit"
_OBJECT = msgspec.json.Decoder(dict[str, Any] | None)


def from_json(texts: Sequence[msgspec.Raw | None]) -> list[msgspec.Raw | None]:
    def read(row: int) -> msgspec.Raw | None:
        if (text := texts[row]) is None:
            return None
        if len(text) > MAX_SENT_BYTES:
            raise ValueError(TOO_LONG)
        return compact(documents.decode(_OBJECT, text, (row, "metadata")))

    return each(read, range(len(texts)), "metadata")


def compact(value: Any) -> msgspec.Raw | None:
    if value is None:
        return None
    if not isinstance(value, dict):
        raise ValueError("must be a JSON object")
    text = msgspec.json.encode(value)
    if len(text) > MAX_BYTES:
        raise ValueError(f"is {len(text):,} bytes as JSON; the limit is {MAX_BYTES:,}")
    if text.count(b"[") + text.count(b"{") >= MAX_DEPTH and _has_depth(value, MAX_DEPTH):
        raise ValueError(f"nests deeper than {MAX_DEPTH} levels")
    return msgspec.Raw(text)


def _has_depth(value: Any, levels: int) -> bool:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return levels == 0 or any(_has_depth(child, levels - 1) for child in children)
