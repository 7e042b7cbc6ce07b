"""Finding some predictions' newest labels, at a cost that does not grow with their requests' other labels."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from app.feedback.outcomes import history
from app.feedback.tables import outcomes
from app.serving.tables import requests
from app.storage.bulk import one_of
from app.storage.cache import Shelf
from app.storage.packing import from_json

# A request with no more rows of outcomes than this is simply read again.
FEW_ROWS = 8
CACHED_POSITIONS = 200_000


class Held(NamedTuple):
    """A request's rows of outcomes. Each new one has a higher key, so equal values mean an equal history."""

    last_key: int
    are_many: bool


_ITS_KEYS = sa.select(outcomes.c.key).where(outcomes.c.request_key == requests.c.key).limit(1)
# Each of the two is a step or a few in an index. Counting the rows would visit them all.
_HELD = sa.select(
    requests.c.key,
    _ITS_KEYS.order_by(outcomes.c.key.desc()).scalar_subquery(),
    _ITS_KEYS.offset(FEW_ROWS).scalar_subquery(),
)


def held(connection: sa.Connection, request_keys: Iterable[int]) -> dict[int, Held]:
    """Leaves out the requests that have no outcomes."""
    found = connection.execute(_HELD.where(one_of(connection, requests.c.key, request_keys)))
    return {key: Held(last_key, bool(beyond_few)) for key, last_key, beyond_few in found if last_key}


class Lookup:
    """Remembers which row has each position's newest label. It keeps no label, so erasure can ignore it."""

    def __init__(self) -> None:
        self._known = Shelf[int, tuple[int, dict[int, int]]](CACHED_POSITIONS, lambda known: len(known[1]))

    def newest(
        self,
        connection: sa.Connection,
        by_request: Mapping[int, Held],
        positions: Callable[[int], Iterable[int]],
    ) -> dict[tuple[int, int], history.Entry]:
        """As `history.newest`, but only the entries at each request's `positions` may be used."""
        few, rows = [], set[int]()
        for key, now in by_request.items():
            if now.are_many:
                places = self._places(connection, key)
                rows.update(places[position] for position in positions(key) if position in places)
            else:
                few.append(key)
        found = history.newest(connection, few) if few else {}
        return found | history.newest(connection, rows, by=outcomes.c.key) if rows else found

    def _places(self, connection: sa.Connection, request_key: int) -> dict[int, int]:
        query = sa.select(*outcomes.c["key", "labels"]).where(outcomes.c.request_key == request_key)
        query = query.order_by(outcomes.c.key)
        then, places = self._known.peek(request_key) or (0, {})
        since = connection.execute(query.where(outcomes.c.key >= then)).all()
        if then and not (since and since[0].key == then):  # This snapshot is older, or a failover lost rows.
            places, since = {}, connection.execute(query).all()
        places = places | {entry[0]: key for key, labels in since for entry in from_json(labels)}
        self._known.put(request_key, (since[-1].key, places))
        return places
