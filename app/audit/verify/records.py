"""The checks that compare each table of records, and each archive, with what the chain has sealed."""

import hashlib
import heapq
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import sqlalchemy as sa

from app.audit import archive_files
from app.audit.verify.checks import Progress, checking, count, name_of, pages
from app.audit.verify.ledger import Ledger, Sealed
from app.errors import Broken
from app.serving.tables import archives, requests
from app.storage.formats import covered_values
from app.storage.records import digest

_END = Sealed(2**64, b"", "")


def check_unknown_columns(connection: sa.Connection, table: sa.Table) -> None:
    """No digest covers a column that this version does not know, so such a column must be empty."""
    for column in sa.inspect(connection).get_columns(table.name):
        if (name := column["name"]) not in table.c and count(connection, table, sa.column(name).is_not(None)):
            raise Broken(f"{table.name} has values in the column {name}, unknown to this version")


def check_table(connection: sa.Connection, table: sa.Table, ledger: Ledger, progress: Progress) -> int:
    """Returns the number of records."""
    expected, total = ledger.expected(table.name), count(connection, table)
    if table is requests:
        expected = _without(expected, _archived_keys(connection))
    for page in pages(connection, table):
        for row in page:
            key, sealed, format_name = next(expected, _END)
            if key < row[0]:
                raise Broken(f"{name_of(table.name, key)}, was deleted")
            if key > row[0]:
                raise Broken(f"{name_of(table.name, row[0])}, was inserted or moved: no seal holds it")
            if digest(covered_values(format_name, row)) != sealed:
                raise Broken(f"{name_of(table.name, key)}, was changed")
        progress(table.name.replace("_", " ").capitalize(), len(page), total)
    if (left := next(expected, None)) is not None:
        raise Broken(f"{name_of(table.name, left.key)}, was deleted")
    return total


def _keys(archive: sa.Row[Any]) -> list[int]:
    keys: list[int] = np.frombuffer(archive.request_keys, "<i8").tolist()
    return keys


def _archived_keys(connection: sa.Connection) -> Iterator[int]:
    """Yields the archived keys in order. Archives rarely overlap, so few are in memory at once."""

    def keys_of(key: int, first_key: int) -> Iterator[int]:
        yield first_key
        yield from _keys(connection.execute(sa.select(archives).where(archives.c.key == key)).one())[1:]

    listed = connection.execute(sa.select(archives.c.key, archives.c.first_key)).all()
    return heapq.merge(*(keys_of(*row) for row in listed))


def _without(expected: Iterator[Sealed], gone: Iterator[int]) -> Iterator[Sealed]:
    skip = -1
    for entry in expected:
        while skip < entry.key:
            skip = next(gone, _END.key)
        if skip != entry.key:
            yield entry


def check_archives(connection: sa.Connection, ledger: Ledger, folder: Path | None, progress: Progress) -> int:
    """Returns the number of archived predictions."""
    predictions, total = 0, count(connection, archives)
    for page in pages(connection, archives):
        for archive in page:
            keys, state = set(_keys(archive)), hashlib.sha256()
            for key, sealed, _ in ledger.expected(
                requests.name, range(archive.first_key, archive.last_key + 1)
            ):
                if key in keys:
                    state.update(sealed)
            # Without this check, archiving could hide that a record was changed beforehand.
            if state.hexdigest() != archive.records_sha256:
                raise Broken(f"the records archived to {archive.file} were not those that had been sealed")
            if folder:
                _check_file(folder / archive.file, archive)
            predictions += archive.predictions
            progress("Archive files", 1, total)
    return predictions


def _check_file(path: Path, archive: sa.Row[Any]) -> None:
    if not path.is_file():
        raise Broken(f"the archive file {path} is missing")
    with checking(f"the archive file {path}"):
        recorded = archive.file_sha256, archive.records_sha256, archive.predictions
        if archive_files.read_back(path) != recorded:
            raise Broken(f"the archive file {path} was changed")
