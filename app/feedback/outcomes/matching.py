"""Which predictions the outcomes of a request are about."""

from array import array
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import sqlalchemy as sa

from app.access.callers import Caller, visible
from app.conformal.batch import Array
from app.errors import Fault, Limit, invalid, quote
from app.feedback.outcomes.schemas import OutcomeFields
from app.feedback.outcomes.uploads import NOUN, OutcomeRows
from app.serving.ids import parse_prediction_id
from app.serving.indexes import items
from app.serving.tables import requests
from app.storage.backlog import Backlog
from app.storage.bulk import batches, one_of
from app.storage.engine import Database
from app.storage.packing import from_json

KEYS_AT_ONCE = 2000
ITEMS_AT_ONCE = 50_000


def match(
    database: Database,
    backlog: Backlog,
    caller: Caller,
    predictor: str,
    outcome_rows: OutcomeRows,
    fields: OutcomeFields,
    most: Limit,
) -> Array:
    """Gives sorted rows of shape (matches, 3): a request's key, a position in it, and an outcome's row."""
    named = array("q")  # Turning a long list into an array would hold the GIL for too long.
    codes: dict[str, int] = {}
    row_codes = np.full(len(outcome_rows.item_ids), -1)
    for row, (prediction_id, item_id) in enumerate(
        zip(outcome_rows.prediction_ids, outcome_rows.item_ids, strict=True)
    ):
        if prediction_id is not None:
            if address := parse_prediction_id(prediction_id):
                named.extend((*address, row))
        elif item_id is not None:
            row_codes[row] = codes.setdefault(item_id, len(codes))
        else:
            raise invalid([Fault((NOUN, row, "prediction_id"), "is required, or an item_id in its place")])
    tables = [np.frombuffer(named, np.int64).reshape(-1, 3)]
    if codes:
        by_code = _RowsByCode(row_codes)
        predictions, total = np.zeros(len(codes), np.int64), len(tables[0])
        with _snapshot(database, backlog) as (connection, unindexed):
            candidates = items.candidates(connection, caller, "item_id", codes, fields.keys)
            recent = np.array([key for key in unindexed if key in fields.keys], np.int64)
            for found in _predictions_of(
                connection, caller, predictor, codes, np.union1d(candidates, recent)
            ):
                np.add.at(predictions, found[:, 2], 1)
                if not fields.all_matches:  # An ambiguous id is refused below, so it need not be paired.
                    found = found[predictions[found[:, 2]] == 1]
                # Outcomes and predictions that share an id multiply, so count them before pairing them.
                total += int(by_code.counts[found[:, 2]].sum())
                most._replace(what="matches between outcomes and predictions").check(total)
                tables.append(by_code.pair(found))
        if not fields.all_matches and (predictions > 1).any():
            counts = np.where(row_codes >= 0, predictions[row_codes], 0)
            raise invalid(_ambiguities(outcome_rows, counts), "ambiguous_item", int((counts > 1).sum()))
    table = np.concatenate(tables)
    tables.clear()  # Sorting makes another copy.
    return table.take(np.lexsort(table.T[::-1]), axis=0)


@contextmanager
def _snapshot(database: Database, backlog: Backlog) -> Iterator[tuple[sa.Connection, list[int]]]:
    """Opens a snapshot, and gives the keys of the earlier requests that its indexes lack."""
    with database.read() as connection:
        if (unindexed := backlog.unindexed(connection, requests)) is not None:
            yield connection, unindexed
            return
    backlog.catch_up()
    with database.read() as connection:
        yield connection, []


class _RowsByCode:
    """The outcomes' rows, grouped by the code of their item id."""

    def __init__(self, row_codes: Array) -> None:
        rows = np.flatnonzero(row_codes >= 0)
        self._rows = rows[np.argsort(row_codes[rows], kind="stable")]
        self.counts = np.bincount(row_codes[rows])
        self._ends = np.cumsum(self.counts)

    def pair(self, found: Array) -> Array:
        """Repeats each (key, position, code) for every row with that code, and puts the row in its place."""
        counts = self.counts[found[:, 2]]
        pairs = np.repeat(found, counts, axis=0)
        from_end = np.repeat(np.cumsum(counts), counts) - np.arange(len(pairs))
        pairs[:, 2] = self._rows[self._ends[pairs[:, 2]] - from_end]
        return pairs


def _ambiguities(outcome_rows: OutcomeRows, counts: Array) -> Iterator[Fault]:
    for row in np.flatnonzero(counts > 1):
        yield Fault(
            (NOUN, int(row), "item_id"),
            f"{quote(outcome_rows.item_ids[row])} matches {counts[row]} predictions; send a prediction_id, "
            'or since and until to leave one, or "all_matches": true',
        )


def _predictions_of(
    connection: sa.Connection, caller: Caller, predictor: str, codes: Mapping[str, int], candidates: Array
) -> Iterator[Array]:
    """The request key, position and code of each prediction that has one of these ids, some at a time."""
    sizes = sa.select(requests.c.key, requests.c["items"]).where(
        visible(caller, requests, predictor=predictor)
    )
    for start in range(0, len(candidates), KEYS_AT_ONCE):
        some = one_of(connection, requests.c.key, candidates[start : start + KEYS_AT_ONCE].tolist())
        for piece in batches(connection.execute(sizes.where(some)).all(), lambda row: row[1], ITEMS_AT_ONCE):
            own = one_of(connection, requests.c.key, (row.key for row in piece))
            query = sa.select(*requests.c["key", "item_ids"]).where(own)
            found = [
                (key, position, codes[item_id])
                for key, listed in connection.execute(query).all()
                for position, item_id in enumerate(from_json(listed or "[]"))
                if item_id in codes
            ]
            yield np.array(found, np.int64).reshape(-1, 3)
