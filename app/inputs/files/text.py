"""The bytes of a text file, gzipped or not, as UTF-8."""

import gzip
import zlib

import pyarrow as pa
from bs4.dammit import UnicodeDammit

from app.errors import Limit, Refusal
from app.inputs.files.table import file_fault, reading


def as_utf8(data: memoryview, limit: Limit) -> bytes:
    raw = _expand(data, limit) if bytes(data[:2]) == b"\x1f\x8b" else bytes(data)
    if not raw:
        raise file_fault("is empty")
    decoded = UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup
    if text is None or decoded.contains_replacement_characters or "\0" in text:
        raise Refusal(
            "unreadable_body",
            "The file is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark.",
        )
    return text.encode()


def _expand(data: memoryview, limit: Limit) -> bytes:
    with reading("gzip", zlib.error), gzip.open(pa.BufferReader(data)) as stream:
        # The size that gzip states can lie, so count first, keeping nothing.
        size = stream.seek(limit.value + 1)
        limit.check(size)
        stream.seek(0)
        expanded: bytes = stream.read()
        return expanded
