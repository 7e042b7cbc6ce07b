"""The names behind the group tags in the facts."""

from collections.abc import Iterable

import sqlalchemy as sa

from app.db import bulk
from app.db.packing import from_json, to_json
from app.lookups.facts import tag
from app.lookups.tables import group_names


def add(connection: sa.Connection, names: Iterable[str]) -> None:
    new = {tag("group", name): name for name in names}
    known = connection.scalars(
        sa.select(group_names.c.tag).where(bulk.one_of(connection, group_names.c.tag, new))
    )
    bulk.insert(
        connection,
        group_names,
        [(its_tag, to_json(new[its_tag])) for its_tag in sorted(new.keys() - set(known))],
    )


def name(connection: sa.Connection, its_tag: int) -> str:
    return str(
        from_json(connection.scalars(sa.select(group_names.c.name).where(group_names.c.tag == its_tag)).one())
    )
