"""`coverset archive` writes a file, reads it back, and only then removes its requests from the database.

The removal and its record are one transaction. If the command stops before that, the next run starts
from the same request and stops where the leftover file stops, so it makes the same file and keeps that.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from app.access.callers import Caller, append, visible
from app.audit import archive_files
from app.audit.archive_files import Packed
from app.audit.removal import SIZE, remove_requests
from app.audit.search.service import Audit
from app.audit.verify.checks import Progress, count, name_of
from app.audit.verify.ledger import Ledger
from app.errors import Broken
from app.feedback.alarms.watches import Watches
from app.serving.ids import format_prediction_id
from app.serving.predictions.reader import Reader
from app.serving.tables import archives, requests
from app.storage.backlog import INDEX_LOCK, Backlog
from app.storage.bulk import one_of
from app.storage.chain import seal_pending
from app.storage.engine import Database
from app.storage.formats import covered_values
from app.storage.packing import pack_keys
from app.storage.record_keys import MAX_KEY, key_at
from app.storage.redaction import count_redactions
from app.storage.room import Room
from app.storage.wiping import wipe

# These bound a file, and so keep the transaction that removes its records short.
FILE_REQUESTS = 50_000
FILE_PREDICTIONS = 200_000
FILE_BYTES = 128 << 20
# On a full disk a file is smaller still, since SQLite logs all that a removal frees.
SHARE_OF_ROOM = 1 / 6
PIECE_PREDICTIONS = 5000
PIECE_BYTES = 4 << 20


class Archiver:
    def __init__(
        self, database: Database, backlog: Backlog, reader: Reader, audit: Audit, watches: Watches
    ) -> None:
        self._database, self._backlog, self._reader, self._audit = database, backlog, reader, audit
        self._watches, self.room = watches, Room(database)

    def archive(
        self, callers: Sequence[Caller], before: datetime, folder: Path, progress: Progress
    ) -> list[tuple[Path, int]]:
        """Archives each caller's project. Returns the new files, with their numbers of predictions."""
        folder = folder.resolve()
        folder.mkdir(parents=True, exist_ok=True)
        written, room = [], self.room
        with archive_files.locked(folder), closing(Ledger(folder)) as ledger:
            old = requests.c.key < key_at(before)
            with self._database.read() as connection:
                total = sum(count(connection, requests, old, visible(each, requests)) for each in callers)
                ledger.read(connection, None, progress)
            for caller in callers:
                move = partial(self._move_some, caller, old, folder, ledger)
                while moved := room.using(move):
                    written.append(moved[:2])
                    room.reclaim()
                    progress("Requests", moved[2], total)
        room.using(lambda: seal_pending(self._database))
        wipe(self._database)
        return written

    def _move_some(
        self, caller: Caller, old: Any, folder: Path, ledger: Ledger
    ) -> tuple[Path, int, int] | None:
        """Returns the next file, with its numbers of predictions and requests; or None if nothing is left."""
        most_bytes = min(FILE_BYTES, self.room.free_bytes * SHARE_OF_ROOM)
        while pieces := self._next_pieces(old & visible(caller, requests), folder, most_bytes):
            self._backlog.catch_up()  # Nothing is removed before it is sealed and indexed.
            keys = [key for piece in pieces for key in piece]
            with self._database.read() as connection:
                state = len(keys), _state(connection, keys)[1]
            path, summary, is_new = self._write(pieces, folder, ledger)
            with self._database.write(lock=INDEX_LOCK) as connection:
                if _state(connection, keys) == state:
                    ends: dict[str, Any] = {
                        "first_key": keys[0],
                        "last_key": keys[-1],
                        "request_keys": pack_keys(keys),
                    }
                    append(
                        connection,
                        caller,
                        archives,
                        file=path.name,
                        replaces=None,
                        **ends,
                        **summary._asdict(),
                    )
                    remove_requests(connection, self._watches, caller, keys)
                    return path, summary.predictions, len(keys)
            if is_new:
                archive_files.remove(path)  # Some of it was erased or removed in the meantime.
        return None

    def _next_pieces(self, due: Any, folder: Path, most_bytes: float) -> list[list[int]]:
        """Returns the keys of the next file's requests, in pieces that fit in memory."""
        query = sa.select(requests.c.key, requests.c["items"], SIZE).where(due).order_by(requests.c.key)
        pieces: dict[int, list[int]] = {}
        predictions = size = 0
        with self._database.read() as connection, connection.execute(query.limit(FILE_REQUESTS)) as found:
            for key, its_items, its_size in found:
                if not pieces:
                    last_key = min(archive_files.last_keys(folder, key), default=MAX_KEY)
                elif predictions >= FILE_PREDICTIONS or size >= most_bytes or key > last_key:
                    break
                pieces.setdefault(predictions // PIECE_PREDICTIONS + size // PIECE_BYTES, []).append(key)
                predictions, size = predictions + its_items, size + its_size
        return list(pieces.values())

    def _write(
        self, pieces: list[list[int]], folder: Path, ledger: Ledger
    ) -> tuple[Path, archive_files.Summary, bool]:
        """Returns the file, its summary, and whether the folder did not have it yet."""
        state, sizes = hashlib.sha256(), list[int]()

        def contents() -> Iterator[Any]:
            for piece in pieces:
                with self._database.read() as connection:
                    rows, sealed = self._reader.rows(piece), {}
                    known = ledger.expected(connection, requests.name, range(piece[0], piece[-1] + 1))
                    expected = {entry.key: entry for entry in known}
                for row in rows:
                    entry = expected.get(row.key)
                    packed = entry and Packed.of(*covered_values(entry.format, row._asdict()))
                    if not (entry and packed and packed.digest == entry.digest):
                        name = name_of(requests.name, row.key)
                        raise Broken(f"{name}, is not as it was sealed, and stays; run `coverset verify`")
                    state.update(entry.digest)
                    sealed[format_prediction_id(row.key, 0)] = packed
                sizes.extend(row._mapping["items"] for row in rows)
                yield archive_files.piece(self._audit.with_feedback(self._reader.unpack(rows)), sealed)

        with archive_files.draft(folder, contents()) as draft:
            summary = archive_files.read_back(draft)
            if (summary.records_sha256, summary.predictions) != (state.hexdigest(), sum(sizes)):
                raise Broken(f"a file in {folder} did not read back as it was written; its predictions stay")
            return (
                archive_files.publish(draft, [pieces[0][0], pieces[-1][-1]], summary),
                summary,
                not draft.exists(),
            )


def _state(connection: sa.Connection, keys: list[int]) -> tuple[int, int]:
    """Counts the requests that are still there, and their redactions."""
    held = count(connection, requests, one_of(connection, requests.c.key, keys))
    return held, count_redactions(connection, requests, keys)
