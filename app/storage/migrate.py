"""Bringing a database to the current schema."""

import time
from functools import cache
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from app.storage.engine import Database, driver
from app.storage.failures import Unavailable, UnusableDatabase

ATTEMPTS = 5


def _config() -> Config:
    package = Path(__file__).parents[1]
    # The wheel carries the migrations inside the package; a checkout has them beside it.
    scripts = next(path for path in (package / "migrations", package.parent / "migrations") if path.is_dir())
    config = Config()
    config.set_main_option("script_location", str(scripts).replace("%", "%%"))
    return config


@cache
def _head() -> str | None:
    return ScriptDirectory.from_config(_config()).get_current_head()


def is_migrated(database: Database) -> bool:
    return bool(database.scalar("SELECT version_num FROM alembic_version") == _head())


def migrate(database: Database) -> bool:
    """Migrates in one transaction and under a lock, so processes that start together migrate once.

    Returns whether there was anything to do.
    """
    attempt = 0
    while True:
        attempt += 1
        try:
            with database.write(lock="migrate") as connection:
                # Its query also tells Alembic that the transaction is ours to commit.
                _refuse_foreign_schema(connection)
                if not database.file:
                    driver(connection).execute("SET LOCAL lock_timeout = 0")
                config = _config()
                config.attributes["connection"] = connection
                before = MigrationContext.configure(connection).get_current_revision()
                command.upgrade(config, "head")
        except Unavailable:
            # PostgreSQL may still be starting, and SQLite does not wait for a lock to switch to WAL.
            if attempt == ATTEMPTS:
                raise
            time.sleep(0.2 * attempt)
        else:
            return before != _head()


def _refuse_foreign_schema(connection: sa.Connection) -> None:
    """Another application's revision can have the same name as one of ours, so its name proves nothing."""
    tables = sa.inspect(connection).get_table_names()
    if "alembic_version" in tables and not {"seals", "example_chunks"} <= set(tables):
        raise UnusableDatabase(
            "the database that COVERSET_DATABASE_URL names holds another application's table "
            "alembic_version. Give Coverset an empty database of its own"
        )
