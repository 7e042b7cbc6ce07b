"""Signing in. The cookie holds a random token, never the key, and counts only for as long as the key does."""

import hmac
import secrets
from datetime import timedelta

import sqlalchemy as sa

from app.access.callers import ADMIN, LOCAL, Caller
from app.access.keys import Keys, hashed
from app.access.tables import sessions
from app.errors import Refusal
from app.settings import Settings
from app.storage.engine import Database
from app.storage.record_keys import key_aged, new_keys

LIFETIME = timedelta(hours=12)


class Sessions:
    def __init__(self, database: Database, keys: Keys, settings: Settings) -> None:
        self._database, self._keys = database, keys
        self._admin_key = settings.admin_key.get_secret_value().encode() if settings.admin_key else b""
        self.required = bool(self._admin_key)

    def start(self, caller: Caller, secret: bytes) -> str:
        token = secrets.token_urlsafe(32)
        holder = hashed(secret) if caller.key_id else None
        with self._database.write() as connection:
            connection.execute(sessions.delete().where(~_is_recent()))
            connection.execute(
                sessions.insert().values(
                    digest=self._digest(token), started=new_keys().start, secret_sha256=holder
                )
            )
        return token

    def caller(self, token: str | None) -> Caller:
        if not self.required:
            return LOCAL
        query = sa.select(sessions).where(sessions.c.digest == self._digest(token or ""), _is_recent())
        if (session := self._database.first(query)) is None:
            raise Refusal("unauthorized", "This needs a key. Sign in, or send 'Authorization: Bearer <key>'.")
        caller = self._keys.holder(session.secret_sha256) if session.secret_sha256 else ADMIN
        self._keys.check_current(caller)
        return caller

    def end(self, token: str) -> None:
        with self._database.write() as connection:
            connection.execute(sessions.delete().where(sessions.c.digest == self._digest(token)))

    def _digest(self, token: str) -> str:
        # A new admin key ends every session. Without the token, the digest tells nothing about that key.
        return hmac.new(token.encode(), self._admin_key, "sha256").hexdigest()


def _is_recent() -> sa.ColumnElement[bool]:
    return sessions.c.started > key_aged(LIFETIME)
