"""The checks that compare the indexes with the records that they are derived from.

Indexes are outside the chain, but a false one could hide a record from a search or bend a report.
"""

import secrets
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import chain
from typing import Any

import numpy as np
import sqlalchemy as sa

from app.audit.verify.checks import Progress, checking, count, name_of, pages
from app.conformal.batch import Array
from app.errors import Broken
from app.feedback import indexer as feedback
from app.serving.indexes import facts, items
from app.serving.indexes.indexer import derive
from app.serving.indexes.tables import block_tags, fact_blocks, group_names, item_pages, item_runs
from app.serving.tables import requests
from app.storage import backlog
from app.storage.backlog import Work
from app.storage.bulk import batches, one_of
from app.storage.idempotency import HALF
from app.storage.packing import from_json
from app.storage.record_keys import MAX_KEY, key_aged
from app.storage.tables import idempotency

FACTS_AT_ONCE = 20_000
# The shortest life that an idempotency key can be given, less an hour for clocks that differ.
SURELY_REMEMBERED = timedelta(hours=23)
_SENT = sa.func.substr(requests.c.idempotency, 1, HALF)


class _Checksum:
    """This sums pairs of numbers in any order. Its factors are random, so nobody can prepare a match."""

    def __init__(self) -> None:
        self._factors = [np.uint64(secrets.randbits(64) | 1) for _ in range(3)]
        self.balance = 0

    def add(self, sign: int, first: Array, second: Array) -> None:
        """Adds the pairs in two arrays of the shape (n,), or with a `sign` of -1 takes them away."""
        mixed = first.astype(np.uint64) * self._factors[0] + second.astype(np.uint64) * self._factors[1] + 1
        for _ in range(2):
            mixed = (mixed ^ mixed >> 32) * self._factors[2]
        self.balance = (self.balance + sign * int(mixed.sum())) % 2**64


def check_indexes(connection: sa.Connection, unsealed: Work, progress: Progress) -> bool:
    """Returns False, having checked nothing, during a rebuild: nothing is answered from the indexes then."""
    try:
        with checking("an index"):
            done, needed, newest = backlog.progress(connection)
            if done < needed:
                return False
            waiting = backlog.sealed_between(connection, done, newest)
            for table, keys in unsealed.items():
                waiting[table] += keys
            _check_predictions(connection, waiting, progress)
            _check_idempotency(connection)
    except backlog.IndexesBehind as fault:
        raise Broken(f"the index {fault.reason}") from None
    except Broken as fault:
        raise Broken(f"{fault}; run `coverset reindex`") from fault
    return True


def _check_predictions(connection: sa.Connection, waiting: Work, progress: Progress) -> None:
    """`waiting` holds the records that are still to be indexed."""
    entries, indexed, tags = _Checksum(), _Checksum(), 0
    total = count(connection, fact_blocks)
    every_block = chain.from_iterable(pages(connection, fact_blocks))
    for blocks in batches(every_block, lambda block: len(block.facts), FACTS_AT_ONCE * facts.FACT.itemsize):
        tags += _check_blocks(connection, blocks, waiting, entries)
        found = facts.unpack(blocks)
        firsts = found["key"][found["position"] == 0]
        indexed.add(1, firsts, firsts)
        progress("Indexes", len(blocks), total)
    for keys in _request_keys(connection, waiting):
        indexed.add(-1, keys, keys)
    if indexed.balance:
        raise Broken(f"the index fact_blocks {_miscounted(connection, waiting)}")
    if tags != count(connection, block_tags):
        raise Broken("the index block_tags has rows that belong to no block")
    _check_item_index(connection, entries)
    for page in pages(connection, group_names):
        if any(facts.tag("group", from_json(row.name)) != row.tag for row in page):
            raise Broken("the index group_names gives a group another name")


