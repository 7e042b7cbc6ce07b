"""Removing the last copies of erased values from a SQLite database's files.

With `secure_delete`, SQLite zeroes whatever it deletes. Two kinds of copy outlive that: old pages in the
write-ahead log, and rows that once moved to a neighbouring page, whose bytes stay in the unused gap of the
page that they left. In SQL, only a vacuum of the whole file clears such a gap, so we zero it ourselves.
No reader looks at a gap, and our writers wait meanwhile.

The pages are described in "Database File Format" in SQLite's documentation.
"""

import os
import struct
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import sqlalchemy as sa

from app.storage.engine import Database, driver, is_sqlite
from app.storage.record_keys import MAX_KEY
from app.storage.tables import unwiped

# SQLite moves a row among three neighbouring pages at a time. This many on each side are cleared.
REACH = 8
# The first byte of a page tells its kind, and the kind the length of its header.
_INTERIOR_INDEX, _INTERIOR_TABLE = 2, 5
_HEADER_BYTES = {_INTERIOR_INDEX: 12, _INTERIOR_TABLE: 12, 10: 8, 13: 8}
_TREES = (
    "SELECT rootpage, tbl_name, type FROM sqlite_master "
    "WHERE rootpage AND tbl_name IN (SELECT name FROM unwiped)"
)
_EVERYTHING = 0, MAX_KEY

Child = tuple[bytes, int | None]
"""An interior page, and where in it a child's cell starts; None for the last child, which has no cell."""


def note(connection: sa.Connection, table: sa.Table, first: int = 0, last: int | None = None) -> None:
    """Call this in a transaction that erases from a table: one key, a range, or all and its indexes."""
    if is_sqlite(connection):
        row = table.name, first, last or first or MAX_KEY
        driver(connection).execute("INSERT OR IGNORE INTO unwiped VALUES (?, ?, ?)", row)


def wipe(database: Database) -> bool:
    """Wipes what was noted. Returns False if a reader that began earlier still needs the log."""
    if not database.file or not database.scalar("SELECT 1 FROM unwiped LIMIT 1"):
        return True
    with database.write() as connection:
        raw = driver(connection)
        with raw.between_transactions():
            if not raw.empty_log():
                return False
            (page_bytes,) = raw.execute("PRAGMA page_size").fetchone()
            pages = _Pages(_descriptor(database.file, database.file.stat().st_ino), page_bytes)
            for root, table, kind in raw.execute(_TREES).fetchall():
                noted = sa.select(unwiped.c.first_key, unwiped.c.last_key).where(unwiped.c.name == table)
                ranges = [(first, last) for first, last in connection.execute(noted)]
                if kind == "table" or _EVERYTHING in ranges:
                    pages.clear_gaps(root, ranges)
            os.fsync(pages.file)
            raw.execute("PRAGMA shrink_memory")  # Or this connection could write a cached gap back.
        connection.execute(unwiped.delete())
    return True


@cache
def _descriptor(path: Path, inode: int) -> int:
    """This is never closed, since that would drop the locks that SQLite holds on the file in this process."""
    return os.open(path, os.O_RDWR)


class _Pages:
    def __init__(self, file: int, page_bytes: int) -> None:
        self.file, self._size = file, page_bytes

    def clear_gaps(self, root: int, ranges: Sequence[tuple[int, int]]) -> None:
        """Goes down a tree level by level, through the pages that hold these keys and those beside them."""
        level = [(root, MAX_KEY)]
        while level:
            children: list[tuple[Child, int]] = []
            for number, last_key in level:
                if (page := self._clear_gap(number))[0] in (_INTERIOR_INDEX, _INTERIOR_TABLE):
                    cells = struct.unpack_from(f">{int.from_bytes(page[3:5])}H", page, 12)
                    children += [((page, cell), last_key) for cell in (*cells, None)]
            chosen: set[int] = set()
            for keys in ranges:
                first, last = (bisect_left(children, key, key=_last_key) for key in keys)
                stop = len(children) if keys == _EVERYTHING else min(last + REACH + 1, len(children))
                chosen.update(range(max(first - REACH, 0), stop))
            level = [(_number(children[i][0]), _last_key(children[i])) for i in sorted(chosen)]

    def _clear_gap(self, number: int) -> bytes:
        """The gap lies between the list of a page's cells and the first of their contents."""
        offset = (number - 1) * self._size
        page = os.pread(self.file, self._size, offset)
        start = _HEADER_BYTES[page[0]] + 2 * int.from_bytes(page[3:5])
        gap = page[start : int.from_bytes(page[5:7]) or 65536]
        if gap != (zeros := bytes(len(gap))):
            os.pwrite(self.file, zeros, offset + start)
        return page


def _number(child: Child) -> int:
    page, cell = child
    return int.from_bytes(page[8:12] if cell is None else page[cell : cell + 4])


def _last_key(placed: tuple[Child, int]) -> int:
    """Gives the highest key that a child may hold. An index has no such keys, and is cleared whole."""
    (page, cell), parents_last_key = placed
    if cell is None or page[0] == _INTERIOR_INDEX:
        return parents_last_key
    key = 0
    for byte in page[cell + 4 : cell + 12]:
        key = key << 7 | byte & 0x7F
        if byte < 0x80:
            return key
    return key << 8 | page[cell + 12]
