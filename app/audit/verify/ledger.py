"""What the chain says the tables must hold, sorted on disk so that memory stays constant."""

import sqlite3
from collections.abc import Iterator

import msgspec
import sqlalchemy as sa

from app.audit.verify.checks import Progress, checking, count, pages
from app.errors import Broken
from app.storage.chain import GENESIS, Checkpoint, Entries, seal_hash
from app.storage.records import DIGEST_BYTES
from app.storage.tables import pending, seals

_ENTRIES = msgspec.msgpack.Decoder(Entries)


class Ledger:
    def __init__(self) -> None:
        self._runs = sqlite3.connect("")  # A temporary file, removed on closing.
        self._runs.execute(
            "CREATE TABLE runs (kind, first_key, digests, PRIMARY KEY (kind, first_key)) WITHOUT ROWID"
        )
        self.seals = 0
        self.unsealed: dict[str, list[int]] = {}
        """The keys of records whose turn in the backlog is still to come."""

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
                    self._add(_ENTRIES.decode(row.entries))
                if checkpoint and checkpoint.seal == row.number and checkpoint.hash != row.hash:
                    raise Broken(f"the chain was rewritten: seal {row.number} is not the checkpoint's")
                previous = row.hash
            progress("Seals", len(page), total)
        if checkpoint and checkpoint.seal > self.seals:
            raise Broken(
                f"the chain was cut short: it ends at seal {self.seals}, the checkpoint at {checkpoint.seal}"
            )
        with checking("the table pending"):
            for run in connection.execute(sa.select(pending)).all():
                self._add([(run.kind, run.first_key, run.digests)])
                self.unsealed.setdefault(run.kind, []).extend(
                    range(run.first_key, run.first_key + run.records)
                )

    def _add(self, entries: Entries) -> None:
        self._runs.executemany("INSERT INTO runs VALUES (?, ?, ?)", entries)

    def expected(self, table: str, keys: range | None = None) -> Iterator[tuple[int, bytes]]:
        """Keys and digests, in order: all, or those of the runs that reach into a range."""
        query = "SELECT first_key, digests FROM runs WHERE kind = :kind"
        if keys:
            start = "SELECT max(first_key) FROM runs WHERE kind = :kind AND first_key <= :start"
            query += f" AND first_key >= coalesce(({start}), 0) AND first_key < :stop"
        bounds = {"start": keys.start, "stop": keys.stop} if keys else {}
        for first_key, digests in self._runs.execute(
            f"{query} ORDER BY first_key", {"kind": table, **bounds}
        ):
            for key, start_byte in enumerate(range(0, len(digests), DIGEST_BYTES), first_key):
                yield key, digests[start_byte : start_byte + DIGEST_BYTES]
