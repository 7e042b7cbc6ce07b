"""Deriving the indexes' contents from requests, both to store them and for `verify` to compare."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from app.conformal.batch import Array, encode_texts
from app.serving.indexes import facts, items
from app.serving.indexes.facts import Source
from app.serving.predictions.answered import VERDICT
from app.serving.predictions.stored import addresses, joined_texts
from app.serving.tables import requests
from app.storage.backlog import Work
from app.storage.bulk import one_of

_COLUMNS = requests.c[("key", "items", "verdicts", "item_ids", "item_groups", *Source._fields)]


class Derived(NamedTuple):
    facts: dict[Source, Array]
    entries: Array
    groups: list[str]


def derive(connection: sa.Connection, request_keys: Sequence[int]) -> Derived:
    """Returns what the indexes should say about these requests."""
    query = sa.select(*_COLUMNS).where(one_of(connection, requests.c.key, request_keys))
    by_source = defaultdict(list)
    for row in connection.execute(query.order_by(requests.c.key)).all():
        by_source[row[5:]].append(row)
    if not by_source:
        return Derived({}, np.empty(0, items.ENTRY), [])
    keys, counts, verdicts, ids, item_groups, *_ = zip(
        *(r for rows in by_source.values() for r in rows), strict=True
    )

    names, codes = encode_texts(joined_texts(item_groups, counts) or [])
    found = facts.new(*addresses(keys, counts), np.frombuffer(b"".join(verdicts), VERDICT), names, codes)
    ends = np.cumsum([sum(row[1] for row in rows) for rows in by_source.values()])
    id_column = joined_texts(ids, counts)
    return Derived(
        {Source(*source): part for source, part in zip(by_source, np.split(found, ends[:-1]), strict=True)},
        items.entries_of(id_column, found["key"]) if id_column else np.empty(0, items.ENTRY),
        names,
    )


def index_predictions(connection: sa.Connection, work: Work) -> None:
    if request_keys := work.get(requests.name):
        derived = derive(connection, request_keys)
        facts.add(connection, derived.facts)
        if derived.groups:
            facts.add_groups(connection, derived.groups)
        if len(derived.entries):
            items.add(connection, derived.entries)
