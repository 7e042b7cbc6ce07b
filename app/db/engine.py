"""Connections and explicit transactions. A failure of the database leaves here as a refusal."""

import asyncio
import logging
import sqlite3
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
import sqlalchemy as sa

from app.db.turns import Turns
from app.errors import Refusal

log = logging.getLogger(__name__)

_DRIVER_ERRORS = (sqlite3.Error, psycopg.Error)
_COLLISIONS = (sqlite3.IntegrityError, psycopg.errors.UniqueViolation)
_FAILURES = (*_DRIVER_ERRORS, sa.exc.DBAPIError, sa.exc.TimeoutError)
_SQLITE_PRAGMAS = (
    "page_size = 16384",  # For a new file. Each page costs system calls, and arrays span many.
    "journal_mode = WAL",  # Readers and the writer do not block each other.
    "synchronous = FULL",  # NORMAL can lose an acknowledged commit when the power fails.
    "fullfsync = ON",  # On macOS a plain fsync stops at the drive's cache.
    "foreign_keys = ON",  # They are off unless each connection asks.
    "journal_size_limit = 67108864",  # Gives the disk back after a burst.
)


class BadUrl(ValueError):
    pass


class WouldBlock(RuntimeError):
    """The database was asked for on the event loop, which must never wait for it."""


class Unavailable(Refusal):
    def __init__(self, cause: BaseException) -> None:
        super().__init__(
            "storage_unavailable",
            "The database cannot be reached or cannot store records. Try again shortly.",
        )
        self.cause = getattr(cause, "orig", None) or cause

    @property
    def collision(self) -> bool:
        """Another writer took the same key first, and the transaction was rolled back."""
        return isinstance(self.cause, _COLLISIONS)

    @property
    def reason(self) -> str:
        """For the operator. Only the first line: PostgreSQL's details can quote a caller's data."""
        return str(self.cause).partition("\n")[0]


def driver(connection: sa.Connection) -> Any:
    """The sqlite3 or psycopg connection, for the few statements that run on every commit."""
    return connection.connection.dbapi_connection


def is_sqlite(connection: sa.Connection) -> bool:
    return connection.dialect.name == "sqlite"


