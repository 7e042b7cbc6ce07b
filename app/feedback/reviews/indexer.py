"""The backlog's step that takes decided predictions out of the open queue."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import sqlalchemy as sa

from app.conformal.batch import Array
from app.feedback.reviews.tables import reviews
from app.serving.indexes import facts
from app.storage.backlog import Work
from app.storage.bulk import one_of

_CHANGE = np.dtype([(name, facts.FACT[name]) for name in ("key", "position", "reviewed")])


def changes(
    connection: sa.Connection, column: str, keys: Iterable[int], but: Iterable[int] = ()
) -> dict[tuple[str, int], Array]:
    """What the reviews with these values in a column say, by predictor and revision."""
    found = defaultdict(list)
    where = one_of(connection, reviews.c[column], keys), ~one_of(connection, reviews.c.key, but)
    for row in connection.execute(sa.select(reviews).where(*where)):
        found[row.predictor, row.revision].append((row.request_key, row.position, True))
    return {source: np.array(entries, _CHANGE) for source, entries in found.items()}


def index_reviews(connection: sa.Connection, work: Work) -> None:
    if keys := work.keys.get(reviews.name):
        facts.update(connection, changes(connection, "key", keys))
