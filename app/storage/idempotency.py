"""Recognising a retry by its Idempotency-Key, for every request that stores something.

A request claims its key in the transaction that stores its records. So of racing retries one commits, and
the others collide, look again and find its claim. A claim names records and holds no reply: a retry's reply
is made afresh from the records.
"""

import hashlib
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple, Self, TypeVar

import msgspec
import sqlalchemy as sa

from app.errors import Refusal
from app.storage import bulk, probes, wiping
from app.storage.backlog import Work
from app.storage.engine import Database
from app.storage.failures import Unavailable
from app.storage.record_keys import key_aged, new_keys
from app.storage.tables import DEFAULT_PROJECT, idempotency, receipts

T = TypeVar("T")
Receipt = dict[str, Any]
"""The ids of a request's records and the counts of what it did; never a caller's data."""

HALF = 16
# A retry without a key gets these refusals if its first attempt was stored, so that must be durable first.
_CONFLICTS = ("already_reviewed", "alarm_closed", "precondition_failed")


def idempotency_digest(
    key: bytes, project: str, target: str, caller_name: str | None, content: Iterable[bytes | memoryview]
) -> bytes:
    """Gives 32 bytes: half identify the key with its caller and target, and half the content."""
    # The caller counts by name, so that a retry is still known after its API key was replaced.
    parts = target, caller_name, key
    owner = hashlib.sha256(msgspec.msgpack.encode(parts if project == DEFAULT_PROJECT else (*parts, project)))
    body = hashlib.sha256()
    for piece in content:
        body.update(len(piece).to_bytes(8))
        body.update(piece)
    return owner.digest()[:HALF] + body.digest()[:HALF]


def mismatch(first_digest: bytes | None, digest: bytes | None) -> Refusal | None:
    """Gives the refusal of a request that has an earlier one's key, unless it is known to be the same."""
    if first_digest is None:
        return Refusal(
            "erased",
            "A request with this Idempotency-Key was stored, and an erasure has since removed what would "
            "show that this is the same one. If it is, do not send it again.",
        )
    if first_digest != digest:
        return Refusal(
            "idempotency_key_reused",
            "This Idempotency-Key came with another body before. Use a new key for a new request.",
        )
    return None


class Claim(NamedTuple):
    """A row of the table `idempotency`."""

    digest: bytes
    """The first half of the request's `idempotency_digest`."""
    request_key: int
    """The key of a prediction request's record, or of any other request's row in `receipts`."""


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
    project: str = DEFAULT_PROJECT
    was_replayed: bool = False

    def settle(self, connection: sa.Connection, subjects: Sequence[int] = (), **receipt: Any) -> None:
        """Call this in the transaction that stores the request, also if that finds nothing left to store.

        `subjects` are the ascending keys of the records whose people the request's body may have named.
        """
        settle_all(connection, [(self, subjects, receipt)])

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
            if row := database.first(receipts.select().where(receipts.c.key == found.request_key)):
                if refusal := mismatch(row.digest, self.idempotency_digest):
                    raise refusal
                return msgspec.msgpack.decode(row.receipt, type=Receipt)
        return None


def retries_among(database: Database, attempts: Sequence[Attempt]) -> set[int]:
    """Gives the places of the attempts whose key was claimed before, or comes earlier among these."""
    keys = {at: digest[:HALF] for at, each in enumerate(attempts) if (digest := each.idempotency_digest)}
    taken = {found.digest: -1 for found in earlier(database, keys.values())}
    return {at for at, key in keys.items() if taken.setdefault(key, at) != at}


def settle_all(
    connection: sa.Connection, stored: Iterable[tuple[Attempt, Sequence[int], Mapping[str, Any]]]
) -> None:
    """As `Attempt.settle`, for requests that share a transaction, each with its subjects and receipt."""
    claims, rows = [], []
    for attempt, subjects, receipt in stored:
        if digest := attempt.idempotency_digest:
            key, ends = new_keys().start, (subjects[0], subjects[-1]) if subjects else (None, None)
            claims.append(Claim(digest[:HALF], key))
            rows.append((key, attempt.project, *ends, digest, msgspec.msgpack.encode(receipt)))
    claim(connection, claims)
    bulk.insert(connection, receipts, rows)
    if not rows:
        probes.confirm_on_commit(connection)


def forget_bodies(connection: sa.Connection, project: str, subjects: Sequence[int]) -> None:
    """Removes the digests of bodies that may have named the people of these records, whose keys ascend."""
    query = sa.select(*receipts.c["key", "first_subject", "last_subject"]).where(
        receipts.c.project == project,
        receipts.c.digest.is_not(None),
        receipts.c.first_subject <= subjects[-1],
        receipts.c.last_subject >= subjects[0],
    )
    for key, first, last in connection.execute(query).all():
        if subjects[bisect_left(subjects, first)] <= last:
            connection.execute(receipts.update().where(receipts.c.key == key).values(digest=None))
            wiping.note(connection, receipts, key)


def forget_old(hours: int, connection: sa.Connection, work: Work) -> None:
    """A step of the backlog. It removes more than a pass can have added, so it keeps up."""
    expired = key_aged(timedelta(hours=hours))
    most = 1000 + 2 * sum(map(len, work.values()))
    oldest = sa.select(idempotency.c.digest).where(idempotency.c.request_key < expired).limit(most)
    if connection.execute(idempotency.delete().where(idempotency.c.digest.in_(oldest))).rowcount < most:
        connection.execute(receipts.delete().where(receipts.c.key < expired))
