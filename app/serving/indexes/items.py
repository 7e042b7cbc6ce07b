"""The item index, which leads from a caller's item id or unit to the requests that hold it.

Ids arrive in random order, so a B-tree would touch a page for each. This index writes sorted runs of entries
instead, each an array of ENTRY with the shape (entries,), and merges them eight at a time. Different ids can
share a hash, so whoever uses the index checks the records.
"""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, Literal

import numpy as np
import sqlalchemy as sa

from app.access.callers import Caller
from app.conformal.batch import Array
from app.serving.indexes.tables import item_pages, item_runs
from app.storage import bulk, wiping
from app.storage.backlog import require_indexes
from app.storage.tables import DEFAULT_PROJECT

ENTRY = np.dtype([("hash", "<u4"), ("key", "<i8")])
PAGE_ENTRIES = 512
PAGE_BITS = 20
MERGE_WIDTH = 8
# Runs of this tier are never merged again, which bounds the memory and the time of any one merge.
LAST_TIER = 3


Field = Literal["item_id", "unit"]
FIELDS: dict[Field, str] = {"item_id": "item_ids", "unit": "item_units"}
"""The column of `requests` that holds each field."""


def hashes(project: str, field: Field, names: Iterable[str]) -> Array:
    """Each project and field starts its hashes from a value of its own, so that their names rarely meet."""
    start = (
        0 if (project, field) == (DEFAULT_PROJECT, "item_id") else zlib.crc32(f"{project} {field}".encode())
    )
    return np.fromiter(map(zlib.crc32, map(str.encode, names), repeat(start)), "<u4")


def entries_of(project: str, field: Field, names: Sequence[str | None], keys: Array) -> Array:
    """Returns an entry for each item that has a name. `keys`, (items,), gives each item's request."""
    named: Sequence[Any] = names
    if not all(names):
        keys = keys[[name is not None for name in names]]
        named = [name for name in names if name is not None]
    entries = np.empty(len(keys), ENTRY)
    entries["hash"], entries["key"] = hashes(project, field, named), keys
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
    bits = (len(entries) // PAGE_ENTRIES).bit_length()
    ends = np.cumsum(np.bincount(page_ids(0, bits, entries["hash"]))).tolist()
    pages = [
        (run_id << PAGE_BITS | page, entries[start:end].tobytes())
        for page, (start, end) in enumerate(zip([0, *ends], ends, strict=False))
        if end > start
    ]
    run = run_id, len(entries), bits, int(entries["key"].min()), int(entries["key"].max())
    bulk.insert(connection, item_runs, [run])
    bulk.insert(connection, item_pages, pages)


def page_ids(run_id: int, bits: int, some_hashes: Array) -> Array:
    return run_id << PAGE_BITS | some_hashes.astype(np.int64) >> 32 - bits


def _runs_within(keys: range) -> Any:
    return sa.select(item_runs).where(item_runs.c.last_key >= keys.start, item_runs.c.first_key < keys.stop)


def remove(connection: sa.Connection, keys: Array) -> None:
    """Removes all the entries of these requests, whose keys are sorted."""
    for run in connection.execute(_runs_within(range(int(keys[0]), int(keys[-1]) + 1))).all():
        entries = np.frombuffer(take(connection, run), ENTRY)
        if len(kept := entries[~np.isin(entries["key"], keys)]):
            write(connection, run.id, kept)
        wiping.note(connection, item_pages, run.id << PAGE_BITS, run.id + 1 << PAGE_BITS)


def remove_entries(connection: sa.Connection, entries: Array) -> None:
    """Removes a few entries from their pages. A run keeps its number of pages and its range of keys."""
    keys = range(int(entries["key"].min()), int(entries["key"].max()) + 1)
    for run in connection.execute(_runs_within(keys)).all():
        near = entries[(entries["key"] >= run.first_key) & (entries["key"] <= run.last_key)]
        by_page, left = defaultdict[int, Counter[Any]](Counter), run.entries
        for page_id, entry in zip(
            page_ids(run.id, run.bits, near["hash"]).tolist(), near.tolist(), strict=True
        ):
            by_page[page_id][entry] += 1
        some = bulk.one_of(connection, item_pages.c.id, by_page)
        for page in connection.execute(item_pages.select().where(some)).all():
            held = np.frombuffer(page.entries, ENTRY)
            # Another name of the same request may have the same hash, so only so many equal entries go.
            gone = [
                i for e, n in by_page[page.id].items() for i in np.flatnonzero(held == np.array(e, ENTRY))[:n]
            ]
            if gone:
                kept, left = np.delete(held, gone).tobytes(), left - len(gone)
                connection.execute(item_pages.update().where(item_pages.c.id == page.id).values(entries=kept))
                wiping.note(connection, item_pages, page.id)
        connection.execute(item_runs.update().where(item_runs.c.id == run.id).values(entries=left))
        if not left:
            take(connection, run)


def candidates(
    connection: sa.Connection, caller: Caller, field: Field, names: Iterable[str], keys: range
) -> Array:
    """Returns the keys of requests that may hold one of these names, (n,), newest first. Use one snapshot."""
    require_indexes(connection)
    wanted = np.unique(hashes(caller.project, field, names)).astype(np.int64)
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
