"""`coverset archive` writes a file, reads it back, and only then removes its requests from the database.

The removal and its record are one transaction. If the command stops before that, the next run starts
from the same request and stops where the leftover file stops, so it makes the same file and keeps that.
"""

import fcntl
import hashlib
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa

from app.audit import archive_files
from app.audit.search.service import Audit
from app.audit.verify.checks import Progress, count, name_of
from app.audit.verify.ledger import Ledger
from app.errors import Broken
from app.serving.indexes import facts, items
from app.serving.predictions.ids import format_prediction_id
from app.serving.predictions.reader import Reader
from app.serving.tables import archives, requests
from app.storage import records
from app.storage.backlog import INDEX_LOCK, Backlog
from app.storage.bulk import one_of
from app.storage.chain import seal_pending
from app.storage.engine import Database
from app.storage.formats import covered_values
from app.storage.record_keys import MAX_KEY, key_at

# These bound a file, and so keep the transaction that removes its records short.
FILE_REQUESTS = 50_000
FILE_PREDICTIONS = 200_000
FILE_BYTES = 128 << 20
PIECE_PREDICTIONS = 5000
PIECE_BYTES = 4 << 20


class Archiver:
    def __init__(self, database: Database, backlog: Backlog, reader: Reader, audit: Audit) -> None:
        self._database, self._backlog, self._reader, self._audit = database, backlog, reader, audit

    def archive(self, before: datetime, folder: Path, progress: Progress) -> list[tuple[Path, int]]:
        """Returns the files that it wrote, each with its number of predictions."""
        folder = folder.resolve()
        folder.mkdir(parents=True, exist_ok=True)
        old = requests.c.key < key_at(before)
        written = []
        with (folder / ".lock").open("a") as lock, closing(Ledger()) as ledger:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with self._database.read() as connection:
                total = count(connection, requests, old)
                ledger.read(connection, None, progress)
            while pieces := self._next_pieces(old, folder):
                written.append(self._move(pieces, folder, ledger))
                progress("Requests", sum(map(len, pieces)), total)
        return written

    def _next_pieces(self, old: Any, folder: Path) -> list[list[int]]:
        """Returns the keys of the next file's requests, in pieces that fit in memory."""
        query = sa.select(requests.c.key, requests.c["items"], sa.func.length(requests.c.outputs)).where(old)
        found = self._database.rows(query.order_by(requests.c.key).limit(FILE_REQUESTS))
        pieces: dict[int, list[int]] = {}
        predictions = size = 0
        last_key = min(archive_files.last_keys(folder, found[0].key) if found else [], default=MAX_KEY)
        for key, its_items, its_size in found:
            if predictions >= FILE_PREDICTIONS or size >= FILE_BYTES or (pieces and key > last_key):
                break
            pieces.setdefault(predictions // PIECE_PREDICTIONS + size // PIECE_BYTES, []).append(key)
            predictions, size = predictions + its_items, size + its_size
        return list(pieces.values())

    def _move(self, pieces: list[list[int]], folder: Path, ledger: Ledger) -> tuple[Path, int]:
        self._backlog.catch_up()  # Nothing is removed before it is sealed and indexed.
        keys = [key for piece in pieces for key in piece]
        state, sizes = hashlib.sha256(), list[int]()

        def contents() -> Iterator[tuple[Any, list[bytes | None]]]:
            for piece in pieces:
                rows = self._reader.rows(piece)
                expected = {e.key: e for e in ledger.expected(requests.name, range(piece[0], piece[-1] + 1))}
                sealed = {}
                for row in rows:
                    entry = expected.get(row.key)
                    record = msgspec.msgpack.encode(covered_values(entry.format, row)) if entry else b""
                    if entry is None or hashlib.sha256(record).digest() != entry.digest:
                        name = name_of(requests.name, row.key)
                        raise Broken(f"{name}, is not as it was sealed, and stays; run `coverset verify`")
                    state.update(entry.digest)
                    sealed[format_prediction_id(row.key, 0)] = record
                sizes.extend(row._mapping["items"] for row in rows)
                views = self._audit.records(self._reader.unpack(rows))[::-1]
                yield views, [sealed.get(view["id"]) for view in views]

        with archive_files.draft(folder, contents()) as draft:
            summary = archive_files.read_back(draft)
            if (summary.records_sha256, summary.predictions) != (state.hexdigest(), sum(sizes)):
                raise Broken(f"a file in {folder} did not read back as it was written; its predictions stay")
            path = archive_files.publish(draft, keys, summary)

        packed = np.array(keys, "<i8")
        with self._database.write(lock=INDEX_LOCK) as connection:
            records.append(
                connection,
                archives,
                created_by=None,
                first_key=keys[0],
                last_key=keys[-1],
                file=path.name,
                request_keys=packed.tobytes(),
                **summary._asdict(),
            )
            removed = connection.execute(requests.delete().where(one_of(connection, requests.c.key, keys)))
            if not removed.rowcount == len(sizes) == len(keys):
                raise Broken(f"another archive command took some of the predictions in {path} first")
            facts.remove(connection, packed)
            items.remove(connection, packed)
        seal_pending(self._database)
        return path, summary.predictions
