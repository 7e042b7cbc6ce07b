"""Writing, naming and reading back the Parquet files that hold archived predictions.

A file has an export's columns, and on each request's first prediction the packed record that was sealed.
It may be the only copy of its predictions, and other databases, such as a restored backup, may archive
into the same folder. So a file's name holds a part of its hash, and no file is ever replaced or removed.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet

from app.audit.search import tabular
from app.audit.search.schemas import PredictionRecord
from app.errors import Broken
from app.storage.record_keys import time_of

RECORD = pa.field("record", pa.large_binary())
_HEX = "[0-9a-f]"


class Summary(NamedTuple):
    file_sha256: str
    records_sha256: str
    """This is the hash of the joined digests of the file's records."""
    predictions: int


@contextmanager
def draft(
    folder: Path, pieces: Iterable[tuple[Sequence[PredictionRecord], Sequence[bytes | None]]]
) -> Iterator[Path]:
    """Writes a hidden file through to the disk, and removes it after the block unless it was published."""
    path = folder / ".predictions.partial"
    path.unlink(missing_ok=True)  # A killed run may have left one, before it removed any record.
    try:
        with path.open("xb") as file:
            with tabular.parquet_writer(file, tabular.SCHEMA.append(RECORD)) as writer:
                for records, sealed in pieces:
                    writer.write_table(
                        tabular.table(records).append_column(RECORD, pa.array(sealed, RECORD.type))
                    )
            file.flush()
            os.fsync(file.fileno())
        yield path
    finally:
        path.unlink(missing_ok=True)


def publish(draft: Path, keys: Sequence[int], summary: Summary) -> Path:
    """Gives a draft of these requests its lasting name. The caller holds the folder's lock."""
    path = draft.with_name(f"{_stem(keys[0])}-{keys[-1]:016x}-{summary.file_sha256[:8]}.parquet")
    if not os.path.lexists(path):
        draft.rename(path)
    elif _sha256(path) != summary.file_sha256:
        raise Broken(f"{path} already holds something else. Nothing was removed; archive to another folder")
    for written in (path, path.parent, path.parent.parent):
        descriptor = os.open(written, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    return path


def last_keys(folder: Path, first_key: int) -> list[int]:
    """Returns the last request key of each file in the folder that begins with this request."""
    names = folder.glob(f"{_stem(first_key)}-{_HEX * 16}-{_HEX * 8}.parquet")
    return [int(path.name.split("-")[-2], 16) for path in names]


def read_back(path: Path) -> Summary:
    state, rows = hashlib.sha256(), 0
    with pyarrow.parquet.ParquetFile(path, page_checksum_verification=True) as parquet:
        for group in range(parquet.num_row_groups):
            records = parquet.read_row_group(group)[RECORD.name]
            rows += len(records)
            for record in records.drop_null().to_pylist():
                state.update(hashlib.sha256(record).digest())
    return Summary(_sha256(path), state.hexdigest(), rows)


def _stem(first_key: int) -> str:
    return f"predictions-{time_of(first_key)[:10]}-{first_key:016x}"


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
