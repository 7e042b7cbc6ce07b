"""Finding predictions. Indexes only narrow the search; the records themselves decide what matches."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import sqlalchemy as sa

from app.access.callers import Caller, filters, visible
from app.access.projects import has_several
from app.conformal.batch import Array, Bools, encode_texts
from app.feedback import indexer as feedback
from app.feedback.tables import outcomes, reviews
from app.serving.indexes import facts, items, scans
from app.serving.indexes.facts import Source
from app.serving.predictions.reader import Reader
from app.serving.predictions.stored import Stored
from app.serving.tables import requests
from app.storage.backlog import Backlog
from app.storage.bulk import one_of
from app.storage.engine import Database
from app.storage.paging import MAX_PAGE_NUMBERS

Address = tuple[int, int]  # A prediction's address is its request's key and its position there.


class Search:
    def __init__(self, database: Database, backlog: Backlog, reader: Reader) -> None:
        self._database = database
        self._backlog = backlog
        self._reader = reader

    def page(
        self, caller: Caller, wanted: dict[str, Any], keys: range, before: Address | None, limit: int
    ) -> tuple[list[Stored], Address | None]:
        """Returns the newest matches before an address, by revision, and the next page's address, if any."""
        if before:
            keys = range(keys.start, min(keys.stop, before[0] + 1))
        with self._database.read() as connection:
            # Among several projects, only the index can skip the others' records.
            wanted = filters(caller, wanted) if wanted or has_several(connection) else {}
        if wanted:  # Later pages hold only records that were sealed for the first one.
            self._backlog.catch_up(seal=not before)
        with self._database.read() as connection:
            found, count, numbers = [], 0, 0
            for chunk in self._chunks(connection, caller, wanted, keys, limit + 1):
                for stored in chunk:
                    rows = np.flatnonzero(_matches(connection, stored, wanted, before))[-limit - 1 :]
                    if len(rows):
                        found.append(stored[rows])
                        count += len(rows)
                        numbers += len(rows) * stored.answered.calibration.layout.width
                if count > limit or (count > 1 and numbers > MAX_PAGE_NUMBERS):
                    return _newest(found, min(limit, count - 1, max(1, count * MAX_PAGE_NUMBERS // numbers)))
        return found, None

    def _chunks(
        self, connection: sa.Connection, caller: Caller, wanted: dict[str, Any], keys: range, step: int
    ) -> Iterator[list[Stored]]:
        where = [requests.c[field] == wanted[field] for field in Source._fields if field in wanted]
        where.append(visible(caller, requests))
        for some in _candidates(connection, caller, wanted, keys, step):
            for start in range(0, len(some), step):
                yield from self._reader.chunks(some[start : start + step].tolist(), step, *where)


def _candidates(
    connection: sa.Connection, caller: Caller, wanted: dict[str, Any], keys: range, step: int
) -> Iterator[Array]:
    if field := next((field for field in items.FIELDS if field in wanted), None):
        yield items.candidates(connection, caller, field, [wanted[field]], keys)
    elif wanted:
        yield from scans.matching_requests(connection, caller, wanted, keys)
    else:
        # Every request holds a match, and one more makes up for the request that the cursor is in.
        query = sa.select(requests.c.key).where(requests.c.key >= keys.start, requests.c.key < keys.stop)
        yield np.array(connection.scalars(query.order_by(requests.c.key.desc()).limit(step + 1)).all())


def _matches(
    connection: sa.Connection, stored: Stored, wanted: dict[str, Any], before: Address | None
) -> Bools:
    """Returns which of these whole requests' predictions match, (n,), by facts made from the records."""
    batch = stored.answered.items
    groups = encode_texts(batch.groups if batch.groups and "group" in wanted else [])
    found = facts.new(
        stored.keys, stored.positions, stored.answered.verdicts, *groups, stored.answered.spot_checks
    )
    for table, field in ((outcomes, "covered"), (reviews, "reviewed")):
        if field in wanted:
            own = one_of(connection, table.c.request_key, set(stored.keys.tolist()))
            for changes in feedback.changes(connection, table, own).values():
                facts.apply(found, changes)
    mask = facts.matches(found, wanted)
    for field, names in (("item_id", batch.ids), ("unit", batch.units)):
        if field in wanted:
            mask &= np.array([name == wanted[field] for name in names or [None] * len(stored)])
    if before:
        mask &= (stored.keys < before[0]) | (stored.positions < before[1])
    return mask


def _newest(found: list[Stored], count: int) -> tuple[list[Stored], Address]:
    keys = np.concatenate([stored.keys for stored in found])
    positions = np.concatenate([stored.positions for stored in found])
    last = np.lexsort((positions, keys))[-count]
    key, position = int(keys[last]), int(positions[last])
    kept = (s[np.flatnonzero((s.keys > key) | ((s.keys == key) & (s.positions >= position)))] for s in found)
    return [stored for stored in kept if len(stored)], (key, position)
