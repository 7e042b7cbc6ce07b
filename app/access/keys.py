import hashlib
import secrets
from typing import Any

import sqlalchemy as sa

from app.access.callers import ADMIN, Caller
from app.access.schemas import KeyView, KeyWithSecret, NewKey
from app.access.scrapers import Scrapers
from app.access.tables import api_keys, revocations
from app.errors import Refusal, quote
from app.storage import records
from app.storage.cache import Cache
from app.storage.engine import Database
from app.storage.idempotency import Attempt
from app.storage.packing import from_json, to_json
from app.storage.paging import Page, Paging, page
from app.storage.record_keys import format_id, parse_id

CACHED = 4096
_WITH_REVOCATION = sa.select(api_keys, revocations.c.created_at.label("revoked_at")).outerjoin(
    revocations, revocations.c.api_key == api_keys.c.key
)


def hashed(secret: bytes) -> str:
    return hashlib.sha256(secret).hexdigest()


def not_valid() -> Refusal:
    return Refusal("unauthorized", "The key is not valid, or has been revoked.")


class Keys:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.holder: Cache[str, Caller] = Cache(self._holder, CACHED)
        """By a secret's hash. Whom a key belongs to never changes; whether it still counts does."""
        self.revoked_as_of: Cache[int, frozenset[int | None]] = Cache(self._revoked, 2)
        self.scrapers = Scrapers()

    def check_current(self, caller: Caller) -> None:
        if caller.key and caller.key in self.revoked_as_of(records.current_epoch(self._database)):
            raise not_valid()

    def create(self, new: NewKey, created_by: str | None) -> KeyWithSecret:
        secret = f"cvs_{secrets.token_urlsafe(32)}"
        with self._database.write() as connection:
            key = records.append(
                connection,
                api_keys,
                created_by=created_by,
                name=new.name,
                scopes=to_json(list(dict.fromkeys(new.scopes))),
                secret_sha256=hashed(secret.encode()),
            )
            return {**_view(_row(connection, format_id("key", key))), "secret": secret}

    def find(self, paging: Paging) -> Page[KeyView]:
        with self._database.read() as connection:
            return page(connection, _WITH_REVOCATION, api_keys.c.key, paging, _view)

    def revoke(self, key_id: str, created_by: str | None, attempt: Attempt) -> None:
        with self._database.write(lock="keys") as connection:
            row = _row(connection, key_id)
            if row.revoked_at is None:
                records.append(connection, revocations, created_by=created_by, api_key=row.key)
                records.advance_epoch(connection)
            attempt.settle(connection)
        self.scrapers.forget(row.secret_sha256)

    def _holder(self, secret_sha256: str) -> Caller:
        with self._database.read() as connection:
            row = connection.execute(
                sa.select(api_keys).where(api_keys.c.secret_sha256 == secret_sha256)
            ).first()
        if row is None:
            raise not_valid()
        scopes = frozenset(from_json(row.scopes))
        return Caller(row.name, ADMIN.scopes if "admin" in scopes else scopes, row.key)

    def _revoked(self, _epoch: int) -> frozenset[int | None]:
        with self._database.read() as connection:
            return frozenset(connection.scalars(sa.select(revocations.c.api_key)))


def _row(connection: sa.Connection, key_id: str) -> sa.Row[Any]:
    row = connection.execute(_WITH_REVOCATION.where(api_keys.c.key == parse_id("key", key_id))).first()
    if row is None:
        # Not quoted in full: people send the secret here by mistake.
        raise Refusal("not_found", f"There is no key with an id that starts {quote(key_id[:8])}.")
    return row


def _view(row: sa.Row[Any]) -> KeyView:
    return {
        "id": format_id("key", row.key),
        "name": row.name,
        "scopes": from_json(row.scopes),
        "created_at": row.created_at,
        "created_by": row.created_by,
        "revoked_at": row.revoked_at,
    }
