"""Which predictions the outcomes of a request are about."""

from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np
import sqlalchemy as sa

from app.conformal.batch import Array
from app.db.backlog import Backlog
from app.db.bulk import one_of
from app.db.engine import Database
from app.db.packing import from_json
from app.errors import Fault, invalid, quote
from app.lookups import items
from app.outcomes.schemas import OutcomeFields
from app.outcomes.uploads import NOUN, Arrivals
from app.predictions.ids import parse_prediction_id
from app.predictions.tables import requests

KEYS_AT_ONCE = 2000


def match(
    database: Database, backlog: Backlog, predictor: str, arrivals: Arrivals, fields: OutcomeFields
) -> Array:
    """(request key, position, row) for every match, in that order. An id that is sent may name nothing."""
    found: list[tuple[int, int, int]] = []
    by_item: dict[int, str] = {}
    for row, (prediction_id, item_id) in enumerate(
        zip(arrivals.prediction_ids, arrivals.item_ids, strict=True)
    ):
        if prediction_id is not None:
            if address := parse_prediction_id(prediction_id):
                found.append((*address, row))
        elif item_id is not None:
            by_item[row] = item_id
        else:
            raise invalid([Fault((NOUN, row, "prediction_id"), "is required, or an item_id in its place")])
    if by_item:
        backlog.catch_up()
        addresses = _predictions_of(database, predictor, set(by_item.values()), fields.keys)
        if not fields.all_matches and any(len(some) > 1 for some in addresses.values()):
            raise invalid(_ambiguities(by_item, addresses), "ambiguous_item")
        found += [
            (*address, row) for row, item_id in by_item.items() for address in addresses.get(item_id, ())
        ]
    table = np.array(found, np.int64).reshape(-1, 3)
    return table.take(np.lexsort(table.T[::-1]), axis=0)


def _ambiguities(by_item: dict[int, str], addresses: dict[str, list[tuple[int, int]]]) -> Iterator[Fault]:
    for row, item_id in by_item.items():
        if (count := len(addresses.get(item_id, ()))) > 1:
            yield Fault(
                (NOUN, row, "item_id"),
                f"{quote(item_id)} matches {count} predictions; send a prediction_id, or since and until to "
                'leave one, or "all_matches": true',
            )


def _predictions_of(
    database: Database, predictor: str, item_ids: Collection[str], keys: range
) -> dict[str, list[tuple[int, int]]]:
    addresses = defaultdict(list)
    query = sa.select(requests.c.key, requests.c.item_ids).where(requests.c.predictor == predictor)
    with database.read() as connection:
        candidates = items.candidates(connection, item_ids, keys).tolist()
        for start in range(0, len(candidates), KEYS_AT_ONCE):
            some = one_of(connection, requests.c.key, candidates[start : start + KEYS_AT_ONCE])
            for key, listed in connection.execute(query.where(some)).all():
                for position, item_id in enumerate(from_json(listed or "[]")):
                    if item_id in item_ids:
                        addresses[item_id].append((key, position))
    return addresses
