"""Deriving the indexes' contents from requests, both to store them and for `verify` to compare."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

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

_COLUMNS = requests.c[
    (
        "key",
        "items",
        "verdicts",
        "item_groups",
        "item_ids",
        "item_units",
        "item_erased",
        "spot_checks",
        *Source._fields,
    )
]


class Derived(NamedTuple):
    facts: dict[Source, Array]
    entries: Array
    groups: list[str]


def derive(connection: sa.Connection, request_keys: Sequence[int]) -> Derived:
    """Returns what the indexes should say about these requests."""
    query = sa.select(*_COLUMNS).where(one_of(connection, requests.c.key, request_keys))
    by_source, by_project = defaultdict(list), defaultdict(list)
    for row in connection.execute(query.order_by(requests.c.key)).all():
        by_source[row[8:]].append(row)
        if row[4] or row[5]:
            by_project[row[8]].append(row)
    if not by_source:
        return Derived({}, np.empty(0, items.ENTRY), [])
    columns = [*zip(*(row for rows in by_source.values() for row in rows), strict=True)]
    (keys, counts, verdicts, groups), flags, checked = columns[:4], columns[7], None
    if any(flags):
        checked = np.frombuffer(
            b"".join(some or bytes(n) for some, n in zip(flags, counts, strict=True)), bool
        )

    names, codes = encode_texts(joined_texts(groups, counts) or [])
    found = facts.new(
        *addresses(keys, counts), np.frombuffer(b"".join(verdicts), VERDICT), names, codes, checked
    )
    ends = np.cumsum([sum(row[1] for row in rows) for rows in by_source.values()])
    entries = [some for project, rows in by_project.items() for some in _entries(project, rows)]
    return Derived(
        {Source(*source): part for source, part in zip(by_source, np.split(found, ends[:-1]), strict=True)},
        np.concatenate([np.empty(0, items.ENTRY), *entries]),
        names,
    )


def _entries(project: str, rows: Sequence[sa.Row[Any]]) -> Iterator[Array]:
    keys, counts, _, _, ids, units, erased, *_ = zip(*rows, strict=True)
    item_keys = np.repeat(np.array(keys, np.int64), counts)
    if names := joined_texts(ids, counts):
        yield items.entries_of(project, "item_id", names, item_keys)
    if names := joined_texts(units, counts):
        if marks := joined_texts(erased, counts):  # Nobody searches for a stand-in.
            names = [None if is_erased else name for name, is_erased in zip(names, marks, strict=True)]
        yield items.entries_of(project, "unit", names, item_keys)


def index_predictions(connection: sa.Connection, work: Work) -> None:
    if request_keys := work.get(requests.name):
        derived = derive(connection, request_keys)
        facts.add(connection, derived.facts)
        if derived.groups:
            facts.add_groups(connection, derived.groups)
        if len(derived.entries):
            items.add(connection, derived.entries)
