"""Reads Parquet, after measuring what the wanted columns expand to."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from app.errors import Limit
from app.inputs.files.parquet_size import expanded_size
from app.inputs.files.plain_columns import written_out
from app.inputs.files.table import Block, FileLimits, Hints, Table, file_fault, reading

BLOCK_BYTES = 4 << 20
OPEN_COLUMNS = 32
FOOTER = Limit(64 << 20, "bytes in the footer of its Parquet file, which grows with the row groups")

Leaves = list[tuple[str, list[int]]]
"""Columns by name, each with the numbers of the flat columns that Parquet stores it as."""


class Parquet(Table):
    def __init__(self, data: memoryview, limits: FileLimits, hints: Hints) -> None:
        self._data, self._limits = data, limits
        if (footer := int.from_bytes(data[-8:-4], "little")) < len(data):
            FOOTER.check(footer)
        with reading("Parquet"):
            # Room for a list in the footer is taken as soon as its length is read.
            self._file = self._open(thrift_container_size_limit=max(2 * limits.columns.value, 100_000))
            self._metadata = self._file.metadata
            limits.columns.check(self._metadata.num_columns)
            self.names = self._file.schema_arrow.names

    def _open(self, **options: Any) -> Any:
        return pyarrow.parquet.ParquetFile(
            pa.BufferReader(self._data), page_checksum_verification=True, pre_buffer=False, **options
        )

    def _check_chunks(self, leaves: list[int]) -> None:
        """PyArrow aborts the process when `row_group.column` meets damaged metadata.

        Planning a read meets the same damage and raises. The source is closed, so nothing is expanded.
        """
        source = pa.BufferReader(self._data)
        reader = pyarrow.parquet.ParquetFile(source, metadata=self._metadata, pre_buffer=True).reader
        source.close()
        try:
            next(reader.iter_batches(1, range(reader.num_row_groups), leaves, use_threads=False), None)
        except (pa.ArrowInvalid, OSError) as error:
            if "closed BufferReader" not in str(error):
                raise

    def read(self, wanted: Sequence[int], numeric: Collection[int]) -> tuple[int, Iterator[Block]]:
        metadata, reader = self._metadata, self._file.reader
        with reading("Parquet", LookupError, RecursionError, TypeError):
            rows = sum(metadata.row_group(i).num_rows for i in range(metadata.num_row_groups))
            self._limits.rows.check(rows)
            by_name = defaultdict(list)
            for leaf, path in enumerate(reader.column_paths):
                by_name[path[0]].append(leaf)
            columns = [(self.names[i], by_name[self.names[i]]) for i in wanted]
            leaves = [leaf for _, its_leaves in columns for leaf in its_leaves]
            self._check_chunks(leaves)
            reopen = partial(self._open, metadata=metadata)
            size = expanded_size(self._data, metadata, leaves, reopen, self._limits.expanded_bytes)
        step = max(1, BLOCK_BYTES * rows // max(size, 64 * rows, 1))

        def parts() -> Iterator[Block]:
            count = 0
            with reading("Parquet"):
                for group in range(metadata.num_row_groups):
                    for found in _read_group(reader, group, columns, step):
                        if (count := count + len(found[0])) > rows:
                            break
                        yield dict(zip(wanted, found, strict=True))
            if count != rows:
                raise file_fault(f"is damaged: it states {rows:,} rows, but holds another number")

        return rows, parts()


def _read_group(reader: Any, group: int, columns: Leaves, step: int) -> Iterator[list[Any]]:
    def read(some: Leaves, rows: int) -> Iterator[list[Any]]:
        leaves = [leaf for _, its_leaves in some for leaf in its_leaves]
        for part in reader.iter_batches(rows, [group], leaves, use_threads=len(some) > 1):
            part.validate(full=True)
            yield [written_out(part.column(name)) for name, _ in some]

    if len(columns) <= OPEN_COLUMNS:
        yield from read(columns, step)
        return
    # Each open column holds pages that can outweigh its values, so a wide table is read in whole strips.
    rows = reader.metadata.row_group(group).num_rows
    strips = (columns[start : start + OPEN_COLUMNS] for start in range(0, len(columns), OPEN_COLUMNS))
    found = [column for strip in strips for column in next(read(strip, rows + 1), [])]
    if len(found) == len(columns):
        for start in range(0, len(found[0]), 4 * step):
            yield [column.slice(start, 4 * step) for column in found]
