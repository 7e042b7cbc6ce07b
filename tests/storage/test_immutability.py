"""The database itself refuses to change or remove a record, whoever asks."""

import pytest
import sqlalchemy as sa

from tests.support.database import RECORD_TABLES


def rewrites(database, table):
    inspector = sa.inspect(database.engine)
    columns = [column["name"] for column in inspector.get_columns(table)]
    yield from (f'UPDATE {table} SET "{column}" = "{column}"' for column in columns)
    yield f"DELETE FROM {table}"
    if database.kind == "sqlite":
        yield f"INSERT OR REPLACE INTO {table} SELECT * FROM {table}"
    else:
        yield f"TRUNCATE {table} CASCADE"
        key = ", ".join(inspector.get_pk_constraint(table)["constrained_columns"])
        yield (
            f"INSERT INTO {table} OVERRIDING SYSTEM VALUE SELECT * FROM {table} "
            f'ON CONFLICT ({key}) DO UPDATE SET "{columns[-1]}" = excluded."{columns[-1]}"'
        )


@pytest.mark.parametrize("table", [*RECORD_TABLES, "seals"])
def test_sql_cannot_rewrite_a_record(trail, table):
    """In a database that has an archive, which opens a way for the archived requests alone."""
    database = trail.database
    before = database.counts()
    for statement in rewrites(database, table):
        # The message tells the trigger from a foreign key or a mistake in the statement.
        with pytest.raises(sa.exc.DBAPIError, match="immutable"):
            database.execute(statement)
    assert database.counts() == before
