"""Room on the database's disk. Removing records needs some, so a little is held back for `coverset archive`.

SQLite's reserve is a file beside the database, made once the disk runs low. PostgreSQL's disk cannot be seen
from here, so its reserve is a table of padding, which grows with the database.
"""

import math
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from app.storage.engine import Database, driver
from app.storage.failures import Unavailable

T = TypeVar("T")

LOW_BYTES = 2 << 30
FILE_BYTES = 256 << 20
TABLE_BYTES = range(2 << 20, 64 << 20)
# The table's pages are kept nine tenths empty, so a row stands for about this many bytes.
ROW_BYTES = 380
# A row that holds the time of spending keeps a server from taking the room back for this long.
SPENT_SECONDS = 3600
PAGES_A_STEP = 500
LOCK_SECONDS = 60


def _file_beside(database: Path) -> Path:
    return Path(f"{database}.reserve")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def keep_reserve(database: Database) -> None:
    if database.file:
        disk, held = shutil.disk_usage(database.file.parent), _size(path := _file_beside(database.file))
        wanted = min(FILE_BYTES, disk.total // 4, (held + disk.free) // 2)
        if disk.free < LOW_BYTES and wanted > 1.25 * held:
            # The lock keeps this from taking the room that `coverset archive` is using.
            with database.write(), suppress(OSError), path.open("ab") as file:
                file.truncate(held)
                while file.tell() < wanted:
                    file.write(os.urandom(1 << 16))  # Zeros might be compressed away.
        return
    size = database.scalar("SELECT pg_total_relation_size('requests')")
    lacking = min(max(size // 10, TABLE_BYTES.start), TABLE_BYTES.stop)
    lacking -= database.scalar("SELECT pg_relation_size('reserve')")
    if size > TABLE_BYTES.start // 4 and lacking > TABLE_BYTES.start // 2:
        with database.write(lock="reserve") as connection:
            if database.scalar(
                f"SELECT 1 FROM reserve WHERE padding > {int(time.time()) - SPENT_SECONDS} LIMIT 1"
            ):
                return
            driver(connection).execute(
                f"INSERT INTO reserve SELECT generate_series(1, {lacking // ROW_BYTES})"
            )


def compact(database: Database) -> None:
    """Vacuums a SQLite file that this version has not yet vacuumed.

    That clears what older versions left in free pages, and lets the file shrink from then on.
    """
    if database.file and not database.scalar("PRAGMA auto_vacuum"):
        with database.write() as connection, (raw := driver(connection)).between_transactions():
            raw.execute("PRAGMA auto_vacuum = INCREMENTAL")
            raw.execute("VACUUM")
            raw.empty_log()


class Room:
    """The room that one command has for removing records."""

    def __init__(self, database: Database) -> None:
        self._database, self._spent = database, 0

    @property
    def free_bytes(self) -> float:
        if file := self._database.file:
            return shutil.disk_usage(file.parent).free
        return self._spent or math.inf

    @contextmanager
    def made(self) -> Iterator[None]:
        """If a SQLite database's disk is full, this spends the reserve. Enter it before any other use."""
        database = self._database
        if database.file and self.free_bytes < (held := _size(path := _file_beside(database.file))):
            # A running service would fill the room at once, so it may not write until there is more.
            database.writers_lock.acquire(time.monotonic() + LOCK_SECONDS)
            database.writers_lock.is_kept, self._spent = True, held
            path.unlink()
        try:
            if self._spent:
                self.reclaim()
            yield
        finally:
            if self._spent:
                with suppress(Unavailable):
                    keep_reserve(database)
                self._let_others_write()

    def using(self, work: Callable[[], T]) -> T:
        """Calls `work`. If PostgreSQL's disk proves full, it spends the reserve and calls it again."""
        try:
            return work()
        except Unavailable as failure:
            if self._spent or not failure.is_out_of_room:
                raise
        self._spent = self._database.scalar("SELECT pg_relation_size('reserve')") or 1
        for statement in ("TRUNCATE reserve", f"INSERT INTO reserve VALUES ({int(time.time())})"):
            with self._database.write(lock="reserve") as connection:  # The room is free only after a commit.
                driver(connection).execute(statement)
        return work()

    def reclaim(self) -> None:
        """Gives the room of removed records back: to the disk, or under PostgreSQL to their tables."""
        database = self._database
        if not database.file:
            if self._spent:
                with database.write() as connection:
                    driver(connection).commit()  # A vacuum cannot be part of a transaction.
                    driver(connection).execute(
                        "VACUUM requests, fact_blocks, block_tags, item_pages, pending"
                    )
            return
        is_done = False
        while not is_done:
            with database.write() as connection, (raw := driver(connection)).between_transactions():
                pages = min(PAGES_A_STEP, int(self.free_bytes) >> 17) or 1
                raw.executescript(f"PRAGMA incremental_vacuum({pages})")
                is_done = not raw.execute(
                    "SELECT freelist_count * auto_vacuum FROM pragma_freelist_count, pragma_auto_vacuum"
                ).fetchall()[0][0]
                if is_done or self._spent:
                    raw.empty_log()
            time.sleep(0.005)  # Other processes need the write lock too.
        if self.free_bytes > 3 * self._spent:
            self._let_others_write()

    def _let_others_write(self) -> None:
        if self._database.file:
            self._database.writers_lock.is_kept = False
            self._database.writers_lock.release()
