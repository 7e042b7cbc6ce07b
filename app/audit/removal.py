"""Removing requests from the database, which archiving and expiry share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from app.access.callers import Caller
from app.feedback.alarms.watches import Watches
from app.serving.indexes import facts, items
from app.serving.tables import requests
from app.storage import wiping
from app.storage.bulk import one_of

# A request takes about this much, and each of its items as much again, besides its outputs and metadata.
ROW_BYTES = 200
SIZE: Any = (
    sa.func.length(requests.c.outputs)
    + sa.func.coalesce(sa.func.length(requests.c.item_metadata), 0)
    + 2 * sa.func.coalesce(sa.func.length(requests.c.item_candidates), 0)
    + ROW_BYTES * (requests.c["items"] + 1)
)


def remove_requests(connection: sa.Connection, watches: Watches, caller: Caller, keys: Sequence[int]) -> int:
    """Removes them and their index entries, and returns how many there were.

    The keys ascend. The transaction holds INDEX_LOCK, and has stored the record that accounts for them.
    """
    watches.raise_floors(connection, caller, keys)
    removed = connection.execute(requests.delete().where(one_of(connection, requests.c.key, keys)))
    facts.remove(connection, caller.project, np.array(keys, np.int64))
    items.remove(connection, np.array(keys, np.int64))
    wiping.note(connection, requests, keys[0], keys[-1])
    return removed.rowcount
