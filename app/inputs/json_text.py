"""Scans and mends JSON text without decoding it, in steps and without making an object for each value."""

import io
import re
from collections.abc import Iterator

import msgspec

from app.inputs.sizes import STEP_BYTES

_BOM = b"\xef\xbb\xbf"
# The end of a step may cut an escape, or one of the words NaN and Infinity.
_MAY_BE_CUT = re.compile(rb"\\\Z|[NaInfity]*\Z")


def _pieces(text: memoryview) -> Iterator[tuple[bytes, int]]:
    """Yields the JSON in pieces, with escapes respelt so that every quote opens or closes a string.

    With each piece comes the index of the first part of `piece.split(b'"')` that is outside a string.
    """
    held, quotes = b"", 0
    for start in range(0, len(text), STEP_BYTES):
        piece = held + text[start : start + STEP_BYTES]
        piece = piece.replace(b"\\\\", b"\\u005c").replace(b'\\"', b"\\u0022")
        if start + STEP_BYTES < len(text) and (cut := _MAY_BE_CUT.search(piece, len(piece) - 8)):
            piece, held = piece[: cut.start()], cut[0]
        yield piece, quotes % 2
        quotes += piece.count(b'"')


def _has_word(piece: bytes) -> bool:
    return b"NaN" in piece or b"Infinity" in piece


def mended(text: bytes | msgspec.Raw) -> bytes | memoryview | None:
    """Returns the text without a byte-order mark, NaN or Infinity; or None if it has none of them.

    Python writes NaN and Infinity, which are not JSON. As an overflowing number they reach validation,
    which can name the row, or pass over a field that is not used.
    """
    whole = memoryview(text)
    view = whole[len(_BOM) :] if whole[: len(_BOM)] == _BOM else whole
    if not any(_has_word(piece) for piece, _ in _pieces(view)):
        return None if view is whole else view
    result = io.BytesIO()
    for piece, outside in _pieces(view):
        if _has_word(piece) and len(parts := piece.split(b'"')) > outside:
            bare = b'"'.join(parts[outside::2]).replace(b"NaN", b"1e999").replace(b"Infinity", b"1e999")
            parts[outside::2] = bare.split(b'"')
            piece = b'"'.join(parts)
        result.write(piece)
    return result.getvalue()


def commas(text: msgspec.Raw) -> Iterator[int]:
    """Yields, for each piece of the text, the number of commas outside strings."""
    for piece, outside in _pieces(memoryview(text)):
        yield b"".join(piece.split(b'"')[outside::2]).count(b",")
