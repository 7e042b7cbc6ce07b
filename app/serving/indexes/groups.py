"""The names behind the group tags in the facts."""

from collections.abc import Iterable

import sqlalchemy as sa

from app.serving.indexes.facts import tag
from app.serving.indexes.tables import group_names
from app.storage import bulk
from app.storage.packing import from_json, to_json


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
