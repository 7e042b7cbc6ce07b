"""Writing, naming and reading back the Parquet files that hold archived predictions.

A file has an export's columns, and on each request's first prediction the packed record that was sealed.
It may be the only copy of its predictions, and other databases, such as a restored backup, may archive
into the same folder. So a file's name holds a part of its hash, and no file is ever replaced.
Only an erasure removes one, after it has sealed another in its place.
"""

import fcntl
import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.parquet

from app.audit.search import tabular
from app.audit.search.records import Records, oldest_first
from app.errors import Broken
from app.storage.record_keys import time_of
from app.storage.records import joined

SEALED = ("record", "personal")
"""These columns hold the packed public and personal values of a request's record."""
SCHEMA = pa.schema([*tabular.SCHEMA, *(pa.field(name, pa.large_binary()) for name in SEALED)])
_HEX = "[0-9a-f]"


class Summary(NamedTuple):
    file_sha256: str
    records_sha256: str
    """This is the hash of the joined digests of the file's records."""
    predictions: int


class Packed(NamedTuple):
    """A request's record as a file holds it."""

    public: bytes
    personal: bytes | None

    @classmethod
    def of(cls, public: Sequence[Any], personal: Sequence[Any]) -> "Packed":
        is_empty = all(value is None for value in personal)
        return cls(msgspec.msgpack.encode(public), None if is_empty else msgspec.msgpack.encode(personal))

    @property
    def digest(self) -> bytes:
        public = hashlib.sha256(self.public).digest()
        return joined(public, hashlib.sha256(self.personal).digest()) if self.personal else public


def piece(page: Sequence[Records], sealed: Mapping[str, Packed]) -> Any:
    """Makes some of a file's rows. `sealed` has each request's record under its first prediction's id."""
    columns = tabular.columns(page)
    found = [*map(sealed.get, columns["id"])]
    packed = {name: [each and each[part] for each in found] for part, name in enumerate(SEALED)}
    return pa.table(columns | packed, schema=SCHEMA).take(oldest_first(page))


def pieces(path: Path, columns: Sequence[str] = SCHEMA.names) -> Iterator[Any]:
    """Reads a file as it was written. A column that an older version did not write is null."""
    with pyarrow.parquet.ParquetFile(path, page_checksum_verification=True) as parquet:
        held = [name for name in columns if name in parquet.schema_arrow.names]
        for group in range(parquet.num_row_groups):
            found = parquet.read_row_group(group, held)
            yield pa.table(
                {n: found[n] if n in held else pa.nulls(len(found), SCHEMA.field(n).type) for n in columns}
            )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    with (folder / ".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def draft(folder: Path, tables: Iterable[Any]) -> Iterator[Path]:
    """Writes a hidden file through to the disk, and removes it after the block unless it was published."""
    path = folder / ".predictions.partial"
    path.unlink(missing_ok=True)  # A killed run may have left one, before it removed any record.
    try:
        with path.open("xb") as file:
            with tabular.parquet_writer(file, SCHEMA) as writer:
                for table in tables:
                    writer.write_table(table)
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
    _flush(path, path.parent, path.parent.parent)
    return path


def remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    _flush(path.parent)


def _flush(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def last_keys(folder: Path, first_key: int) -> list[int]:
    """Returns the last request key of each file in the folder that begins with this request."""
    names = folder.glob(f"{_stem(first_key)}-{_HEX * 16}-{_HEX * 8}.parquet")
    return [int(path.name.split("-")[-2], 16) for path in names]


def read_back(path: Path) -> Summary:
    state, rows = hashlib.sha256(), 0
    for table in pieces(path):
        rows += len(table)
        for public, personal in zip(*(table[name].to_pylist() for name in SEALED), strict=True):
            if public is not None:
                state.update(Packed(public, personal).digest)
    return Summary(_sha256(path), state.hexdigest(), rows)


def _stem(first_key: int) -> str:
    return f"predictions-{time_of(first_key)[:10]}-{first_key:016x}"


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
