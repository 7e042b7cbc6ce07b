"""A database seen from outside the service, as an operator or auditor would reach it."""

from contextlib import contextmanager

import sqlalchemy as sa

RECORD_TABLES = (
    "calibrations",
    "example_chunks",
    "revisions",
    "retirements",
    "requests",
    "comparisons",
    "outcomes",
    "reviews",
    "api_keys",
    "revocations",
    "archives",
    "projects",
    "expiries",
    "erasures",
    "redactions",
    "alarms",
    "closings",
    "adjustments",
)


class Database:
    def __init__(self, url):
        self.url = url
        self.kind = url.partition(":")[0]
        driver_url = url.replace("postgresql://", "postgresql+psycopg://")
        self.engine = sa.create_engine(driver_url, poolclass=sa.NullPool)

    def execute(self, statement):
        """Run one statement in its own transaction; its rows, if it has any."""
        with self.engine.begin() as connection:
            result = connection.exec_driver_sql(statement)
            return result.all() if result.returns_rows else None

    def counts(self, tables=RECORD_TABLES):
        return {table: self.execute(f"SELECT count(*) FROM {table}")[0][0] for table in tables}

    @contextmanager
    def write_lock(self):
        """Keep every other connection from storing a record. Reading goes on."""
        with self.engine.connect() as connection:
            if self.kind == "sqlite":
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql(f"LOCK TABLE {', '.join(RECORD_TABLES)} IN EXCLUSIVE MODE")
            yield
