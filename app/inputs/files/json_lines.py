"""JSON Lines. Values stay as their text, like the cells of a CSV, until Arrow parses a column of them."""

import io
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec
import pyarrow as pa

from app.errors import Refusal
from app.inputs import documents
from app.inputs.files.table import Block, Bounds, Hints, Table, file_fault
from app.inputs.files.text import as_utf8

BLOCK_BYTES = 1 << 20
_TEXT = msgspec.json.Decoder(str)


class JsonLines(Table):
    def __init__(self, data: memoryview, bounds: Bounds, hints: Hints) -> None:
        self._data = as_utf8(data, bounds.expanded_bytes)
        # A key may first appear on any line.
        names: dict[str, Any] = {}
        self._rows = 0
        for row in self._objects():
            names |= row
            self._rows += 1
            bounds.rows.check(self._rows)
            bounds.check_columns(len(names))
        self.names = list(names)

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        return ((number, line) for number, line in enumerate(io.BytesIO(self._data), 1) if not line.isspace())

    def _objects(self) -> Iterator[dict[str, msgspec.Raw]]:
        for number, line in self._lines():
            try:
                yield documents.members(line)
            except Refusal as refusal:
                raise file_fault(f"must be one JSON object on one line. {refusal.detail}", number) from None

    def line(self, row: int) -> int | None:
        return next(islice(self._lines(), row, None))[0]

    def read(self, wanted: Sequence[int], numeric: Collection[int]) -> tuple[int, Iterator[Block]]:
        def parts() -> Iterator[Block]:
            objects = self._objects()
            while rows := list(islice(objects, max(1, BLOCK_BYTES * self._rows // len(self._data)))):
                yield {
                    i: pa.array([_cell(row.get(self.names[i])) for row in rows], pa.string()) for i in wanted
                }

        return self._rows, parts() if self._rows else iter(())


def _cell(raw: msgspec.Raw | None) -> bytes | str | None:
    text = b"null" if raw is None else bytes(raw)
    if text.startswith(b'"'):
        return documents.decode(_TEXT, text)
    return None if text == b"null" else text
