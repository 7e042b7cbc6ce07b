"""Reads Arrow IPC, as a file or as a stream. Feather version 2 is such a file."""

import struct
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from app.inputs.files.arrow_messages import Measure, is_file
from app.inputs.files.plain_columns import Unmeasurable, written_out, written_size
from app.inputs.files.table import Block, FileLimits, Hints, Table, file_fault, reading

BLOCK_BYTES = 4 << 20
COLUMN_BYTES = 4 << 10
_DAMAGE = (struct.error, RecursionError, LookupError, OverflowError, TypeError)
_reading = partial(reading, "Feather or Arrow IPC", *_DAMAGE)


class ArrowIpc(Table):
    def __init__(self, data: memoryview, limits: FileLimits, hints: Hints) -> None:
        self._data, self._limits = data, limits
        with _reading():
            Measure(limits).check(data)
            self.names = self._open().schema.names

    def _open(self, **options: Any) -> Any:
        open_reader = pa.ipc.open_file if is_file(self._data) else pa.ipc.open_stream
        settings = pa.ipc.IpcReadOptions(use_threads=False, **options)
        return open_reader(pa.BufferReader(self._data), options=settings)

    def read(self, wanted: Sequence[int], numeric: Collection[int]) -> tuple[int, Iterator[Block]]:
        included = sorted(wanted)
        with _reading():
            table = self._open(included_fields=included).read_all()
            # Arrow trusts a file's offsets and indexes until it is asked to check them.
            table.validate(full=True)
            self._limits.rows.check(rows := len(table))
            columns = {
                i: [chunk for chunk in column.chunks if len(chunk)]
                for i, column in zip(included, table.columns, strict=True)
            }
            size = self._measure(columns)
        # Each column of a block has a fixed cost, so a wide table takes larger blocks.
        step = max(1, max(BLOCK_BYTES, COLUMN_BYTES * len(wanted)) * rows // max(size, 64 * rows, 1))

        def parts() -> Iterator[Block]:
            with _reading():
                plain = {i: pa.chunked_array(map(written_out, chunks)) for i, chunks in columns.items()}
                for start in range(0, rows, step):
                    yield {i: pa.concat_arrays(c.slice(start, step).chunks) for i, c in plain.items()}

        return rows, parts()

    def _measure(self, columns: dict[int, list[Any]]) -> int:
        size = 0
        for i, chunks in columns.items():
            try:
                for chunk in chunks:
                    self._limits.expanded_bytes.check(size := size + written_size(chunk))
            except Unmeasurable:
                message = f"holds {str(chunks[0].type)[:100]}; save it as plain numbers, texts or lists"
                raise file_fault(message, column=self.names[i]) from None
        return size
