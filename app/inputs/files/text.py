"""Decodes a text file, gzipped or not, to UTF-8, and counts its lines. Both are done in short steps."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from itertools import accumulate

import numpy as np
import pyarrow as pa
import webencodings

from app.errors import Limit, Refusal
from app.inputs.files.table import file_fault, reading
from app.inputs.sizes import STEP_BYTES

# A spreadsheet may save all of its 1,048,576 rows, filled or not.
BLANK_LINES = Limit(1_100_000, "blank lines")
_SPACES = b" \t\v\f"
_STRAY_BYTES = "coverset.stray_bytes"
# The end of a step may cut a character after its first byte.
_MAY_BE_UTF8 = re.compile(rb"[\xc2-\xf4](?:[\x80-\xbf]|\Z)")


def as_utf8(data: memoryview, limit: Limit) -> bytes:
    """The text is UTF-8 unless a byte-order mark says otherwise. A stray byte in it is Windows-1252."""
    # The size that gzip states can lie, so count first, keeping nothing.
    for size in accumulate(map(len, _expanded(data))):
        limit.check(size)
    if not next(_expanded(data), b""):
        raise file_fault("is empty")
    result = io.BytesIO()
    try:
        texts, _ = webencodings.iter_decode(_expanded(data), webencodings.UTF8, _STRAY_BYTES)
        for text in texts:
            if "\0" in text:
                raise _not_text()
            result.write(text.encode())
    except UnicodeError:
        raise _not_text() from None
    return result.getvalue()


def _read_stray_bytes(error: UnicodeError) -> tuple[str, int]:
    """Reads on until UTF-8 may resume, so that a Windows-1252 file costs only one call a step."""
    if not isinstance(error, UnicodeDecodeError) or error.encoding != "utf-8":
        raise error
    resumes = _MAY_BE_UTF8.search(error.object, error.end)
    end = resumes.start() if resumes else len(error.object)
    return error.object[error.start : end].decode("windows-1252"), end


codecs.register_error(_STRAY_BYTES, _read_stray_bytes)


def _expanded(data: memoryview) -> Iterator[bytes]:
    is_gzip = bytes(data[:2]) == b"\x1f\x8b"
    with reading("gzip", zlib.error):
        stream = gzip.open(pa.BufferReader(data)) if is_gzip else pa.BufferReader(data)  # noqa: SIM115
        while piece := stream.read(STEP_BYTES):
            yield piece


def _not_text() -> Refusal:
    return Refusal(
        "unreadable_body", "The file is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark."
    )


def count(data: bytes, span: range, mark: bytes) -> int:
    starts = span[::STEP_BYTES]
    return sum(data.count(mark, at, min(at + STEP_BYTES + len(mark) - 1, span.stop)) for at in starts)


def trimmed(data: bytes, start: int, ending: bytes) -> range:
    """Returns the span from `start` to the end of the data, without any trailing bytes of `ending`."""
    for at in reversed(range(start, len(data), STEP_BYTES)):
        if kept := data[at : at + STEP_BYTES].rstrip(ending):
            return range(start, at + len(kept))
    return range(start, start)


def check_lines(data: bytes, span: range, rows: Limit, delimiter: str | None = None) -> None:
    """Refuses too many rows or blank lines, far sooner than a parser would reach them.

    With a `delimiter` the text is CSV: empty cells make a blank line, and a quoted cell may span lines.
    """
    filled = blank = found = 0
    is_quoted, last = False, b"\n"
    for start in span[::STEP_BYTES]:
        piece = data[start : min(start + STEP_BYTES, span.stop)]
        if delimiter and b"\r" in piece:
            piece = piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        piece = last + piece.translate(None, _SPACES + (delimiter or "\r").encode())
        codes, last = np.frombuffer(piece, np.uint8), piece[-1:]
        is_break = codes == ord("\n")
        starts = is_break[:-1] & ~is_break[1:]
        filled += int(np.count_nonzero(starts))
        blank += int(np.count_nonzero(is_break[:-1] & is_break[1:]))
        if delimiter and (is_quoted or b'"' in piece):
            is_quote, at = np.append(codes[1:] == ord('"'), True), np.flatnonzero(starts)
            quotes = np.flatnonzero(is_quote[:-1])
            is_outside = np.searchsorted(quotes, at) % 2 == is_quoted
            is_quoted ^= len(quotes) % 2 == 1
            # A row that starts with an empty quoted cell may be blank, so it is left to the parser.
            starts = is_outside & ~(is_quote[at] & is_quote[at + 1])
        found += int(np.count_nonzero(starts))
        rows.check(found)
        BLANK_LINES.check(blank - filled)  # Some writers leave a blank line after every row.
