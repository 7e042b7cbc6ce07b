"""Bringing a database to the current schema."""

import time
from functools import cache
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory

from app.db.engine import Database, Unavailable, driver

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


def migrate(database: Database) -> None:
    """All or nothing, and under a lock, so processes that start together migrate once."""
    for attempt in range(1, ATTEMPTS + 1):
        try:
            with database.write(lock="migrate") as connection:
                connection.exec_driver_sql(
                    "SELECT 1"
                )  # Tells Alembic that the transaction is ours to commit.
                if not database.sqlite:
                    driver(connection).execute("SET LOCAL lock_timeout = 0")
                config = _config()
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
        except Unavailable:
            # PostgreSQL may still be starting, and SQLite does not wait for a lock to switch to WAL.
            if attempt == ATTEMPTS:
                raise
            time.sleep(0.2 * attempt)
        else:
            return
