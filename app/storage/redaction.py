"""Changing a record's personal columns, which is the one change that a record may undergo.

A record's digest joins the hash of its public columns with that of its personal ones. A redaction is a sealed
record that holds the public hash, and the personal hash before and after. So it proves that the public
columns are as they were sealed. The old salt is gone, so the old hash confirms no guess at what was erased.

A record of version 1 has a single hash. Its first redaction names that, and moves the record to version 2.
"""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from app.storage import records, wiping
from app.storage.bulk import one_of
from app.storage.formats import FORMATS, erasable, format_of
from app.storage.record_keys import new_keys
from app.storage.records import SALT_BYTES, digest, joined
from app.storage.tables import redactions

Values = Mapping[Any, Any]
"""A record's values, by the names of their columns."""
_NEWEST = sa.select(sa.func.max(redactions.c.key)).where(
    redactions.c.record_table == sa.bindparam("table"), redactions.c.record_key == sa.bindparam("key")
)


@dataclass(frozen=True)
class Redactor:
    erasure: int
    """The key that the erasure's receipt will have."""
    project: str
    created_by: str | None

    def update(self, connection: sa.Connection, table: sa.Table, old: Values, changes: Values) -> None:
        """Changes a stored record, whose values are `old`."""
        changes = salted(changes)
        self.seal(connection, table, old, {**old, **changes})
        connection.execute(table.update().where(table.c.key == old["key"]), changes)

    def seal(self, connection: sa.Connection, table: sa.Table, old: Values, new: Values) -> None:
        """Stores the redaction alone. It hashes `old` as found, so an earlier forgery still shows later."""
        was = format_of(table.name, old)
        form, before = FORMATS[erasable(was)], FORMATS[was].personal or FORMATS[was].public
        earlier = connection.scalar(_NEWEST, {"table": str(table.name), "key": old["key"]})
        records.append(
            connection,
            redactions,
            new_keys(after=earlier or 0).start,
            created_by=self.created_by,
            project=self.project,
            erasure=self.erasure,
            record_table=str(table.name),
            record_key=old["key"],
            public=digest([new[column] for column in form.public]),
            before=digest([old[column] for column in before]),
            after=digest([new[column] for column in form.personal]),
        )
        wiping.note(connection, table, old["key"])


def count_redactions(connection: sa.Connection, table: sa.Table, keys: Collection[int]) -> int:
    """Whoever copies from these records checks before storing that this has not changed."""
    own = redactions.c.record_table == table.name, one_of(connection, redactions.c.record_key, keys)
    return (connection.scalar(sa.select(sa.func.count()).where(*own)) or 0) if keys else 0


def salted(changes: Values) -> dict[str, Any]:
    return {**changes, "salt": os.urandom(SALT_BYTES)}


def follow(format_name: str, its_digest: bytes, redaction: sa.Row[Any]) -> tuple[str, bytes] | None:
    """Gives a record's format and digest after a redaction, or None if that does not fit the record."""
    was = joined(redaction.public, redaction.before) if FORMATS[format_name].personal else redaction.before
    if was != its_digest or not FORMATS[erasable(format_name)].personal:
        return None
    return erasable(format_name), joined(redaction.public, redaction.after)
