"""Lists the days that have predictions, so that a copy of the export can tell which days to fetch again."""

from hashlib import sha256

import sqlalchemy as sa
from typing_extensions import TypedDict

from app.access.callers import Caller, visible
from app.audit.search.tabular import SCHEMA
from app.feedback.tables import outcomes, reviews
from app.inputs.fields import Name
from app.serving.tables import requests
from app.storage.engine import Database
from app.storage.paging import Page, Paging, cursor_at
from app.storage.record_keys import KEYS_A_DAY, MAX_KEY, time_of
from app.storage.tables import redactions


class DayQuery(Paging):
    predictor: Name | None = None


class Day(TypedDict):
    day: str
    """The date, in UTC."""
    predictions: int
    version: str
    """It changes with each prediction, outcome, review, erasure, expiry and archiving of that day."""


def find_days(database: Database, caller: Caller, query: DayQuery) -> Page[Day]:
    days, position = list[Day](), query.position()
    before = MAX_KEY if position is None else position
    keys = sa.select(requests.c.key).where(visible(caller, requests, predictor=query.predictor))
    with database.read() as connection:
        while newest := connection.scalar(
            keys.where(requests.c.key < before).order_by(requests.c.key.desc()).limit(1)
        ):
            if len(days) == query.limit:
                return {"items": days, "next": cursor_at(before)}
            before = newest - newest % KEYS_A_DAY
            days.append(_day(connection, caller, query.predictor, before))
    return {"items": days, "next": None}


def _day(connection: sa.Connection, caller: Caller, predictor: str | None, first: int) -> Day:
    def summary(request_key: sa.Column[int], *where: sa.ColumnElement[bool]) -> sa.Select[int, int, int]:
        """Records are only added, or removed oldest first, so these three figures show any change."""
        key = request_key.table.c.key
        figures = sa.select(sa.func.count(), sa.func.min(key), sa.func.max(key))
        return figures.where(request_key >= first, request_key < first + KEYS_A_DAY, *where)

    own = summary(requests.c.key, visible(caller, requests, predictor=predictor))
    later = [summary(t.c.request_key, visible(caller, t, predictor=predictor)) for t in (outcomes, reviews)]
    # A review's note is only ever erased together with its prediction.
    erased = summary(
        redactions.c.record_key, redactions.c.record_table == requests.name, visible(caller, redactions)
    )
    queries = [own.add_columns(sa.func.sum(requests.c["items"])), *later, erased]
    found = [tuple(connection.execute(query).one()) for query in queries]
    version = sha256(repr((predictor, SCHEMA.names, found)).encode()).hexdigest()[:32]
    return {"day": time_of(first)[:10], "predictions": found[0][-1], "version": version}