def parse_url(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise BadUrl("COVERSET_DATABASE_URL is not a URL such as sqlite:///coverset.db") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.drivername != "sqlite":
        raise BadUrl("COVERSET_DATABASE_URL must start with sqlite:/// or postgresql://")
    if url.database in (None, "", ":memory:") or url.query:
        raise BadUrl("COVERSET_DATABASE_URL must name a plain file: records in memory are not durable")
    return url


class _Pool:
    """Keeps one connection checked out: SQLAlchemy's checking out and in takes as long as a small commit."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._ready: list[sa.Connection] = []

    def take(self) -> sa.Connection:
        try:
            return self._ready.pop()
        except IndexError:
            return self._engine.connect()

    def give_back(self, connection: sa.Connection) -> None:
        if self._ready:
            connection.close()
        else:
            self._ready.append(connection)

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._ready.pop().invalidate()
        self._engine.dispose()


class Database:
    def __init__(self, url: str, timeout: float) -> None:
        self.url = parse_url(url)
        self._timeout = timeout
        self._held = threading.local()
        self._turns = Turns()
        self.sqlite = self.url.drivername == "sqlite"
        # Writers have their own pool, so that slow readers cannot starve the predict path. SQLite takes
        # one writer at a time: with a single connection, threads take turns rather than poll the file.
        self._readers = self._engine(5, 40 if self.sqlite else 10)
        self._writers = self._engine(1, 0) if self.sqlite else self._engine(4, 6)

    def _engine(self, size: int, overflow: int) -> _Pool:
        seconds = max(2, round(self._timeout))
        # Without these a connection to a host that has vanished hangs for a quarter of an hour.
        network = {"connect_timeout": seconds, "tcp_user_timeout": 3000 * seconds, "keepalives_idle": seconds}
        engine = sa.create_engine(
            self.url,
            connect_args={"timeout": self._timeout, "cached_statements": 512}
            if self.sqlite
            else {name: value for name, value in network.items() if name not in self.url.query},
            isolation_level="AUTOCOMMIT",  # Transactions begin and end by the statements below.
            pool_size=size,
            max_overflow=overflow,
            pool_timeout=self._timeout,
            pool_use_lifo=True,
            hide_parameters=True,
        )
        sa.event.listen(engine, "connect", self._configure)
        return _Pool(engine)

    def _configure(self, connection: Any, _: object) -> None:
        if self.sqlite:
            for pragma in _SQLITE_PRAGMAS:
                connection.execute(f"PRAGMA {pragma}")
            return
        connection.execute(f"SET lock_timeout = {max(1, round(self._timeout * 1000))}")
        # Every query here has an index. A plan that scans, made while a table was new and small, would
        # go on being used as the table grows by thousands of rows a second.
        connection.execute("SET enable_seqscan = off")
        connection.execute("SET jit = off")
        # A server tuned for speed must not make our commits lossy. Stronger settings are kept.
        if connection.execute("SHOW synchronous_commit").fetchone()[0] == "off":
            connection.execute("SET synchronous_commit = on")
        connection.commit()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """One consistent snapshot. Keep it short: SQLite cannot recycle its log while one is open.

        Inside another transaction of this thread it joins that one, so nesting cannot drain the pool.
        """
        if held := getattr(self._held, "connection", None):
            yield held
            return
        begin = "BEGIN" if self.sqlite else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        with self._open(self._readers, begin) as (connection, _):
            yield connection
            driver(connection).commit()

    @contextmanager
    def write(self, lock: str | None = None) -> Iterator[sa.Connection]:
        """A transaction that is durable once the block is left. Those that name one lock take turns."""
        # IMMEDIATE takes the write lock at once; upgrading a read lock later fails without waiting.
        begin = "BEGIN IMMEDIATE" if self.sqlite else "BEGIN ISOLATION LEVEL READ COMMITTED"
        if self.sqlite and not self._turns.acquire(self._timeout):
            raise Unavailable(TimeoutError("other writers of this process kept the database busy"))
        try:
            with self._open(self._writers, begin) as (connection, _):
                if lock and not self.sqlite:
                    driver(connection).execute(f"SELECT pg_advisory_xact_lock({zlib.crc32(lock.encode())})")
                yield connection
                driver(connection).commit()
        finally:
            if self.sqlite:
                self._turns.release()

    def scalar(self, sql: str) -> Any:
        """One value in one round trip, outside any transaction."""
        with self._open(self._readers, sql) as (_, cursor):
            rows = cursor.fetchall()
        return rows[0][0] if rows else None

    def close(self) -> None:
        self._readers.close()
        self._writers.close()

    @contextmanager
    def _open(self, pool: _Pool, first: str) -> Iterator[tuple[sa.Connection, Any]]:
        if asyncio._get_running_loop():
            raise WouldBlock
        outer = getattr(self._held, "connection", None)
        try:
            connection = pool.take()
            try:
                try:
                    cursor = driver(connection).execute(first)
                except psycopg.OperationalError:
                    # The first statement doubles as a ping: after a restart every pooled connection is dead.
                    connection.invalidate()
                    pool.close()
                    connection = pool.take()
                    cursor = driver(connection).execute(first)
                self._held.connection = connection
                yield connection, cursor
            except BaseException as error:
                if isinstance(error, _DRIVER_ERRORS) and not isinstance(error, _COLLISIONS):
                    connection.invalidate()
                connection.close()  # Rolls back whatever was not committed.
                raise
            else:
                pool.give_back(connection)
            finally:
                self._held.connection = outer
        except _FAILURES as error:
            failure = Unavailable(error)
            if not failure.collision:
                log.warning("Database failure: %s", failure.reason)
            raise failure from error
