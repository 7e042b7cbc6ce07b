"""The ledger checks the chain and lists the records that it holds, on disk so that memory stays small."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

import sqlalchemy as sa

from app.audit.verify.checks import PAGE_ROWS, Progress, checking, count, name_of, pages
from app.errors import Broken
from app.storage import redaction
from app.storage.chain import GENESIS, Checkpoint, Entries, decode_entries, seal_hash
from app.storage.formats import FORMATS, table_of
from app.storage.record_keys import MAX_KEY
from app.storage.records import DIGEST_BYTES
from app.storage.tables import pending, redactions, seals


class Sealed(NamedTuple):
    key: int
    digest: bytes
    format: str


class Ledger:
    def __init__(self, folder: Path | None = None) -> None:
        """Its file is in `folder`, or else among the system's temporary files. Either way it has no name."""
        with NamedTemporaryFile(dir=folder, prefix=".ledger-") as file:
            self._runs = sqlite3.connect(file.name)
            self._runs.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        self._runs.execute(
            "CREATE TABLE runs (name, format, first_key, digests, PRIMARY KEY(name, first_key)) WITHOUT ROWID"
        )
        self.seals = 0
        self.unsealed: Entries = []

    def close(self) -> None:
        self._runs.close()

    def read(self, connection: sa.Connection, checkpoint: Checkpoint | None, progress: Progress) -> None:
        previous, total = GENESIS, count(connection, seals)
        for page in pages(connection, seals):
            for row in page:
                self.seals += 1
                if row.number != self.seals:
                    raise Broken(f"seal {self.seals} is missing from the chain")
                with checking(f"seal {row.number}"):
                    if row.hash != seal_hash(row.number, row.created_at, row.previous, row.entries):
                        raise Broken(f"seal {row.number} was changed: its hash does not match its content")
                    if row.previous != previous:
                        raise Broken(f"seal {row.number} does not follow from the seal before it")
                    self._add(decode_entries(row.entries))
                if checkpoint and checkpoint.seal == row.number and checkpoint.hash != row.hash:
                    raise Broken(f"the chain was rewritten: seal {row.number} is not the checkpoint's")
                previous = row.hash
            progress("Seals", len(page), total)
        if checkpoint and checkpoint.seal > self.seals:
            raise Broken(
                f"the chain was cut short: it ends at seal {self.seals}, the checkpoint at {checkpoint.seal}"
            )
        with checking("the table pending"):
            runs = connection.execute(sa.select(*pending.c["kind", "first_key", "digests"]))
            self.unsealed = [(run.kind, run.first_key, run.digests) for run in runs]
            self._add(self.unsealed)

    def _add(self, entries: Entries) -> None:
        for format_name, first_key, digests in entries:
            if format_name not in FORMATS:
                raise Broken(f"record {first_key} has the format {format_name!r}, unknown to this version")
            run = table_of(format_name), format_name, first_key, digests
            self._runs.execute("INSERT INTO runs VALUES (?, ?, ?, ?)", run)

    def expected(
        self, connection: sa.Connection, table: str, keys: range = range(MAX_KEY)
    ) -> Iterator[Sealed]:
        """Yields a table's records within `keys`, in order, with the digests that their redactions left."""
        changes = _redactions(connection, table, keys)
        change = next(changes, None)
        for entry in self._sealed(table, keys):
            while change and change.record_key <= entry.key:
                after = change.record_key == entry.key and redaction.follow(
                    entry.format, entry.digest, change
                )
                if not after:
                    name = name_of(table, change.record_key)
                    raise Broken(f"{name}, was changed: its erasure does not fit what was sealed")
                entry, change = Sealed(entry.key, after[1], after[0]), next(changes, None)
            if entry.key in keys:
                yield entry

    def _sealed(self, table: str, keys: range) -> Iterator[Sealed]:
        start = "SELECT max(first_key) FROM runs WHERE name = :name AND first_key <= :start"
        query = (
            "SELECT format, first_key, digests FROM runs WHERE name = :name "
            f"AND first_key >= coalesce(({start}), 0) AND first_key < :stop ORDER BY first_key"
        )
        bounds = {"name": table, "start": keys.start, "stop": keys.stop}
        for format_name, first_key, digests in self._runs.execute(query, bounds):
            for key, offset in enumerate(range(0, len(digests), DIGEST_BYTES), first_key):
                yield Sealed(key, digests[offset : offset + DIGEST_BYTES], format_name)


def _redactions(connection: sa.Connection, table: str, keys: range) -> Iterator[sa.Row[Any]]:
    order = redactions.c["record_key", "key"]
    query = sa.select(redactions).where(redactions.c.record_table == table, order[0] < keys.stop)
    place = keys.start, -1
    while rows := connection.execute(
        query.where(sa.tuple_(*order) > place).order_by(*order).limit(PAGE_ROWS)
    ).all():
        yield from rows
        place = rows[-1].record_key, rows[-1].key
