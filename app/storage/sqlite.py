"""Connections to a SQLite file.

SQLite before 3.51.3 can lose commits if one connection checkpoints its write-ahead log while another writes
(the "WAL-reset bug"), and most systems ship such a version. A connection checkpoints at the end of its own
commit, just after SQLite has released the write lock. So our writers, in every process, also hold a lock
on a file beside the database until the commit has returned. The only other checkpoint is made by the last
connection as it closes, when there is no writer.
"""

import fcntl
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from app.storage.failures import Stalled, UnusableDatabase
from app.storage.patience import Patience

POLL_SECONDS = 0.001
READERS_MILLISECONDS = 50
PAGE_BYTES = 16384
LOG_PAGES = 1000
LOGS_A_DISK = 16
_PRAGMAS = (
    f"page_size = {PAGE_BYTES}",  # For a new file. Each page costs system calls, and arrays span many.
    "journal_mode = WAL",  # Readers and the writer do not block each other.
    "synchronous = FULL",  # NORMAL can lose an acknowledged commit when the power fails.
    "fullfsync = ON",  # On macOS a plain fsync stops at the drive's cache.
    "foreign_keys = ON",  # They are off unless each connection asks.
    "secure_delete = ON",  # What is erased or expired must not stay in free space.
    "journal_size_limit = 67108864",  # Gives the disk back after a burst.
)


def path_of(url: str) -> Path:
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        raise UnusableDatabase("COVERSET_DATABASE_URL is not a URL such as sqlite:///coverset.db") from None
    if parsed.drivername != "sqlite":
        raise UnusableDatabase("COVERSET_DATABASE_URL must start with sqlite:/// or postgresql://")
    if not parsed.database or parsed.database == ":memory:" or parsed.query:
        raise UnusableDatabase(
            "COVERSET_DATABASE_URL must name a plain file: records in memory are not durable"
        )
    return Path(parsed.database).resolve()


class WritersLock:
    """The lock on the file beside the database. A process has one writer at a time, and so one of these."""

    def __init__(self, database: Path) -> None:
        self._path = f"{database}.lock"
        self._file: int | None = None
        self.is_kept = False
        """While this is set, the lock outlasts each transaction, and no other process can write."""

    def acquire(self, deadline: float) -> None:
        try:
            # Reading is enough to lock, so it does not matter which user made the file.
            self._file = self._file or os.open(self._path, os.O_RDONLY | os.O_CREAT, 0o644)
        except OSError as error:
            raise sqlite3.OperationalError(str(error)) from error
        while True:
            try:
                return fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                _pause(deadline)

    def release(self) -> None:
        if self._file and not self.is_kept:
            fcntl.flock(self._file, fcntl.LOCK_UN)

    def close(self) -> None:
        if self._file and not self.is_kept:
            os.close(self._file)
            self._file = None


def _pause(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise Stalled("another process kept the database locked")
    time.sleep(POLL_SECONDS)


class SqliteConnection(sqlite3.Connection):
    is_lost = False

    def __init__(self, path: Path, timeout: float, lock: WritersLock) -> None:
        super().__init__(path, timeout, cached_statements=512, check_same_thread=False)
        self._folder, self._lock, self._is_writer = path.parent, lock, False
        for pragma in _PRAGMAS:
            self.execute(f"PRAGMA {pragma}")

    def run_alone(self, sql: str, patience: Patience) -> sqlite3.Cursor:
        return self.execute(sql)

    def begin_read(self, patience: Patience) -> sqlite3.Cursor:
        return self.execute("BEGIN")

    def begin_write(self, lock: str | None, patience: Patience) -> sqlite3.Cursor:
        """SQLite has one writer at a time, so every named lock is held."""
        deadline = time.monotonic() + patience.seconds()
        if not self._is_writer:
            self._is_writer = True
            # A checkpoint can need as much room as the log takes, and on a full disk has only the reserve.
            pages = shutil.disk_usage(self._folder).total // LOGS_A_DISK // PAGE_BYTES
            self.execute(f"PRAGMA wal_autocheckpoint = {min(pages or LOG_PAGES, LOG_PAGES)}")
            self.execute("PRAGMA busy_timeout = 0")  # We do the waiting, with one deadline for both locks.
        self._lock.acquire(deadline)
        while True:
            try:
                # IMMEDIATE takes the write lock at once; upgrading a read lock later fails without waiting.
                return self.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                    raise
            _pause(deadline)

    @contextmanager
    def between_transactions(self) -> Iterator[None]:
        """Commits, and begins anew after the block. Our other writers stay out meanwhile."""
        super().commit()
        yield
        self.execute("BEGIN IMMEDIATE")

    def empty_log(self) -> bool:
        """Call this between transactions. Returns False if a reader goes on needing the log."""
        self.execute(f"PRAGMA busy_timeout = {READERS_MILLISECONDS}")
        is_busy, *_ = self.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0]
        self.execute("PRAGMA busy_timeout = 0")
        return not is_busy

    def commit(self) -> None:
        super().commit()
        if self._is_writer:
            self._lock.release()

    def rollback(self) -> None:
        super().rollback()
        if self._is_writer:
            self._lock.release()

    def close(self) -> None:
        super().close()
        if self._is_writer:
            self._is_writer = False
            self._lock.close()
