"""The checks of archives and expiries, which are the two reasons for which a record may be missing."""

import hashlib
import heapq
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from app.access.tables import projects
from app.audit import archive_files
from app.audit.verify.checks import Progress, checking, count, name_of, pages
from app.audit.verify.ledger import Ledger
from app.errors import Broken
from app.feedback.tables import outcomes, reviews
from app.serving.tables import archives, expiries, is_current_archive, requests
from app.storage.packing import unpack_keys
from app.storage.record_keys import KEYS_A_DAY

_LISTS = {
    requests: (archives.c.request_keys, expiries.c.request_keys),
    outcomes: (expiries.c.outcome_keys,),
    reviews: (expiries.c.review_keys,),
}


def removed_keys(connection: sa.Connection, table: sa.Table) -> Iterator[int]:
    """Yields in order the keys of a table's records that an archive or an expiry accounts for."""
    return heapq.merge(*(_listed(connection, column) for column in _LISTS.get(table, ())))


def _listed(connection: sa.Connection, column: Any) -> Iterator[int]:
    """A list is read only when its first key is due, so that few are in memory at once."""
    heads = sa.select(sa.func.substr(column, 1, 8), column.table.c.key).where(sa.func.length(column) > 0)
    waiting: list[int] = []
    for first, key in sorted((unpack_keys(head)[0], key) for head, key in connection.execute(heads)):
        while waiting and waiting[0] < first:
            yield heapq.heappop(waiting)
        for listed in unpack_keys(
            connection.scalars(sa.select(column).where(column.table.c.key == key)).one()
        ):
            heapq.heappush(waiting, listed)
    yield from sorted(waiting)


def check_expiries(connection: sa.Connection) -> int:
    """Checks that all that expired had passed its `keep_days`. Returns the number of those predictions."""
    settings, predictions = {row.key: row for row in connection.execute(sa.select(projects))}, 0
    for page in pages(connection, expiries):
        for expiry in page:
            setting, newest = (
                settings.get(expiry.setting),
                max([expiry.last_key, *unpack_keys(expiry.request_keys)]),
            )
            if not (
                setting
                and setting.keep_days
                and setting.project == expiry.project
                and newest + setting.keep_days * KEYS_A_DAY < expiry.key
            ):
                raise Broken(
                    f"{name_of(expiries.name, expiry.key)}, removed what keep_days did not let expire"
                )
            predictions += expiry.predictions
    return predictions


def check_archives(connection: sa.Connection, ledger: Ledger, folder: Path | None, progress: Progress) -> int:
    """Returns the number of archived predictions."""
    predictions, total = 0, count(connection, archives)
    current = set(connection.scalars(sa.select(archives.c.key).where(is_current_archive)))
    for page in pages(connection, archives):
        for archive in page:
            if archive.replaces is not None:
                _check_replacement(connection, archive)
            if archive.key in current:
                _check_archive(connection, ledger, archive, folder)
                predictions += archive.predictions
            progress("Archive files", 1, total)
    return predictions


def _check_replacement(connection: sa.Connection, archive: sa.Row[Any]) -> None:
    same = (archives.c[name] == archive._mapping[name] for name in ("project", "predictions", "request_keys"))
    if archive.replaces >= archive.key or not count(
        connection, archives, archives.c.key == archive.replaces, *same
    ):
        raise Broken(
            f"the archive file {archive.file} does not hold the requests of the one that it replaces"
        )


def _check_archive(
    connection: sa.Connection, ledger: Ledger, archive: sa.Row[Any], folder: Path | None
) -> None:
    keys, state = set(unpack_keys(archive.request_keys)), hashlib.sha256()
    for entry in ledger.expected(connection, requests.name, range(archive.first_key, archive.last_key + 1)):
        if entry.key in keys:
            state.update(entry.digest)
    # Without this check, archiving could hide that a record was changed beforehand.
    if state.hexdigest() != archive.records_sha256:
        raise Broken(f"the records archived to {archive.file} were not those that had been sealed")
    if folder:
        check_file(folder / archive.file, archive)


def check_file(path: Path, archive: sa.Row[Any]) -> None:
    if not path.is_file():
        raise Broken(f"the archive file {path} is missing")
    with checking(f"the archive file {path}"):
        recorded = archive.file_sha256, archive.records_sha256, archive.predictions
        if archive_files.read_back(path) != recorded:
            raise Broken(f"the archive file {path} was changed")
