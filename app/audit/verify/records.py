"""The checks that compare each table of records with what the chain has sealed."""

from collections.abc import Iterator

import sqlalchemy as sa

from app.audit.verify.checks import Progress, count, name_of, pages
from app.audit.verify.ledger import Ledger, Sealed
from app.audit.verify.removals import removed_keys
from app.errors import Broken
from app.storage.formats import covered_values
from app.storage.records import record_digest

_END = Sealed(2**64, b"", "")


def check_unknown_columns(connection: sa.Connection, table: sa.Table) -> None:
    """No digest covers a column that this version does not know, so such a column must be empty."""
    for column in sa.inspect(connection).get_columns(table.name):
        if (name := column["name"]) not in table.c and count(connection, table, sa.column(name).is_not(None)):
            raise Broken(f"{table.name} has values in the column {name}, unknown to this version")


def check_table(connection: sa.Connection, table: sa.Table, ledger: Ledger, progress: Progress) -> int:
    """Returns the number of records."""
    expected = _without(ledger.expected(connection, table.name), removed_keys(connection, table))
    total, names = count(connection, table), table.c.keys()
    for page in pages(connection, table):
        for row in page:
            key, sealed, format_name = next(expected, _END)
            if key < row[0]:
                raise Broken(f"{name_of(table.name, key)}, was deleted")
            if key > row[0]:
                raise Broken(f"{name_of(table.name, row[0])}, was inserted or moved: no seal holds it")
            if record_digest(*covered_values(format_name, dict(zip(names, row, strict=True)))) != sealed:
                raise Broken(f"{name_of(table.name, key)}, was changed")
        progress(table.name.replace("_", " ").capitalize(), len(page), total)
    if (left := next(expected, None)) is not None:
        raise Broken(f"{name_of(table.name, left.key)}, was deleted")
    return total


def _without(expected: Iterator[Sealed], gone: Iterator[int]) -> Iterator[Sealed]:
    skip = -1
    for entry in expected:
        while skip < entry.key:
            skip = next(gone, _END.key)
        if skip != entry.key:
            yield entry
