"""Sealing records into a hash chain, behind the commit, so that predicting takes no shared lock."""

from typing import Annotated, Literal

import msgspec
import sqlalchemy as sa
from pydantic import BaseModel, Field

from app.storage import bulk, probes
from app.storage.backlog import Backlog, Work
from app.storage.engine import Database
from app.storage.record_keys import new_keys, time_of
from app.storage.records import digest
from app.storage.tables import seals

GENESIS = "0" * 64
Entries = list[tuple[str, int, bytes]]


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


def seal(connection: sa.Connection, work: Work) -> None:
    """A step of the backlog, whose lock makes it the only writer of the chain."""
    last, now = head(connection), time_of(new_keys().start)
    entries = msgspec.msgpack.encode([(run.kind, run.first_key, run.digests) for run in work.runs])
    its_hash = seal_hash(last.seal + 1, now, last.hash, entries)
    bulk.insert(connection, seals, [(last.seal + 1, now, last.hash, its_hash, entries)])


def checkpoint(database: Database, backlog: Backlog) -> Checkpoint:
    backlog.catch_up()
    with database.read() as connection:
        newest = head(connection)
    probes.confirm(database)  # A seal that a failover lost would later look like tampering.
    return newest
