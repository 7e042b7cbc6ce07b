"""Recognising a retry by its Idempotency-Key, for every request that stores something.

A request claims its key in the transaction that stores its records. So of racing retries one commits, and
the others collide, look again and find its claim. A claim names records and holds no reply: a retry's reply
is made afresh from the records.
"""

import hashlib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, Self, TypeVar

import msgspec
import sqlalchemy as sa

from app.errors import Refusal
from app.storage import bulk, probes
from app.storage.backlog import Work
from app.storage.engine import Database
from app.storage.failures import Unavailable
from app.storage.record_keys import key_at, new_keys
from app.storage.tables import idempotency

T = TypeVar("T")
Receipt = dict[str, Any]
"""The ids of a request's records and the counts of what it did; never a caller's data."""

HALF = 16
# A retry without a key gets these refusals if its first attempt was stored, so that must be durable first.
_CONFLICTS = ("already_reviewed", "precondition_failed")


def idempotency_digest(
    key: bytes, target: str, caller_name: str | None, content: Iterable[bytes | memoryview]
) -> bytes:
    """Gives 32 bytes: half identify the key with its caller and target, and half the content."""
    # The caller counts by name, so that a retry is still known after its API key was replaced.
    owner = hashlib.sha256(msgspec.msgpack.encode((target, caller_name, key)))
    body = hashlib.sha256()
    for piece in content:
        body.update(len(piece).to_bytes(8))
        body.update(piece)
    return owner.digest()[:HALF] + body.digest()[:HALF]


def key_reused() -> Refusal:
    return Refusal(
        "idempotency_key_reused",
        "This Idempotency-Key came with another body before. Use a new key for a new request.",
    )


class Claim(NamedTuple):
    """A row of the table `idempotency`."""

    digest: bytes
    """The first half of the request's `idempotency_digest`."""
    request_key: int
    """A record key, which tells the claim's age. For a prediction request, it is that of its record."""
    receipt: bytes | None = None
    """The whole digest and the `Receipt`. A prediction request needs neither, as its record holds them."""


def claim(connection: sa.Connection, claims: Iterable[Claim]) -> None:
    # Sorted, so that two transactions that wait for each other's keys cannot deadlock.
    bulk.insert(connection, idempotency, sorted(claims))


def earlier(database: Database, digests: Collection[bytes]) -> Sequence[Claim]:
    """Finds the claims that earlier requests made with these digests' keys. Their records are durable."""
    with database.read() as connection:
        found = bulk.look_up(connection, idempotency, list({digest[:HALF] for digest in digests}))
    if found:
        probes.confirm(database)
    return [Claim(*row) for row in found]


@dataclass
class Attempt:
    """One sending of a request that is stored in a transaction of its own."""

    idempotency_digest: bytes | None = None
    """None if it came without an Idempotency-Key."""
    was_replayed: bool = False

    def settle(self, connection: sa.Connection, **receipt: Any) -> None:
        """Call this in the transaction that stores the request, also if that finds nothing left to store."""
        if self.idempotency_digest:
            packed = msgspec.msgpack.encode((self.idempotency_digest, receipt))
            claim(connection, [Claim(self.idempotency_digest[:HALF], new_keys().start, packed)])
        else:
            probes.confirm_on_commit(connection)

    def run(self, database: Database, store: Callable[[Self], T], recall: Callable[[Receipt], T]) -> T:
        """Calls `store`. For a retry, it calls `recall` with the first attempt's receipt instead."""
        if (receipt := self._first_receipt(database)) is None:
            try:
                return store(self)
            except Refusal as refusal:
                if isinstance(refusal, Unavailable) and not refusal.collision:
                    raise
                # The cause may be the first attempt itself, which has committed in the meantime.
                if (receipt := self._first_receipt(database)) is None:
                    if refusal.code in _CONFLICTS:
                        probes.confirm(database)
                    raise
        self.was_replayed = True
        return recall(receipt)

    def _first_receipt(self, database: Database) -> Receipt | None:
        for found in earlier(database, [self.idempotency_digest]) if self.idempotency_digest else ():
            its_digest, receipt = msgspec.msgpack.decode(found.receipt or b"", type=tuple[bytes, Receipt])
            if its_digest != self.idempotency_digest:
                raise key_reused()
            return receipt
        return None


def forget_old(hours: int, connection: sa.Connection, work: Work) -> None:
    """A step of the backlog. It removes more than a pass can have added, so it keeps up."""
    expired = idempotency.c.request_key < key_at(datetime.now(UTC) - timedelta(hours=hours))
    most = 1000 + 2 * sum(map(len, work.values()))
    oldest = sa.select(idempotency.c.digest).where(expired).limit(most)
    connection.execute(idempotency.delete().where(idempotency.c.digest.in_(oldest)))
