"""The one way in for records of every kind."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from app.db import bulk
from app.db.engine import Database
from app.db.keys import new_keys, time_of
from app.db.tables import epoch, pending


def append_many(
    connection: sa.Connection, table: sa.Table, keys: range, rows: Sequence[Sequence[Any]], weight: int = 0
) -> None:
    """`rows` hold the columns from `created_by` on. `weight` estimates the follow-up work, in items."""
    stamped = [(key, time_of(key), *row) for key, row in zip(keys, rows, strict=True)]
    bulk.insert(connection, table, stamped)
    bulk.insert(connection, pending, [(keys.start, table.name, len(keys), weight or len(keys))])


def append(connection: sa.Connection, table: sa.Table, key: int | None = None, **values: Any) -> int:
    key = key or new_keys().start
    row = [values[column.name] for column in list(table.columns)[2:]]
    append_many(connection, table, range(key, key + 1), [row])
    return key


def current_epoch(database: Database) -> int:
    """What was cached under this number is still true. Read it after a request arrives, never before."""
    value: int = database.scalar("SELECT value FROM epoch")
    return value


def advance_epoch(connection: sa.Connection) -> None:
    connection.execute(epoch.update().values(value=epoch.c.value + 1))
