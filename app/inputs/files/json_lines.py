"""Reads JSON Lines. Values stay text, like the cells of a CSV, until Arrow parses a column of them."""

import io
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import msgspec
import pyarrow as pa

from app.errors import Refusal
from app.inputs import documents, sizes
from app.inputs.files import text
from app.inputs.files.table import Block, FileLimits, Hints, Table, file_fault

BLOCK_CELLS = 1 << 19
_TEXT = msgspec.json.Decoder(str)
_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])


class JsonLines(Table):
    _row_form = "one JSON object on one line"

    def __init__(self, data: memoryview, limits: FileLimits, hints: Hints) -> None:
        self._data = text.as_utf8(data, limits.expanded_bytes)
        self._span = text.trimmed(self._data, 0, b" \t\r\n")
        self._with_strings: set[int] = set()
        self._as_json: set[int] = set()
        self._find_rows(limits)
        # A key may first appear on any line.
        names: dict[str, Any] = {}
        self._rows = 0
        for _, row in self._objects():
            names |= dict.fromkeys(row)
            self._rows += 1
            limits.columns.check(len(names))
        self.names = list(names)

    def _find_rows(self, limits: FileLimits) -> None:
        """Refuses too many rows before any is decoded."""
        text.check_lines(self._data, self._span, limits.rows)

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        """Yields the line on which each row starts, and the row's text."""
        stream, number = io.BytesIO(self._data), 0
        while stream.tell() < self._span.stop:
            line, number = stream.readline(sizes.MAX_ROW_BYTES + 1), number + 1
            if len(line) > sizes.MAX_ROW_BYTES:
                sizes.check_row(len(line), f"line {number}")
            if not line.isspace():
                yield number, line

    def _objects(self) -> Iterator[tuple[int, dict[str, msgspec.Raw]]]:
        """Yields each row's length in bytes, and its undecoded members."""
        for number, line in self._lines():
            try:
                yield len(line), documents.decode(_MEMBERS, line)
            except Refusal as refusal:
                raise file_fault(f"must be {self._row_form}. {refusal.detail}", number) from None

    def is_untyped(self, column: int) -> bool:
        return column not in self._with_strings

    def keep_as_json(self, column: int) -> bool:
        self._as_json.add(column)
        return True

    def _column(self, rows: list[dict[str, msgspec.Raw]], column: int) -> Any:
        name = self.names[column]
        values = [bytes(row.get(name, b"null")) for row in rows]
        # A string inside a list counts too, since it may be a label.
        if b'"' in b"".join(values):
            self._with_strings.add(column)
        return pa.array(values if column in self._as_json else list(map(_cell, values)), pa.string())

    def row_lines(self) -> Iterator[int]:
        return (number for number, _ in self._lines())

    def read(self, wanted: Sequence[int], numeric: Collection[int]) -> tuple[int, Iterator[Block]]:
        def parts() -> Iterator[Block]:
            rows, size = [], 0
            for length, row in self._objects():
                rows.append(row)
                size += length
                # A row has a cell in every column, also in those that it does not name.
                if size >= sizes.STEP_BYTES or len(rows) * len(wanted) >= BLOCK_CELLS:
                    yield {i: self._column(rows, i) for i in wanted}
                    rows, size = [], 0
            if rows:
                yield {i: self._column(rows, i) for i in wanted}

        return self._rows, parts()


def _cell(value: bytes) -> bytes | str | None:
    if value.startswith(b'"'):
        return documents.decode(_TEXT, value)
    return None if value == b"null" else value
