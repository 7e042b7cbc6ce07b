"""The item index, which leads from a caller's item id to the requests that hold it.

Ids arrive in random order, so a B-tree would touch a page for each. This index writes sorted runs of entries
instead, each an array of ENTRY with the shape (entries,), and merges them eight at a time. Different ids can
share a hash, so whoever uses the index checks the records.
"""

import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from app.conformal.batch import Array
from app.serving.indexes.tables import item_pages, item_runs
from app.storage import bulk
from app.storage.backlog import require_indexes

ENTRY = np.dtype([("hash", "<u4"), ("key", "<i8")])
PAGE_ENTRIES = 512
PAGE_BITS = 20
MERGE_WIDTH = 8
# Runs of this tier are never merged again, which bounds the memory and the time of any one merge.
LAST_TIER = 3


def hashes(item_ids: Iterable[str]) -> Array:
    return np.fromiter(map(zlib.crc32, map(str.encode, item_ids)), "<u4")


def entries_of(item_ids: Sequence[str | None], keys: Array) -> Array:
    """Returns an entry for each item that has an id. `keys`, (items,), names each item's request."""
    named: Sequence[Any] = item_ids
    if not all(item_ids):
        keys = keys[[item_id is not None for item_id in item_ids]]
        named = [item_id for item_id in item_ids if item_id is not None]
    entries = np.empty(len(keys), ENTRY)
    entries["hash"], entries["key"] = hashes(named), keys
    return entries


def _tier(entries: int) -> int:
    """A run's tier is 0 below 4,096 entries, and rises by one for each factor of eight."""
    return ((entries >> 12).bit_length() + 2) // 3


def add(connection: sa.Connection, entries: Array) -> None:
    runs = connection.execute(sa.select(item_runs)).all()
    new_id = max((run.id for run in runs), default=0) + 1
    while (tier := _tier(len(entries))) < LAST_TIER:
        peers = [run for run in runs if _tier(run.entries) == tier]
        if len(peers) < (MERGE_WIDTH - 1 if tier else 1):
            break
        packed = [take(connection, run) for run in peers]
        entries = np.frombuffer(b"".join([*packed, entries.tobytes()]), ENTRY)
        runs = [run for run in runs if run not in peers]
    write(connection, new_id, entries)


def _pages_of(run: sa.Row[Any]) -> Any:
    return item_pages.c.id.between(run.id << PAGE_BITS, (run.id + 1 << PAGE_BITS) - 1)


def take(connection: sa.Connection, run: sa.Row[Any]) -> bytes:
    """Reads a run and removes it."""
    query = sa.select(item_pages.c.entries).where(_pages_of(run)).order_by(item_pages.c.id)
    packed = b"".join(connection.scalars(query))
    connection.execute(item_pages.delete().where(_pages_of(run)))
    connection.execute(item_runs.delete().where(item_runs.c.id == run.id))
    return packed


def write(connection: sa.Connection, run_id: int, entries: Array) -> None:
    entries = entries.take(np.argsort(entries["hash"]))
    bits = bits_for(len(entries))
    ends = np.cumsum(np.bincount(page_ids(0, bits, entries["hash"]))).tolist()
    pages = [
        (run_id << PAGE_BITS | page, entries[start:end].tobytes())
        for page, (start, end) in enumerate(zip([0, *ends], ends, strict=False))
        if end > start
    ]
    run = run_id, len(entries), bits, int(entries["key"].min()), int(entries["key"].max())
    bulk.insert(connection, item_runs, [run])
    bulk.insert(connection, item_pages, pages)


def bits_for(entries: int) -> int:
    return (entries // PAGE_ENTRIES).bit_length()


def page_ids(run_id: int, bits: int, some_hashes: Array) -> Array:
    return run_id << PAGE_BITS | some_hashes.astype(np.int64) >> 32 - bits


def _runs_within(keys: range) -> Any:
    return sa.select(item_runs).where(item_runs.c.last_key >= keys.start, item_runs.c.first_key < keys.stop)


def remove(connection: sa.Connection, keys: Array) -> None:
    for run in connection.execute(_runs_within(range(int(keys[0]), int(keys[-1]) + 1))).all():
        entries = np.frombuffer(take(connection, run), ENTRY)
        if len(kept := entries[~np.isin(entries["key"], keys)]):
            write(connection, run.id, kept)


def candidates(connection: sa.Connection, item_ids: Iterable[str], keys: range) -> Array:
    """Returns the keys of requests that may hold one of these ids, (n,), newest first. Use one snapshot."""
    require_indexes(connection)
    wanted = np.unique(hashes(item_ids)).astype(np.int64)
    pages = [
        page
        for run in connection.execute(_runs_within(keys))
        for page in set(page_ids(run.id, run.bits, wanted).tolist())
    ]
    found = [np.empty(0, np.int64)]
    for start in range(0, len(pages), 1024):
        some = bulk.one_of(connection, item_pages.c.id, pages[start : start + 1024])
        packed = connection.scalars(sa.select(item_pages.c.entries).where(some))
        entries = np.frombuffer(b"".join(packed), ENTRY)
        nearest = wanted.take(np.searchsorted(wanted, entries["hash"]), mode="clip")
        hits = entries["key"][nearest == entries["hash"]]
        found.append(hits[(hits >= keys.start) & (hits < keys.stop)])
    return np.unique(np.concatenate(found))[::-1]
