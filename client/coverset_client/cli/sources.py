"""Cuts a file into blocks that the service can read, without ever holding all of it.

Cells are never interpreted here. The service reads each block as it would the whole file.
"""

import gzip
import io
import re
import sys
import zlib
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet
import webencodings

from coverset_client.errors import UnusableInput
from coverset_client.pieces import MOST_ITEMS, MOST_VALUES

BLOCK_BYTES = 8 << 20
READ_BYTES = 1 << 20
LONGEST_RECORD = 8 << 20
# A quote opens a cell only at its start, so the one in `5" disk` spans no lines.
_QUOTED = re.compile(rb'"(?<![^,;\t|\r\n]")(?:[^"]++|"")*+"?')
_NO_BREAKS = bytes.maketrans(b"\r\n", b"  ")
_BLANK = b' \t\r\n,;|"\x1a'


class Block(ABC):
    file_name: str
    progress: int
    """How far into the file the block ends, in the units of `Source.size`."""

    @abstractmethod
    def __len__(self) -> int:
        """The number of places at which the block can be cut."""

    @abstractmethod
    def content(self, rows: slice, header_line: int | None) -> bytes:
        """Gives some rows as a file. `header_line` is as the service found it in the first piece."""

    @abstractmethod
    def place(self, fault: dict[str, Any], start: int, header_line: int | None) -> str:
        """Says where in the whole file a fault of the piece that begins at `start` lies."""


@dataclass
class Source:
    size: int
    unit: str
    blocks: Iterator[Block]


def read_ahead(blocks: Iterator[Block]) -> Iterator[tuple[Block, str]]:
    """Yields each block with its digest. The next is made ready while the service works on this one."""
    hashed = ((block, sha256(block.content(slice(0, len(block)), None)).hexdigest()) for block in blocks)
    # By default the sender would wait 5 ms for the GIL after each of its many system calls.
    sys.setswitchinterval(0.0002)
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, hashed, None)
        while ready := coming.result():
            coming = reader.submit(next, hashed, None)
            yield ready


def open_source(path: Path) -> Source:
    name = path.name.lower()
    if name.endswith((".parquet", ".pq")):
        return _parquet(path)
    if name.removesuffix(".gz").endswith((".csv", ".tsv", ".txt")):
        return Source(path.stat().st_size, "B", _text_blocks(path))
    raise UnusableInput(
        f"The name of {path} must end in .parquet, .csv or .tsv, and the last two may add .gz."
    )


@dataclass
class _Columns(Block):
    batch: Any
    progress: int
    file_name = "rows.arrow"

    def __len__(self) -> int:
        return len(self.batch)

    def content(self, rows: slice, header_line: int | None) -> bytes:
        with pa.ipc.new_stream(sink := io.BytesIO(), self.batch.schema) as writer:
            writer.write_batch(self.batch[rows])
        return sink.getvalue()

    def place(self, fault: dict[str, Any], start: int, header_line: int | None) -> str:
        return f"row {self.progress - len(self) + start + fault['loc'][1] + 1:,}"


