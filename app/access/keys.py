"""API keys: making, listing and revoking them, and finding the caller who holds a secret."""

import hashlib
import secrets
from dataclasses import replace
from typing import Annotated, Any, NotRequired

import sqlalchemy as sa
from pydantic import AfterValidator, Field
from typing_extensions import TypedDict

from app.access.callers import ADMIN, Caller, Permission, append, visible
from app.access.projects import Projects, has_several
from app.access.scrapers import Scrapers
from app.access.tables import api_keys, revocations
from app.errors import Refusal, invalid_field, quote
from app.inputs.fields import Fields, Name
from app.storage.cache import Cache
from app.storage.changes import Changes, announce
from app.storage.engine import Database
from app.storage.idempotency import Attempt
from app.storage.packing import from_json, to_json
from app.storage.paging import Page, Paging, page
from app.storage.record_keys import format_id, parse_id

CACHED = 4096


def _not_the_admin(name: str) -> str:
    if name.strip().casefold() == ADMIN.name:
        raise ValueError("is what records call the holder of COVERSET_ADMIN_KEY; choose another")
    return name


class NewKey(Fields):
    name: Annotated[Name, AfterValidator(_not_the_admin)]
    scopes: Annotated[list[Permission], Field(min_length=1, max_length=20)]
    project: Name | None = Field(None, description="Only for a service that has several teams.")


class KeyView(TypedDict):
    id: str
    name: str
    scopes: list[Permission]
    created_at: str
    created_by: str | None
    revoked_at: str | None
    project: NotRequired[str]
    """Left out while the service has only the default project."""


class KeyWithSecret(KeyView):
    secret: str


def hashed(secret: bytes) -> str:
    return hashlib.sha256(secret).hexdigest()


def not_valid() -> Refusal:
    return Refusal("unauthorized", "The key is not valid, or has been revoked.")


class Keys:
    def __init__(self, database: Database, changes: Changes, projects: Projects) -> None:
        self._database, self._changes, self._projects = database, changes, projects
        self.holder: Cache[str, Caller] = Cache(self._holder, CACHED)
        """Gives the caller for a secret's hash. That never changes, but the key may have been revoked."""
        self.scrapers = Scrapers()

    def revoked(self) -> frozenset[int | None]:
        """The ids of the revoked keys, as of when `Changes.follow` last ran."""
        return self._changes.get(revocations.name, self._read_revoked).value

    def check_current(self, caller: Caller) -> None:
        if caller.key_id:
            self._changes.follow()
            if caller.key_id in self.revoked():
                raise not_valid()

    def create(self, caller: Caller, new: NewKey) -> KeyWithSecret:
        try:
            caller = self._projects.choose(caller, new.project) if new.project else caller
        except Refusal as refusal:
            raise (
                invalid_field("project", refusal.detail) if refusal.code == "not_found" else refusal
            ) from None
        secret = f"cvs_{secrets.token_urlsafe(32)}"
        with self._database.write() as connection:
            key = append(
                connection,
                caller,
                api_keys,
                name=new.name,
                scopes=to_json(list(dict.fromkeys(new.scopes))),
                secret_sha256=hashed(secret.encode()),
            )
            return {**self._view(_row(connection, caller, format_id("key", key))), "secret": secret}

    def find(self, caller: Caller, paging: Paging) -> Page[KeyView]:
        return page(self._database, _select(caller), api_keys.c.key, paging, self._view)

    def revoke(self, caller: Caller, key_id: str, attempt: Attempt) -> None:
        with self._database.write(lock="keys") as connection:
            row = _row(connection, caller, key_id)
            if row.revoked_at is None:
                append(connection, replace(caller, project=row.project), revocations, api_key=row.key)
                announce(connection, revocations.name)
            attempt.settle(connection)
        self.scrapers.forget(row.secret_sha256)

    def _view(self, row: sa.Row[Any]) -> KeyView:
        view: KeyView = {
            "id": format_id("key", row.key),
            "name": row.name,
            "scopes": from_json(row.scopes),
            "created_at": row.created_at,
            "created_by": row.created_by,
            "revoked_at": row.revoked_at,
        }
        with self._database.read() as connection:
            return view | {"project": row.project} if has_several(connection) else view

    def _holder(self, secret_sha256: str) -> Caller:
        row = self._database.first(sa.select(api_keys).where(api_keys.c.secret_sha256 == secret_sha256))
        if row is None:
            raise not_valid()
        scopes = frozenset(from_json(row.scopes))
        return Caller(row.name, ADMIN.scopes if "admin" in scopes else scopes, row.key, row.project)

    def _read_revoked(self) -> frozenset[int | None]:
        return frozenset(row.api_key for row in self._database.rows(sa.select(revocations.c.api_key)))


def _select(caller: Caller) -> sa.Select[Any]:
    query = sa.select(api_keys, revocations.c.created_at.label("revoked_at"))
    query = query.outerjoin(revocations, revocations.c.api_key == api_keys.c.key)
    # The operator must be able to revoke a leaked key without knowing whose it is.
    return query if caller.is_operator and not caller.has_chosen else query.where(visible(caller, api_keys))


def _row(connection: sa.Connection, caller: Caller, key_id: str) -> sa.Row[Any]:
    row = connection.execute(_select(caller).where(api_keys.c.key == parse_id("key", key_id))).first()
    if row is None:
        # The id is not quoted in full, because people send the secret here by mistake.
        raise Refusal("not_found", f"There is no key with an id that starts {quote(key_id[:8])}.")
    return row
