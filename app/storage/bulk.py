"""Inserting and selecting many rows in one statement, in the way that is quickest on each database."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain
from operator import itemgetter
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY

from app.storage.engine import driver, is_sqlite

T = TypeVar("T")

# Each number of rows needs a prepared statement of its own, and the driver keeps only so many.
_SQLITE_ROWS = 64
# This is text, since building it as an expression takes longer than a small query runs.
_EACH = sa.text("(SELECT value FROM json_each(:keys))")


def insert(
    connection: sa.Connection, table: sa.Table, rows: Sequence[Sequence[Any]], columns: tuple[str, ...] = ()
) -> None:
    """Each row holds a value for each of `columns`, or by default for each column of the table."""
    if not rows:
        return
    raw, sqlite = driver(connection), is_sqlite(connection)
    if sqlite or len(rows) == 1:
        # executemany would be slower: it gives up the GIL for every row, and must then win it back each time.
        for start in range(0, len(rows), _SQLITE_ROWS):
            part = rows[start : start + _SQLITE_ROWS]
            # Binding None is slow, so a column that has nothing else is written into the statement.
            nulls = tuple([i for i, v in enumerate(part[0]) if v is None and all(r[i] is None for r in part)])
            sql, bound = _insert_sql(table, columns, len(part), nulls, "?" if sqlite else "%b")
            raw.execute(sql, [*chain.from_iterable(map(bound, part) if nulls else part)])
        return
    with raw.cursor().copy(
        f"COPY {table.name} ({_names(table, columns)}) FROM STDIN (FORMAT BINARY)"
    ) as copy:
        copy.set_types(_postgres_types(table, columns))
        for row in rows:
            copy.write_row(row)


def look_up(connection: sa.Connection, table: sa.Table, keys: Sequence[Any]) -> list[Any]:
    """Returns the rows whose first column is among `keys`. It skips SQLAlchemy, for the predict path."""
    raw, query = driver(connection), f"SELECT {_names(table)} FROM {table.name} WHERE {table.c[0].name}"
    if not is_sqlite(connection):
        return list(raw.execute(f"{query} = ANY(%b)", [list(keys)]))
    parts = (keys[start : start + _SQLITE_ROWS] for start in range(0, len(keys), _SQLITE_ROWS))
    return [row for part in parts for row in raw.execute(f"{query} IN ({','.join('?' * len(part))})", part)]


def one_of(connection: sa.Connection, column: sa.ColumnElement[int], keys: Iterable[int]) -> Any:
    """Returns the condition `column IN keys` with one parameter, so that any number of keys fits."""
    if is_sqlite(connection):
        listed: Any = sa.bindparam("keys", msgspec.json.encode(list(keys)).decode(), unique=True)
        return column.bool_op("IN")(_EACH.bindparams(listed))
    return column == sa.any_(sa.cast(sa.literal(f"{{{','.join(map(str, keys))}}}"), ARRAY(sa.BigInteger)))


def batches(things: Iterable[T], weigh: Callable[[T], int], enough: int) -> Iterator[list[T]]:
    """Cuts `things` into lists that each end as soon as they weigh enough."""
    some, weight = [], 0
    for thing in things:
        some.append(thing)
        if (weight := weight + weigh(thing)) >= enough:
            yield some
            some, weight = [], 0
    if some:
        yield some


@cache
def _names(table: sa.Table, columns: tuple[str, ...] = ()) -> str:
    return ", ".join(f'"{name}"' for name in columns or table.c.keys())


@lru_cache(maxsize=512)
def _insert_sql(
    table: sa.Table, columns: tuple[str, ...], rows: int, nulls: tuple[int, ...], mark: str
) -> tuple[str, Any]:
    """Returns the statement, and a function that picks its parameters from a row."""
    places = range(len(columns or table.c))
    row = f"({','.join('NULL' if i in nulls else mark for i in places)})"
    bound = itemgetter(*(i for i in places if i not in nulls))
    return f"INSERT INTO {table.name} ({_names(table, columns)}) VALUES {','.join([row] * rows)}", bound


@cache
def _postgres_types(table: sa.Table, columns: tuple[str, ...]) -> list[str]:
    names = {sa.BigInteger: "int8", sa.Integer: "int4", sa.Text: "text", sa.LargeBinary: "bytea"}
    return [names[type(table.c[name].type)] for name in columns or table.c.keys()]
