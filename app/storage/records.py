"""The one way in for records of every kind."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any

import msgspec
import sqlalchemy as sa

from app.storage import bulk
from app.storage.record_keys import new_keys, time_of
from app.storage.tables import pending

DIGEST_BYTES = 32
# MessagePack's marker for binary data of this many bytes or more.
_BIN32, _BIN32_FROM = b"\xc6", 1 << 16
_encode = msgspec.msgpack.Encoder().encode


def digest(row: Sequence[Any]) -> bytes:
    """Of a record's columns, in the table's order. docs/audit.md publishes this; it must not change."""
    if type(last := row[-1]) is not memoryview or last.nbytes < _BIN32_FROM:
        return sha256(_encode(row)).digest()
    # The same bytes, without a copy of a long last column. Its header takes the place of a nil's one byte.
    state = sha256(_encode((*row[:-1], None))[:-1] + _BIN32 + last.nbytes.to_bytes(4, "big"))
    state.update(last)
    return state.digest()


class Run:
    """Records with consecutive keys. They are hashed here, before they first reach the database."""

    def __init__(self, table: sa.Table, keys: range, rows: Sequence[Sequence[Any]], weight: int) -> None:
        """`rows` hold the columns from `created_by` on. `weight` estimates the follow-up work, in items."""
        self._table = table
        self._rows = [(key, time_of(key), *row) for key, row in zip(keys, rows, strict=True)]
        self._pending = (keys.start, table.name, len(keys), weight, b"".join(map(digest, self._rows)))

    def append(self, connection: sa.Connection) -> None:
        bulk.insert(connection, self._table, self._rows)
        bulk.insert(connection, pending, [self._pending])


def append(connection: sa.Connection, table: sa.Table, key: int | None = None, **values: Any) -> int:
    key = key or new_keys().start
    row = [values[column.name] for column in list(table.columns)[2:]]
    Run(table, range(key, key + 1), [row], 1).append(connection)
    return key
