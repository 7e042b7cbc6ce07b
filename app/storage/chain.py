"""Sealing records into a hash chain after their commit, so that predicting takes no shared lock.

A record's transaction also leaves its digest in `pending`, so a crash loses no work, and it does not matter
in which order transactions commit. Any process may seal; a lock lets one at a time do it.
"""

from typing import Annotated, Literal

import msgspec
import sqlalchemy as sa
from pydantic import BaseModel, Field

from app.storage import bulk, probes
from app.storage.engine import Database
from app.storage.record_keys import new_keys, time_of
from app.storage.records import digest
from app.storage.tables import pending, seals

GENESIS = "0" * 64
# These bound one seal, and so the time for which sealing or indexing it holds SQLite's write lock.
MAX_RUNS = 2000
MAX_WEIGHT = 50_000
Entries = list[tuple[str, int, bytes]]
decode_entries = msgspec.msgpack.Decoder(Entries).decode


class Checkpoint(BaseModel):
    """Commits to every record that was stored before it was asked for."""

    format: Literal[1] = 1
    seal: Annotated[int, Field(ge=0, lt=2**63)]
    hash: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    sealed_at: str | None = None


def seal_hash(number: int, created_at: str, previous: str, entries: bytes) -> str:
    return digest((number, created_at, previous, entries)).hex()


def head(connection: sa.Connection) -> Checkpoint:
    query = (
        sa.select(seals.c.number, seals.c.hash, seals.c.created_at).order_by(seals.c.number.desc()).limit(1)
    )
    number, its_hash, created_at = connection.execute(query).first() or (0, GENESIS, None)
    return Checkpoint.model_construct(seal=number, hash=its_hash, sealed_at=created_at)


def seal_pending(database: Database) -> None:
    """Returns once every record that was committed before the call is sealed."""
    newest = database.scalar("SELECT max(first_key) FROM pending")
    while newest is not None and _add_seal(database, newest):
        pass


def _add_seal(database: Database, newest: int) -> bool:
    """Seals the oldest runs up to the key `newest`, and returns whether more may be left."""
    query = sa.select(pending).where(pending.c.first_key <= newest).order_by(pending.c.first_key)
    with database.write(lock="seal") as connection:
        if not (found := connection.execute(query.limit(MAX_RUNS)).all()):
            return False
        runs = next(bulk.batches(found, lambda run: run.weight, MAX_WEIGHT))
        taken = bulk.one_of(connection, pending.c.first_key, (run.first_key for run in runs))
        connection.execute(pending.delete().where(taken))
        last, now = head(connection), time_of(new_keys().start)
        entries = msgspec.msgpack.encode([(run.kind, run.first_key, run.digests) for run in runs])
        its_hash = seal_hash(last.seal + 1, now, last.hash, entries)
        bulk.insert(connection, seals, [(last.seal + 1, now, last.hash, its_hash, entries)])
    return len(runs) < len(found) or len(found) == MAX_RUNS


def checkpoint(database: Database) -> Checkpoint:
    seal_pending(database)
    with database.read() as connection:
        newest = head(connection)
    probes.confirm(database)  # A seal that a failover lost would later look like tampering.
    return newest
