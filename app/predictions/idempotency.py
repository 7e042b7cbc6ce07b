"""Recognising a retry.

A request's record holds 32 bytes: half of the hash of its key, and half of that of its body. The table
`idempotency` makes the first half unique in the same transaction, so of racing retries one commits, and the
others fail, look again and find it.
"""

import hashlib
from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
import sqlalchemy as sa

from app.callers import Caller
from app.db import bulk
from app.db.backlog import Work
from app.db.keys import key_at
from app.errors import invalid_field
from app.inputs.sent import Sent
from app.predictions.tables import idempotency, requests

HALF = 16
MAX_KEY_BYTES = 255


def check_key(key: bytes) -> bytes:
    if not 0 < len(key) <= MAX_KEY_BYTES:
        raise invalid_field(
            "Idempotency-Key", f"must have 1 to {MAX_KEY_BYTES} characters; a UUID is a good one"
        )
    return key


def mark(key: bytes, predictor: str, caller: Caller, sent: Sent) -> bytes:
    # By the caller's name, so that a retry is still known after its API key was replaced.
    owner = hashlib.sha256(msgspec.msgpack.encode((predictor, caller.name, key)))
    body = hashlib.sha256()
    for piece in sent.content():
        body.update(len(piece).to_bytes(8))
        body.update(piece)
    return owner.digest()[:HALF] + body.digest()[:HALF]


def earlier(connection: sa.Connection, marks: Collection[bytes]) -> dict[bytes, int]:
    """The keys of the requests that came with these marks' keys, by first half."""
    return dict(bulk.look_up(connection, idempotency, list({mark[:HALF] for mark in marks})))


def claim(connection: sa.Connection, marks: Sequence[bytes | None], keys: range) -> None:
    # Sorted, so that two transactions that wait for each other's keys cannot deadlock.
    claims: list[Any] = sorted((mark[:HALF], key) for mark, key in zip(marks, keys, strict=True) if mark)
    bulk.insert(connection, idempotency, claims)


def forget_old(hours: int, connection: sa.Connection, work: Work) -> None:
    """A step of the backlog. It removes more than a pass can have added, so it keeps up."""
    if new := work.keys.get(requests.name):
        expired = idempotency.c.request_key < key_at(datetime.now(UTC) - timedelta(hours=hours))
        oldest = sa.select(idempotency.c.digest).where(expired).limit(100 + 2 * len(new))
        connection.execute(idempotency.delete().where(idempotency.c.digest.in_(oldest)))
