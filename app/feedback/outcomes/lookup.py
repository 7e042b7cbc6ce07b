"""Finding some predictions' newest labels, at a cost that does not grow with their requests' other labels."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from app.feedback.outcomes import history
from app.feedback.tables import outcomes
from app.storage.bulk import one_of
from app.storage.cache import Shelf
from app.storage.packing import from_json

# A request with no more rows of outcomes than this is simply read again.
FEW_ROWS = 8
CACHED_POSITIONS = 200_000


class Held(NamedTuple):
    """A request's rows of outcomes. They are only ever added, so equal values mean an equal history."""

    rows: int
    last_key: int


def held(connection: sa.Connection, request_keys: Iterable[int]) -> dict[int, Held]:
    """Leaves out the requests that have no outcomes."""
    query = sa.select(outcomes.c.request_key, sa.func.count(), sa.func.max(outcomes.c.key))
    query = query.where(one_of(connection, outcomes.c.request_key, request_keys))
    found = connection.execute(query.group_by(outcomes.c.request_key))
    return {key: Held(rows, last_key) for key, rows, last_key in found}


class Lookup:
    """Remembers which row has each position's newest label. It keeps no label, so erasure can ignore it."""

    def __init__(self) -> None:
        self._known = Shelf[int, tuple[Held, dict[int, int]]](CACHED_POSITIONS, lambda known: len(known[1]))

    def newest(
        self,
        connection: sa.Connection,
        requests: Mapping[int, Held],
        positions: Callable[[int], Iterable[int]],
    ) -> dict[tuple[int, int], history.Entry]:
        """As `history.newest`, but only the entries at each request's `positions` may be used."""
        few, rows = [], set[int]()
        for key, now in requests.items():
            if now.rows <= FEW_ROWS:
                few.append(key)
            else:
                places = self._places(connection, key, now)
                rows.update(places[position] for position in positions(key) if position in places)
        found = history.newest(connection, few) if few else {}
        return found | history.newest(connection, rows, by=outcomes.c.key) if rows else found

    def _places(self, connection: sa.Connection, request_key: int, now: Held) -> dict[int, int]:
        query = sa.select(*outcomes.c["key", "labels"]).where(outcomes.c.request_key == request_key)
        query = query.order_by(outcomes.c.key)
        then, places = self._known.peek(request_key) or (Held(0, 0), {})
        later = connection.execute(query.where(outcomes.c.key > then.last_key)).all()
        if then.rows + len(later) != now.rows:  # This snapshot is older, or a failover has lost rows.
            places, later = {}, connection.execute(query).all()
        places = places | {entry[0]: key for key, labels in later for entry in from_json(labels)}
        self._known.put(request_key, (now, places))
        return places
