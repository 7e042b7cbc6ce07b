"""Parquet."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from app.inputs.files.table import Block, Bounds, Hints, Table, file_fault, reading

BLOCK_CELLS = 1 << 19
OPEN_COLUMNS = 32


class Parquet(Table):
    def __init__(self, data: memoryview, bounds: Bounds, hints: Hints) -> None:
        self._data, self._bounds = data, bounds
        with reading("Parquet"):
            file = self._open()
            self._metadata, self.names = file.metadata, file.schema_arrow.names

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
        names = [self.names[i] for i in wanted]
        with reading("Parquet", KeyError):
            groups = [self._metadata.row_group(i) for i in range(self._metadata.num_row_groups)]
            rows = sum(group.num_rows for group in groups)
            self._bounds.rows.check(rows)
            tops = set(names)
            leaves = [i for i, path in enumerate(self._open().reader.column_paths) if path[0] in tops]
            self._check_chunks(leaves)
            chunks = [group.column(i) for group in groups for i in leaves]
            # Runs and dictionaries shrink a column before it is compressed, so count its values too.
            self._bounds.expanded_bytes.check(sum(map(_expanded_size, chunks)))
            # One long text can fill a million rows; as a dictionary it is still held once.
            texts = {
                c.path_in_schema for c in chunks if c.physical_type == "BYTE_ARRAY" and c.has_dictionary_page
            }
            texts -= {c.path_in_schema for c in chunks if any("DELTA" in name for name in c.encodings)}
            file = self._open(read_dictionary=sorted(texts))
        step = max(1, BLOCK_CELLS * rows // max(sum(chunk.num_values for chunk in chunks), 8 * rows, 1))

        def parts() -> Iterator[Block]:
            count = 0
            with reading("Parquet"):
                for group in range(len(groups)):
                    for columns in _read_group(file, group, names, step):
                        if (count := count + len(columns[0])) > rows:
                            break
                        yield dict(zip(wanted, columns, strict=True))
            if count != rows:
                raise file_fault(f"is damaged: it states {rows:,} rows, but holds another number")

        return rows, parts()


def _read_group(file: Any, group: int, names: list[str], step: int) -> Iterator[list[Any]]:
    def read(some: list[str], rows: int) -> Iterator[list[Any]]:
        for part in file.iter_batches(rows, [group], some, use_threads=len(some) > 1):
            part.validate(full=True)
            yield [part.column(name) for name in some]

    if len(names) <= OPEN_COLUMNS:
        yield from read(names, step)
        return
    # Each open column holds pages that can outweigh its values, so a wide table is read in whole strips.
    rows = file.metadata.row_group(group).num_rows
    strips = (names[start : start + OPEN_COLUMNS] for start in range(0, len(names), OPEN_COLUMNS))
    columns = [column for strip in strips for column in next(read(strip, rows + 1), [])]
    if len(columns) == len(names):
        for start in range(0, len(columns[0]), 4 * step):
            yield [column.slice(start, 4 * step) for column in columns]


def _expanded_size(chunk: Any) -> int:
    width = 8 if chunk.physical_type in ("DOUBLE", "INT64") else 4
    return int(max(chunk.total_uncompressed_size, chunk.num_values * width))
