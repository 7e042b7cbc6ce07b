"""Entering outcomes and reviews into the facts about the predictions that they belong to."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import sqlalchemy as sa

from app.conformal.batch import Array
from app.feedback.outcomes.changes import LABEL_WEIGHT, ROW_WEIGHT
from app.feedback.tables import outcomes, reviews
from app.serving.indexes import facts
from app.serving.tables import requests
from app.storage.backlog import Work
from app.storage.bulk import one_of
from app.storage.packing import from_json

LABEL_BYTES = 12  # An entry of `outcomes.labels` has about this many.
# The records of each table set these fields of a fact.
SETS = {outcomes: ("covered", "label", "others_missed"), reviews: ("review",)}
_FLAGS = {
    None: facts.DECIDED,
    1: facts.DECIDED | facts.SPOT_CHECK,
    0: facts.DECIDED | facts.SPOT_CHECK | facts.WRONG,
}
"""A fact's flags after a review, by the review's `was_right`."""


def changes(connection: sa.Connection, table: sa.Table, *where: Any) -> Mapping[tuple[str, str, int], Array]:
    """Returns what these records change, oldest first, as an array (changes,) for each revision."""
    content = [outcomes.c.labels, sa.null()] if table is outcomes else reviews.c["position", "was_right"]
    query = sa.select(*table.c["project", "predictor", "revision", "request_key"], *content).where(*where)
    found: dict[tuple[str, str, int], list[Any]] = defaultdict(list)
    for *revision, key, value, was_right in connection.execute(
        query.order_by(*table.c["request_key", "key"])
    ).all():
        found[tuple(revision)] += (
            _labels(key, value) if table is outcomes else [(key, value, _FLAGS[was_right])]
        )
    types = dict(facts.FACT.descr) | {"others_missed": "u1"}  # type: ignore[arg-type]
    change = np.dtype([(name, types[name]) for name in ("key", "position", *SETS[table])])
    return {revision: np.array(entries, change) for revision, entries in found.items()}


def _labels(key: int, packed: str) -> Iterable[tuple[int, int, float, int, int]]:
    for position, label, share, *more in from_json(packed):
        if more and more[0]:
            its_tag = facts.NEW
        elif more[3:] == [None]:
            its_tag = facts.OUTSIDE
        else:
            its_tag = facts.NONE if type(label) in (float, list, dict) else facts.tag("label", label)
        yield key, position, share, its_tag, more[1] if len(more) > 1 else 0


def weigh(connection: sa.Connection, work: Work) -> int:
    """Estimates the work of indexing these records, counted in predictions."""
    sizes = {
        requests: requests.c["items"],
        outcomes: ROW_WEIGHT + sa.func.length(outcomes.c.labels) // LABEL_BYTES * LABEL_WEIGHT,
    }
    weight = sum(map(len, work.values()))
    for table, size in sizes.items():
        own = one_of(connection, table.c.key, work.get(table.name, ()))
        weight += connection.scalar(sa.select(sa.func.sum(size)).where(own)) or 0
    return weight


def index_feedback(connection: sa.Connection, work: Work) -> None:
    for table in SETS:
        if keys := work.get(table.name):
            facts.update(connection, changes(connection, table, one_of(connection, table.c.key, keys)))
