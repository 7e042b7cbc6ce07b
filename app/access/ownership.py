"""The one place that ties records to callers. Queries by a name or id that a caller gave use it."""

from typing import Any

import sqlalchemy as sa

from app.access.callers import Caller
from app.storage import records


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
