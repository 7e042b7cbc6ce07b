"""Noting which predictors' alarms may be out of date, and finding them again."""

from typing import Any

import sqlalchemy as sa

from app.feedback.tables import outcomes, reviews, watch_queue, watches
from app.serving.tables import retirements, revisions
from app.storage import bulk
from app.storage.backlog import Work


def enqueue(connection: sa.Connection, work: Work) -> None:
    """A step of the backlog. It comes with the facts, so the queue never asks for more than they hold."""
    rows: list[Any] = []
    for table in (outcomes, reviews, revisions, retirements):
        if keys := work.get(table.name):
            has_labels = "request_key" in table.c
            about = ("project", "predictor", "revision") if has_labels else ("project", "predictor")
            rest = [sa.func.min(table.c.request_key)] if has_labels else [sa.null(), sa.null()]
            query = sa.select(sa.func.max(table.c.key), *table.c[about], *rest).group_by(*table.c[about])
            query = query.where(reviews.c.was_right.is_not(None)) if table is reviews else query
            rows += connection.execute(query.where(bulk.one_of(connection, table.c.key, keys)))
    if rows:
        # After a rebuild of the indexes, a key may be waiting already. It is then tested from the start.
        own = bulk.one_of(connection, watch_queue.c.key, (row[0] for row in rows))
        again = set(connection.scalars(watch_queue.delete().where(own).returning(watch_queue.c.key)))
        bulk.insert(
            connection, watch_queue, [(*row[:4], 0 if row[0] in again and row[4] else row[4]) for row in rows]
        )


def due(connection: sa.Connection, now: int, **equal: str | None) -> list[tuple[str, str]]:
    """Gives each project and predictor that needs work, among those with these values."""
    is_due = (watches.c.due <= now) | (watches.c.floor > watches.c.read_until)
    parts = (
        sa.select(*table.c["project", "predictor"]).where(
            *more, *(table.c[n] == v for n, v in equal.items() if v)
        )
        for table, *more in ((watch_queue,), (watches, is_due))
    )
    return [(project, predictor) for project, predictor in connection.execute(sa.union(*parts))]
