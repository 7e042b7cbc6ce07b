"""Writes that store nothing, made to learn whether a commit would succeed."""

import os
from collections.abc import Iterable

import sqlalchemy as sa

from app.storage.engine import Database, is_sqlite
from app.storage.record_keys import new_keys
from app.storage.tables import probes

# More than fits into the space that a full database still has between its rows.
PADDING_BYTES = 256 << 10


def check_writable(database: Database, tables: Iterable[sa.Table]) -> None:
    """Raises Unavailable unless rows can be committed to these tables."""
    has_failed = database.has_failed_to_write
    with database.write() as connection:
        for table in tables:  # Inserting no rows still needs the table's lock, and the right to insert.
            connection.execute(table.insert().from_select(table.c.keys(), table.select().where(sa.false())))
        _write(connection, os.urandom(PADDING_BYTES * has_failed))
    if has_failed:
        database.has_failed_to_write = False


def confirm_on_commit(connection: sa.Connection) -> None:
    """Makes this transaction's commit prove that all that it has read is durable.

    PostgreSQL shows a commit whose wait for a standby was cancelled, although a failover would lose it.
    Standbys confirm commits in order, so the success of a later one covers it; but only a transaction that
    wrote something waits for them.
    """
    if not is_sqlite(connection):
        _write(connection, b"")


def confirm(database: Database) -> None:
    """Returns once all that has been read so far is durable."""
    if not database.file:
        with database.write() as connection:
            confirm_on_commit(connection)


def _write(connection: sa.Connection, padding: bytes) -> None:
    earlier = sa.select(probes.c.key).with_for_update(skip_locked=True)
    connection.execute(probes.delete().where(probes.c.key.in_(earlier)))
    connection.execute(probes.insert().values(key=new_keys().start, padding=padding))