def _parquet(path: Path) -> Source:
    def blocks() -> Iterator[Block]:
        # The first rows show how many values a row has, where its lists have no fixed length.
        first = next(file.iter_batches(100, use_threads=False), None)
        width = sum(len(c.flatten()) if hasattr(c, "value_lengths") else len(c) for c in first or ())
        step, done = min(MOST_ITEMS, MOST_VALUES * len(first or ()) // max(width, 1)), 0
        for batch in file.iter_batches(max(1, step), use_threads=False):
            # The schema's metadata changes when a file is saved again, though its rows do not.
            yield _Columns(batch.replace_schema_metadata(), done := done + len(batch))

    def checked() -> Iterator[Block]:
        try:
            yield from blocks()
        except (pa.ArrowException, OSError) as error:
            raise _damaged(path, "Parquet", error) from None

    try:
        file = pyarrow.parquet.ParquetFile(
            path, buffer_size=READ_BYTES, pre_buffer=False, page_checksum_verification=True
        )
    except pa.ArrowException as error:
        raise _damaged(path, "Parquet", error) from None
    return Source(file.metadata.num_rows, " rows", checked())


def _damaged(path: Path, kind: str, error: Exception) -> UnusableInput:
    return UnusableInput(f"{path} is not valid {kind}. It may be cut short or damaged: {error}")


@dataclass
class _Lines(Block):
    records: list[bytes]
    """Each ends with a line that is not blank."""
    lines_before: int
    opening: list[bytes]
    """The file's first lines, among which is its header."""
    progress: int
    file_name = "rows.csv"

    def __len__(self) -> int:
        return len(self.records)

    def _head(self, start: int, header_line: int | None) -> list[bytes]:
        return self.opening[: header_line or 0] if start or self.lines_before else []

    def content(self, rows: slice, header_line: int | None) -> bytes:
        return b"".join(self._head(rows.start, header_line) + self.records[rows])

    def place(self, fault: dict[str, Any], start: int, header_line: int | None) -> str:
        before = self.lines_before + _count_lines(b"".join(self.records[:start]))
        line, head = fault["line"], len(self._head(start, header_line))
        return f"line {line if line <= head else line - head + before:,}"


def _count_lines(text: bytes) -> int:
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")


def _text_blocks(path: Path) -> Iterator[Block]:
    lines, opening, waiting = 0, list[bytes](), list[bytes]()
    with path.open("rb") as file:
        for records, is_last in _records(
            gzip.GzipFile(fileobj=file) if path.suffix.lower() == ".gz" else file, path
        ):
            waiting += records
            while waiting:
                count = min(MOST_ITEMS, bisect_left([*accumulate(map(len, waiting))], BLOCK_BYTES) + 1)
                if count > len(waiting) and not is_last:
                    break
                taken, waiting = waiting[:count], waiting[count:]
                opening = opening or b"".join(taken[:100]).splitlines(keepends=True)
                yield _Lines(taken, lines, opening, file.tell())
                lines += _count_lines(b"".join(taken))


def _records(file: Any, path: Path) -> Iterator[tuple[list[bytes], bool]]:
    """Yields whole records, a few at a time, and whether they are the last.

    Blank lines stay with the record after them. The service drops those at the end of a piece, and in a
    file of one column they are missing values, which it must see.
    """
    rest = blank = b""
    for text, is_last in _as_utf8(file, path):
        text = rest + text + b"\n" * is_last
        end = len(text) - text.endswith(b"\r")  # A line feed may follow.
        found = _split(text[:end], is_last)
        rest = text[sum(map(len, found)) :]
        if len(rest) + len(blank) > LONGEST_RECORD:
            raise UnusableInput(f"{path} has a row of over 8 MiB, or a quote that is never closed.")
        records = []
        for record in found:
            if record.strip(_BLANK):
                records.append(blank + record)
                blank = b""
            else:
                blank += record
        yield records, is_last


def _split(text: bytes, is_last: bool) -> list[bytes]:
    """Gives the whole records at the start of the text. At the file's end, an unclosed one counts too."""
    masked = _QUOTED.sub(lambda cell: cell[0].translate(_NO_BREAKS), text)
    ends = [*accumulate(map(len, masked.splitlines(keepends=True)), initial=0)]
    records = [text[start:end] for start, end in pairwise(ends)]
    return records if is_last or masked.endswith((b"\n", b"\r")) else records[:-1]


def _as_utf8(file: Any, path: Path) -> Iterator[tuple[bytes, bool]]:
    """UTF-16 must be converted before it can be cut. Other bytes pass unchanged, for the service."""
    try:
        pieces, _ = webencodings.iter_decode(
            iter(partial(file.read, READ_BYTES), b""), "utf-8", "surrogateescape"
        )
        for text in pieces:
            yield text.encode(errors="surrogateescape"), False
    except (UnicodeError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise _damaged(path, "text", error) from None
    yield b"", True
