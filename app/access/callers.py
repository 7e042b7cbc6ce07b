"""The caller of a request: what they may do, and which records are theirs.

This is the one place that ties records to projects. Every query for a caller passes through `visible`, or
through `filters` if it reads an index. Every record is stored through `append`, or with `Caller.stamp`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

import sqlalchemy as sa

from app.storage import records
from app.storage.tables import DEFAULT_PROJECT

Permission = Literal["predict", "calibrate", "audit", "review", "admin"]


@dataclass(frozen=True)
class Caller:
    name: str | None
    """The name that the caller's records hold in `created_by`."""
    scopes: frozenset[Permission]
    key_id: int | None = None
    """The record key of the caller's API key; None for the admin key and for local callers."""
    project: str = DEFAULT_PROJECT
    has_chosen: bool = False
    """Whether the request named its project."""

    def may(self, *any_of: Permission) -> bool:
        return not any_of or not self.scopes.isdisjoint(any_of)

    @property
    def is_operator(self) -> bool:
        """The operator runs the service, and may act in any project."""
        return self.key_id is None

    @property
    def stamp(self) -> tuple[str | None, str]:
        """The values of `created_by` and `project` in the caller's records."""
        return self.name, self.project


ADMIN = Caller("admin", frozenset(get_args(Permission)))
LOCAL = Caller(None, ADMIN.scopes)


def acting_in(project: str) -> Caller:
    """The caller for commands and background work."""
    return Caller(None, ADMIN.scopes, project=project, has_chosen=True)


def visible(caller: Caller, table: sa.Table, **equal: Any) -> sa.ColumnElement[bool]:
    """Which of a table's rows a caller may see: those of their project.

    `equal` narrows them to those with these values in these columns, where a value is not None.
    """
    return sa.and_(*(table.c[name] == value for name, value in filters(caller, equal).items()))


def filters(caller: Caller, wanted: Mapping[str, Any]) -> dict[str, Any]:
    """Confines some filters to the caller's project, and drops those whose value is None."""
    return {name: value for name, value in wanted.items() if value is not None} | {"project": caller.project}


def append(
    connection: sa.Connection, caller: Caller, table: sa.Table, key: int | None = None, **values: Any
) -> int:
    """Stores a record as the caller's, and returns its key."""
    return records.append(connection, table, key, created_by=caller.name, project=caller.project, **values)
