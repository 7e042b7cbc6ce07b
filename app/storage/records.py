"""Hashing and storing records of every kind."""

import os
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
SALT_BYTES = 16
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


def joined(public: bytes, personal: bytes) -> bytes:
    """Gives a record's digest from those of its public and its personal values."""
    return sha256(public + personal).digest()


def record_digest(public: Sequence[Any], personal: Sequence[Any]) -> bytes:
    is_empty = personal.count(None) == len(personal)
    return digest(public) if is_empty else joined(digest(public), digest(personal))


class Run:
    """A run is some records of one table with consecutive keys, hashed before they reach the database."""

    def __init__(
        self, table: sa.Table, format_name: str, keys: range, rows: Sequence[Any], weight: int
    ) -> None:
        """`rows` are tuples of the format's columns from `created_by` on, without the salt.

        `weight` estimates the work of indexing them, counted in predictions.
        """
        form = FORMATS[format_name]
        self._table, self._columns = table, form.columns
        self._rows = [(key, time_of(key), *row) for key, row in zip(keys, rows, strict=True)]
        split = len(form.public)
        if form.personal:
            salts, nothing = bytearray(os.urandom(SALT_BYTES * len(rows))), (None,) * (len(form.personal) - 1)
            self._rows = [
                (*row, None if row[split:] == nothing else salts[at : at + SALT_BYTES])
                for row, at in zip(self._rows, range(0, len(salts), SALT_BYTES), strict=True)
            ]
        digests = b"".join([record_digest(row[:split], row[split:]) for row in self._rows])
        self._pending = (keys.start, format_name, len(keys), weight, digests)

    def append(self, connection: sa.Connection) -> None:
        bulk.insert(connection, self._table, self._rows, self._columns)
        bulk.insert(connection, pending, [self._pending])


def append(connection: sa.Connection, table: sa.Table, key: int | None = None, **values: Any) -> int:
    """Stores one record, in the newest format that has exactly these columns, and returns its key."""
    key = key or new_keys().start
    for name, form in reversed(FORMATS.items()):
        given = [column for column in form.columns[2:] if column != "salt"]
        if table_of(name) == table.name and values.keys() == set(given):
            Run(table, name, range(key, key + 1), [tuple(values[c] for c in given)], 1).append(connection)
            return key
    raise TypeError(f"No format of {table.name} has exactly the columns {', '.join(values)}.")
