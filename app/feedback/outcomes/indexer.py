"""The backlog's step that enters new outcomes into the facts."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import sqlalchemy as sa

from app.conformal.batch import Array
from app.feedback.outcomes.tables import outcomes
from app.serving.indexes import facts
from app.storage.backlog import Work
from app.storage.bulk import one_of
from app.storage.packing import from_json

_CHANGE = np.dtype([(name, facts.FACT[name]) for name in ("key", "position", "covered", "label")])


def changes(
    connection: sa.Connection, column: str, keys: Iterable[int], but: Iterable[int] = ()
) -> dict[tuple[str, int], Array]:
    """What the outcomes with these values in a column say, by predictor and revision, oldest first."""
    query = sa.select(*outcomes.c["predictor", "revision", "request_key", "labels"])
    query = query.where(
        one_of(connection, outcomes.c[column], keys), ~one_of(connection, outcomes.c.key, but)
    ).order_by(*outcomes.c["request_key", "key"])
    found: dict[tuple[str, int], list[Any]] = defaultdict(list)
    for predictor, revision, key, labels in connection.execute(query).all():
        found[predictor, revision] += [
            (key, position, share, facts.NONE if type(label) in (float, list) else facts.tag("label", label))
            for position, label, share in from_json(labels)
        ]
    return {source: np.array(entries, _CHANGE) for source, entries in found.items()}


def index_outcomes(connection: sa.Connection, work: Work) -> None:
    if keys := work.keys.get(outcomes.name):
        facts.update(connection, changes(connection, "key", keys))
