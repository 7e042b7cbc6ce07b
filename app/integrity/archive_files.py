"""An archive file: an export's columns, and on each request's first prediction its sealed record."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from app.audit import tabular
from app.audit.schemas import PredictionRecord

RECORD = pa.field("record", pa.large_binary())


def write(path: Path, pieces: Iterable[tuple[Sequence[PredictionRecord], Sequence[bytes | None]]]) -> None:
    """The file appears whole or not at all, and is on the disk when this returns."""
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        with tabular.parquet_writer(file, tabular.SCHEMA.append(RECORD)) as writer:
            for records, sealed in pieces:
                writer.write_table(
                    tabular.table(records).append_column(RECORD, pa.array(sealed, RECORD.type))
                )
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
    for folder in (path.parent, path.parent.parent):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def read_back(path: Path) -> tuple[str, str, int]:
    """The hash of the file, the hash of its records' digests, and its number of predictions."""
    with path.open("rb") as file:
        file_sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    state, rows = hashlib.sha256(), 0
    with pyarrow.parquet.ParquetFile(path, page_checksum_verification=True) as parquet:
        for group in range(parquet.num_row_groups):
            records = parquet.read_row_group(group)[RECORD.name]
            rows += len(records)
            for record in records.drop_null().to_pylist():
                state.update(hashlib.sha256(record).digest())
    return file_sha256, state.hexdigest(), rows
