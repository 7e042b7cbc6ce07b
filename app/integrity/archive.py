"""`coverset archive`: one file at a time is written, read back, and only then removed from the database.

The removal and its record are one transaction. If the command stops before that, the next run starts
from the same request, and so replaces the file that was left.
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

from app.audit.service import Audit
from app.db import records
from app.db.backlog import Backlog
from app.db.bulk import one_of
from app.db.engine import Database
from app.db.keys import key_at, time_of
from app.integrity import archive_files
from app.integrity.checks import Broken, Progress, count, name_of
from app.integrity.ledger import Ledger
from app.lookups import facts, items
from app.predictions.ids import format_prediction_id
from app.predictions.reader import Reader
from app.predictions.tables import archives, requests

# Bounds on a file, which keep the transaction that removes its records short.
FILE_REQUESTS = 50_000
FILE_PREDICTIONS = 200_000
FILE_BYTES = 128 << 20
PIECE_PREDICTIONS = 5000
PIECE_BYTES = 4 << 20


class Archiver:
    def __init__(self, database: Database, backlog: Backlog, reader: Reader, audit: Audit) -> None:
        self._database, self._backlog, self._reader, self._audit = database, backlog, reader, audit

    def archive(self, before: datetime, folder: Path, progress: Progress) -> list[tuple[Path, int]]:
        """The files, each with its number of predictions."""
        folder = folder.resolve()
        folder.mkdir(parents=True, exist_ok=True)
        # A date still to come must not chase the predictions that arrive meanwhile.
        old = requests.c.key < min(key_at(before), key_at(datetime.now(before.tzinfo)))
        written = []
        with (folder / ".lock").open("w") as lock, closing(Ledger()) as ledger:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with self._database.read() as connection:
                total = count(connection, requests, old)
                ledger.read(connection, None, progress)
            while pieces := self._next_pieces(old):
                written.append(self._move(pieces, folder, ledger))
                progress("Requests", sum(map(len, pieces)), total)
        return written

    def _next_pieces(self, old: Any) -> list[list[int]]:
        """The keys of the next file's requests, in pieces that fit in memory."""
        query = sa.select(requests.c.key, requests.c["items"], sa.func.length(requests.c.outputs)).where(old)
        with self._database.read() as connection:
            found = connection.execute(query.order_by(requests.c.key).limit(FILE_REQUESTS)).all()
        pieces: dict[int, list[int]] = {}
        predictions = size = 0
        for key, its_items, its_size in found:
            if predictions >= FILE_PREDICTIONS or size >= FILE_BYTES:
                break
            pieces.setdefault(predictions // PIECE_PREDICTIONS + size // PIECE_BYTES, []).append(key)
            predictions, size = predictions + its_items, size + its_size
        return list(pieces.values())

    def _move(self, pieces: list[list[int]], folder: Path, ledger: Ledger) -> tuple[Path, int]:
        self._backlog.catch_up()  # Nothing is removed before it is sealed and indexed.
        keys = [key for piece in pieces for key in piece]
        path = folder / f"predictions-{time_of(keys[0])[:10]}-{keys[0]:016x}.parquet"
        state, sizes = hashlib.sha256(), list[int]()

        def contents() -> Iterator[tuple[Any, list[bytes | None]]]:
            for piece in pieces:
                rows = self._reader.rows(piece)
                sealed = {
                    format_prediction_id(row.key, 0): msgspec.msgpack.encode(tuple(row)) for row in rows
                }
                expected = dict(ledger.expected(requests.name, range(piece[0], piece[-1] + 1)))
                for row in rows:
                    if records.digest(tuple(row)) != expected.get(row.key):
                        name = name_of(requests.name, row.key)
                        raise Broken(f"{name}, is not as it was sealed, and stays; run `coverset verify`")
                    state.update(expected[row.key])
                sizes.extend(row._mapping["items"] for row in rows)
                views = self._audit.records(self._reader.unpack(rows))[::-1]
                yield views, [sealed.get(view["id"]) for view in views]

        archive_files.write(path, contents())
        file_sha256, records_sha256, predictions = archive_files.read_back(path)
        if (records_sha256, predictions) != (state.hexdigest(), sum(sizes)):
            raise Broken(f"{path} does not read back as it was written; its predictions stay in the database")

        packed = np.array(keys, "<i8")
        with self._database.write(lock="backlog") as connection:
            records.append(
                connection,
                archives,
                created_by=None,
                first_key=keys[0],
                last_key=keys[-1],
                predictions=predictions,
                file=path.name,
                file_sha256=file_sha256,
                records_sha256=records_sha256,
                request_keys=packed.tobytes(),
            )
            removed = connection.execute(requests.delete().where(one_of(connection, requests.c.key, keys)))
            if not removed.rowcount == len(sizes) == len(keys):
                raise Broken(f"another archive command took these predictions first; delete {path}")
            facts.remove(connection, packed)
            items.remove(connection, packed)
        self._backlog.catch_up()
        return path, predictions
