"""The helpers that the checks of `verify` share: reading tables in pages, and naming what is at fault."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from app.errors import Broken
from app.storage.bulk import batches, one_of
from app.storage.failures import Unavailable
from app.storage.record_keys import format_id, time_of

Progress = Callable[[str, int, int], None]
"""A progress callback takes a stage's name, the amount just done, and the stage's total."""

PAGE_ROWS = 2000
PAGE_BYTES = 8 << 20
_LONG_TEXTS = ("findings", "labels", "item_metadata", "item_candidates", "answers")
_PREFIXES = {
    "requests": "pred",
    "calibrations": "cal",
    "comparisons": "cmp",
    "api_keys": "key",
    "erasures": "era",
    "alarms": "alm",
}


def name_of(table: str, key: int) -> str:
    """Names a record so that people can find it, by its id or with SQL."""
    its_id = (
        f" ({format_id(_PREFIXES[table], key)}{'_0' * (table == 'requests')})" if table in _PREFIXES else ""
    )
    return f"record {key} of {table}{its_id}, dated {time_of(key)}"


@contextmanager
def checking(what: str) -> Iterator[None]:
    """Reports an error in decoding as a fault, since data that was tampered with may not be readable."""
    try:
        yield
    except (Broken, Unavailable, sa.exc.DBAPIError):
        raise
    except Exception as error:
        raise Broken(f"{what} cannot be read ({type(error).__name__})") from error


def count(connection: sa.Connection, table: sa.Table, *where: Any) -> int:
    return connection.scalar(sa.select(sa.func.count()).select_from(table).where(*where)) or 0


def pages(connection: sa.Connection, table: sa.Table) -> Iterator[Sequence[sa.Row[Any]]]:
    """Yields a table's rows in the order of its key, in pages of bounded size."""
    (key,) = table.primary_key
    large = [c for c in table.c if isinstance(c.type, sa.LargeBinary) or c.name in _LONG_TEXTS]
    size = sum((sa.func.coalesce(sa.func.length(column), 0) for column in large), sa.literal(0))
    query = first = sa.select(key, size).order_by(key).limit(PAGE_ROWS)
    while sizes := connection.execute(query).all():
        for some in batches(sizes, lambda row: row[1], PAGE_BYTES):
            own = one_of(connection, key, (row[0] for row in some))
            yield connection.execute(sa.select(table).where(own).order_by(key)).all()
        query = first.where(key > sizes[-1][0])