def _check_blocks(
    connection: sa.Connection, blocks: Sequence[sa.Row[Any]], waiting: Work, entries: _Checksum
) -> int:
    """Compares blocks and their tags with the records, and returns the number of those tags."""
    keys = np.unique(facts.unpack(blocks)["key"]).tolist()
    derived = derive(connection, keys)
    entries.add(1, derived.entries["hash"], derived.entries["key"])
    named = one_of(connection, group_names.c.tag, (facts.tag("group", name) for name in derived.groups))
    if count(connection, group_names, named) != len(derived.groups):
        raise Broken("the index group_names lacks a group")
    for kind in feedback.SETS:
        later = one_of(connection, kind.c.key, waiting[kind.name])
        changes = feedback.changes(connection, kind, one_of(connection, kind.c.request_key, keys), ~later)
        for source, expected in derived.facts.items():
            if source[:3] in changes:
                facts.apply(expected, changes[source[:3]])

    tagged = sa.select(block_tags).where(
        one_of(connection, block_tags.c.last_key, (b.last_key for b in blocks))
    )
    tags, seen = set(map(tuple, connection.execute(tagged))), 0
    for block in blocks:
        source, found = facts.Source.of(block), facts.unpack([block])
        expected = derived.facts.get(source, found[:0])
        expected = expected[np.isin(expected["key"], found["key"])]
        row, its_tags = facts.rows_for(source, expected) if len(expected) else ((), [])
        if row != tuple(block) or not tags.issuperset(its_tags):
            same = [a.tobytes() == b.tobytes() for a, b in zip(found, expected, strict=False)]
            key = int(found["key"][same.index(False) if False in same else 0])
            table = "block_tags" if row == tuple(block) else "fact_blocks"
            raise Broken(f"the index {table} does not match {name_of(requests.name, key)}")
        seen += len(its_tags)
    return seen


def _request_keys(connection: sa.Connection, waiting: Work) -> Iterator[Array]:
    """Yields the keys of the requests that should be indexed by now, in arrays of the shape (n,)."""
    query = first = sa.select(requests.c.key).order_by(requests.c.key).limit(FACTS_AT_ONCE)
    while keys := connection.scalars(query).all():
        yield np.setdiff1d(keys, np.array(waiting[requests.name], np.int64), assume_unique=True)
        query = first.where(requests.c.key > keys[-1])


def _miscounted(connection: sa.Connection, waiting: Work) -> str:
    for keys in filter(len, _request_keys(connection, waiting)):
        for blocks in facts.blocks_holding(connection, keys):
            keys = np.setdiff1d(keys, facts.unpack(blocks)["key"])
        if len(keys):
            return f"lacks {name_of(requests.name, int(keys[0]))}"
    return "holds a request twice"


def _check_item_index(connection: sa.Connection, entries: _Checksum) -> None:
    runs = {run.id: run for run in connection.execute(sa.select(item_runs))}
    held = dict.fromkeys(runs, (0, MAX_KEY, 0))
    for some in pages(connection, item_pages):
        for page in some:
            run, found = runs.get(page.id >> items.PAGE_BITS), np.frombuffer(page.entries, items.ENTRY)
            if run is None or (items.page_ids(run.id, run.bits, found["hash"]) != page.id).any():
                raise Broken(f"the index item_pages has entries in the wrong place, in page {page.id}")
            entries.add(-1, found["hash"], found["key"])
            size, first, last = held[run.id]
            held[run.id] = size + len(found), found["key"].min(initial=first), found["key"].max(initial=last)
    if entries.balance:
        raise Broken("the index item_pages does not match the item ids and units in the records")
    # A search skips a run by its range of keys, so a false range would hide records.
    for run in runs.values():
        size, first, last = held[run.id]
        if (
            size != run.entries
            or first < run.first_key
            or last > run.last_key
            or not 0 <= run.bits <= items.PAGE_BITS
        ):
            raise Broken(f"the index item_runs does not match the pages of run {run.id}")


def false_claims() -> sa.Select[Any]:
    """Selects the remembered idempotency keys that lead to a request which came with another."""
    query = sa.select(requests.c.key, idempotency.c.digest).where(idempotency.c.request_key == requests.c.key)
    # An erasure removes the digest from a request, and leaves the claim until it expires.
    return query.where(_SENT.is_distinct_from(idempotency.c.digest), requests.c.item_erased.is_(None))


def missing_claims(age: timedelta) -> sa.Select[Any]:
    """Selects the requests, up to this age, whose idempotency key is not remembered."""
    return sa.select(requests.c.key, _SENT.label("digest")).where(
        requests.c.key >= key_aged(age),
        requests.c.idempotency.is_not(None),
        ~sa.exists().where(idempotency.c.request_key == requests.c.key, idempotency.c.digest == _SENT),
    )


def _check_idempotency(connection: sa.Connection) -> None:
    for query, fault in ((false_claims(), "does not match"), (missing_claims(SURELY_REMEMBERED), "lacks")):
        if key := connection.scalar(query.limit(1)):
            raise Broken(f"the index idempotency {fault} {name_of(requests.name, key)}")
