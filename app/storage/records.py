"""Hashing and storing records of every kind."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any

import msgspec
import sqlalchemy as sa

from app.storage import bulk
from app.storage.formats import FORMATS, table_of
from app.storage.record_keys import new_keys, time_of
from app.storage.tables import pending

DIGEST_BYTES = 32
# MessagePack's marker for binary data of this many bytes or more.
_BIN32, _BIN32_FROM = b"\xc6", 1 << 16
_encode = msgspec.msgpack.Encoder().encode


def digest(row: Sequence[Any]) -> bytes:
    """Hashes a record's values, in its format's order. docs/audit.md publishes this; it must not change."""
    if type(last := row[-1]) is not memoryview or last.nbytes < _BIN32_FROM:
        return sha256(_encode(row)).digest()
    # This hashes the same bytes without copying a long last column, whose header replaces a nil's one byte.
    state = sha256(_encode((*row[:-1], None))[:-1] + _BIN32 + last.nbytes.to_bytes(4, "big"))
    state.update(last)
    return state.digest()


class Run:
    """A run is some records of one table with consecutive keys, hashed before they reach the database."""

    def __init__(
        self, table: sa.Table, keys: range, rows: Sequence[Sequence[Any]], weight: int, format_name: str = ""
    ) -> None:
        """`rows` hold the format's columns from `created_by` on; the default format is version 1.

        `weight` estimates the work of indexing them, counted in predictions.
        """
        format_name = format_name or table.name
        self._table, self._columns = table, FORMATS[format_name]
        self._rows = [(key, time_of(key), *row) for key, row in zip(keys, rows, strict=True)]
        self._pending = (keys.start, format_name, len(keys), weight, b"".join(map(digest, self._rows)))

    def append(self, connection: sa.Connection) -> None:
        bulk.insert(connection, self._table, self._rows, self._columns)
        bulk.insert(connection, pending, [self._pending])


def append(connection: sa.Connection, table: sa.Table, key: int | None = None, **values: Any) -> int:
    """Stores one record, in the newest format that has exactly these columns, and returns its key."""
    key = key or new_keys().start
    for name, columns in reversed(FORMATS.items()):
        if table_of(name) == table.name and values.keys() == set(columns[2:]):
            Run(table, range(key, key + 1), [[values[c] for c in columns[2:]]], 1, name).append(connection)
            return key
    raise TypeError(f"No format of {table.name} has exactly the columns {', '.join(values)}.")
