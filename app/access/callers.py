"""The caller of a request: what they may do, and which records are theirs.

This is the one place that ties records to callers. Queries by a name or id that a caller gave use `visible`.
"""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import sqlalchemy as sa

from app.storage import records

Permission = Literal["predict", "calibrate", "audit", "review", "admin"]


@dataclass(frozen=True)
class Caller:
    name: str | None
    """The name that the caller's records hold in `created_by`."""
    scopes: frozenset[Permission]
    key_id: int | None = None
    """The record key of the caller's API key; None for the admin key and for local callers."""

    def may(self, *any_of: Permission) -> bool:
        return not any_of or not self.scopes.isdisjoint(any_of)


ADMIN = Caller("admin", frozenset(get_args(Permission)))
# With no admin key, keys would guard nothing, so nobody may make them.
LOCAL = Caller(None, ADMIN.scopes - {"admin"})


def visible(caller: Caller, table: sa.Table, **equal: Any) -> sa.ColumnElement[bool]:
    """Which of a table's records a caller may see. A scope admits a caller to all records of a kind.

    `equal` narrows them to those with these values in these columns, where a value is not None.
    """
    return sa.and_(sa.true(), *(table.c[name] == value for name, value in equal.items() if value is not None))


def append(
    connection: sa.Connection, caller: Caller, table: sa.Table, key: int | None = None, **values: Any
) -> int:
    """Stores a record as the caller's, and returns its key."""
    return records.append(connection, table, key, created_by=caller.name, **values)
