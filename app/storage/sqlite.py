"""Connections to a SQLite file.

SQLite before 3.51.3 can lose commits if one connection checkpoints its write-ahead log while another writes
(the "WAL-reset bug"), and most systems ship such a version. A connection checkpoints at the end of its own
commit, just after SQLite has released the write lock. So our writers, in every process, also hold a lock
on a file beside the database until the commit has returned. The only other checkpoint is made by the last
connection as it closes, when there is no writer.
"""

import fcntl
import os
import sqlite3
import time
from pathlib import Path

import sqlalchemy as sa

from app.storage.failures import Stalled, UnusableDatabase
from app.storage.patience import Patience

POLL_SECONDS = 0.001
_PRAGMAS = (
    "page_size = 16384",  # For a new file. Each page costs system calls, and arrays span many.
    "journal_mode = WAL",  # Readers and the writer do not block each other.
    "synchronous = FULL",  # NORMAL can lose an acknowledged commit when the power fails.
    "fullfsync = ON",  # On macOS a plain fsync stops at the drive's cache.
    "foreign_keys = ON",  # They are off unless each connection asks.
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


class SqliteConnection(sqlite3.Connection):
    is_lost = False

    def __init__(self, path: Path, timeout: float) -> None:
        super().__init__(path, timeout, cached_statements=512, check_same_thread=False)
        self._lock_path = f"{path}.lock"
        self._lock_file: int | None = None
        for pragma in _PRAGMAS:
            self.execute(f"PRAGMA {pragma}")

    def run_alone(self, sql: str, patience: Patience) -> sqlite3.Cursor:
        return self.execute(sql)

    def begin_read(self, patience: Patience) -> sqlite3.Cursor:
        return self.execute("BEGIN")

    def begin_write(self, lock: str | None, patience: Patience) -> sqlite3.Cursor:
        """SQLite has one writer at a time, so every named lock is held."""
        deadline, lock_file = time.monotonic() + patience.seconds(), self._lock_file or self._become_writer()
        while True:
            try:
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # IMMEDIATE takes the write lock at once; upgrading a read lock later fails without waiting.
                return self.execute("BEGIN IMMEDIATE")
            except BlockingIOError:
                pass
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                    raise
            if time.monotonic() > deadline:
                raise Stalled("another process kept the database locked")
            time.sleep(POLL_SECONDS)

    def commit(self) -> None:
        super().commit()
        self._unlock()

    def rollback(self) -> None:
        super().rollback()
        self._unlock()

    def close(self) -> None:
        super().close()
        if self._lock_file:
            os.close(self._lock_file)
            self._lock_file = None

    def _become_writer(self) -> int:
        self.execute("PRAGMA busy_timeout = 0")  # `begin_write` does the waiting, for both locks at once.
        try:
            # Reading is enough to lock, so it does not matter which user made the file.
            self._lock_file = os.open(self._lock_path, os.O_RDONLY | os.O_CREAT, 0o644)
        except OSError as error:
            raise sqlite3.OperationalError(str(error)) from error
        return self._lock_file

    def _unlock(self) -> None:
        if self._lock_file:
            fcntl.flock(self._lock_file, fcntl.LOCK_UN)
