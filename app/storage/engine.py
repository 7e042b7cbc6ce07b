"""Explicit transactions on either database. A failure of the database leaves here as a refusal."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import psycopg
import sqlalchemy as sa

from app.settings import Settings
from app.storage import postgres, sqlite
from app.storage.failures import FAILURES, Stalled, Unavailable
from app.storage.fair_lock import FairLock
from app.storage.patience import Patience
from app.storage.periodic import every
from app.storage.pool import Pool

log = logging.getLogger(__name__)

SQLITE_READERS = 45
WATCH_SECONDS = 1

Driver = sqlite.SqliteConnection | postgres.PostgresConnection
Begin = Callable[[Driver, Patience], Any]
"""Sends a connection's first statement, and returns the cursor."""


def driver(connection: sa.Connection) -> Any:
    """The sqlite3 or psycopg connection, for the few statements that run on every commit."""
    return connection.connection.dbapi_connection


def is_sqlite(connection: sa.Connection) -> bool:
    return connection.dialect.name == "sqlite"


def also_lock(connection: sa.Connection, lock: str) -> None:
    """Takes a second named lock in a transaction of `Database.write`."""
    if not is_sqlite(connection):
        driver(connection).execute(f"SELECT {postgres.locking(lock)}")


class Database:
    def __init__(self, settings: Settings, serving: bool = False) -> None:
        """Unless it is `serving` requests, only the waits for a connection or a lock have a time limit."""
        url, timeout = settings.database_url, settings.database_timeout
        self.file = None if postgres.is_named_by(url) else sqlite.path_of(url)
        """The SQLite database; None on PostgreSQL."""
        # Transactions begin and end by our own statements.
        options = {"isolation_level": "AUTOCOMMIT", "poolclass": sa.NullPool, "hide_parameters": True}
        if self.file:
            self.writers_lock = sqlite.WritersLock(self.file)
            connect = partial(sqlite.SqliteConnection, self.file, timeout, self.writers_lock)
            engine = sa.create_engine("sqlite://", creator=connect, **options)
            readers, writers = SQLITE_READERS, 1
        else:
            parameters = postgres.parameters_of(url, timeout)
            opener = partial(
                postgres.PostgresConnection.open, parameters, Patience(timeout) if serving else None
            )
            engine = sa.create_engine(
                "postgresql+psycopg://", creator=opener, use_native_hstore=False, **options
            )
            writers = max(1, settings.database_connections * 2 // 5)
            readers = settings.database_connections - writers
        # Writers have their own pool, so that slow readers cannot starve the predict path.
        self._readers, self._writers = Pool(engine, readers, timeout), Pool(engine, writers, timeout)
        self._held = threading.local()
        self._only_writer = FairLock() if self.file else None
        self._named_queues: WeakValueDictionary[str, FairLock] = WeakValueDictionary()
        self._naming = threading.Lock()
        self.has_failed_to_write = False
        """Set when a write fails for a cause other than waiting, such as a full disk. See `probes`."""

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """Opens one consistent snapshot. Keep it short: SQLite cannot recycle its log while one is open.

        Inside another transaction of this thread it joins that one, so nesting cannot drain the pool.
        """
        if held := getattr(self._held, "connection", None):
            yield held
            return
        with self._open(self._readers, lambda raw, wait: raw.begin_read(wait)) as (connection, _):
            yield connection

    @contextmanager
    def write(self, lock: str | None = None) -> Iterator[sa.Connection]:
        """Opens a transaction that is durable once the block is left. Those with one `lock` take turns."""
        queue, pool = self._queue_for(lock), self._writers
        with self._open(pool, lambda raw, wait: raw.begin_write(lock, wait), queue) as (connection, _):
            yield connection

    def rows(self, query: sa.Executable) -> Sequence[sa.Row[*tuple[Any, ...]]]:
        """Runs one query in a `read` of its own."""
        with self.read() as connection:
            return connection.execute(query).all()

    def first(self, query: sa.Executable) -> sa.Row[*tuple[Any, ...]] | None:
        with self.read() as connection:
            return connection.execute(query).first()

    def scalar(self, sql: str) -> Any:
        """Reads one value in one round trip. It joins this thread's transaction, if there is one."""
        if held := getattr(self._held, "connection", None):
            rows = driver(held).execute(sql).fetchall()
        else:
            with self._open(self._readers, lambda raw, wait: raw.run_alone(sql, wait)) as (_, cursor):
                rows = cursor.fetchall()
        return rows[0][0] if rows else None

    def watching(self) -> AbstractContextManager[None]:
        """While this lasts, a replica that is paused in a transaction cannot hold this one up for long."""

        def end_paused_writers() -> None:
            with suppress(Unavailable):  # Already logged; the next round tries again.
                if self.scalar(postgres.END_PAUSED_WRITERS):
                    log.warning("Rolled back a transaction of a paused replica, which held others up")

        return nullcontext() if self.file else every(WATCH_SECONDS, end_paused_writers)

    def close(self) -> None:
        self._readers.close_idle()
        self._writers.close_idle()

    def _queue_for(self, lock: str | None) -> FairLock | None:
        """Threads queue here rather than in the database, where each would take up a connection."""
        if self.file or lock is None:
            return self._only_writer
        with self._naming:
            return self._named_queues.setdefault(lock, FairLock())

    @contextmanager
    def _open(
        self, pool: Pool, begin: Begin, queue: FairLock | None = None
    ) -> Iterator[tuple[sa.Connection, Any]]:
        """Commits when the block is left, and rolls back if it raises."""
        if asyncio._get_running_loop():
            raise RuntimeError("The event loop must never wait for the database.")
        outer, is_first = getattr(self._held, "connection", None), False
        try:
            if queue and not (is_first := queue.acquire(pool.patience.seconds())):
                raise Stalled("other writers of this process kept the database busy")
            connection, raw, cursor = self._begin(pool, begin)
            self._held.connection = connection
            try:
                yield connection, cursor
                raw.commit()
            except BaseException as error:
                self._abandon(pool, connection, raw, error)
                raise
            pool.give_back(connection)
        except FAILURES as error:
            raise self._refusal(pool, error) from error
        finally:
            self._held.connection = outer
            if queue and is_first:
                queue.release()

    def _begin(self, pool: Pool, begin: Begin, may_retry: bool = True) -> tuple[sa.Connection, Driver, Any]:
        connection = pool.take()
        raw = driver(connection)
        try:
            return connection, raw, begin(raw, pool.patience)
        except BaseException as error:
            # The first statement doubles as a ping: after a restart every pooled connection is dead.
            was_dead = raw.is_lost and isinstance(error, psycopg.OperationalError)
            self._abandon(pool, connection, raw, error)
            if not (was_dead and may_retry):
                raise
        return self._begin(pool, begin, may_retry=False)

    def _abandon(self, pool: Pool, connection: sa.Connection, raw: Driver, error: BaseException) -> None:
        """Ends a transaction that failed, and keeps its connection only if that is known to be sound."""
        failure = Unavailable(error) if isinstance(error, FAILURES) else None
        if failure:
            pool.patience.note(failure)  # Whoever gets this connection next must know of it.
        if raw.is_lost:
            self.close()
        elif failure is None or failure.collision or failure.timed_out:
            with suppress(*FAILURES):
                raw.rollback()
                return pool.give_back(connection)
        return pool.discard(connection)

    def _refusal(self, pool: Pool, error: BaseException) -> Unavailable:
        failure = Unavailable(error)
        pool.patience.note(failure)
        if pool is self._writers and not (failure.collision or failure.timed_out):
            self.has_failed_to_write = True
        if not failure.collision:
            log.warning("Database failure: %s", failure.reason)
        return failure
