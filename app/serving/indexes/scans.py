"""Finding a project's facts by the tags of their blocks. Blocks move, so each call needs one snapshot."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from app.access.callers import Caller, filters, visible
from app.conformal.batch import Array
from app.conformal.procedures.base import Procedure
from app.serving.indexes.facts import BLOCKS_AT_ONCE, FACT, NEW, OUTSIDE, matches, read, tag, unpack
from app.serving.indexes.tables import block_tags, fact_blocks
from app.serving.tables import revisions
from app.storage.backlog import require_indexes
from app.storage.bulk import batches

LABELLED_BLOCKS_AT_ONCE = 16
# About this many fit into a processor's cache.
FACTS_AT_ONCE = 50_000


def _tagged(caller: Caller, wanted: Mapping[str, Any], keys: range) -> sa.Select[int]:
    """Selects the last keys of the blocks that may hold a match. Put the rarest filter first."""
    first, *others = (tag(field, value) for field, value in filters(caller, wanted).items())
    query = sa.select(block_tags.c.last_key).where(
        block_tags.c.tag == first, block_tags.c.last_key >= keys.start, block_tags.c.first_key < keys.stop
    )
    for its_tag in others:
        other = block_tags.alias()
        query = query.where(
            sa.exists().where(other.c.tag == its_tag, other.c.last_key == block_tags.c.last_key)
        )
    return query


def matching_requests(
    connection: sa.Connection, caller: Caller, wanted: Mapping[str, Any], keys: range
) -> Iterator[Array]:
    """Yields the keys of matching requests, (n,), newest first."""
    require_indexes(connection)
    newest_first = _tagged(caller, wanted, keys).order_by(block_tags.c.last_key.desc())
    query, step, held = newest_first, 2, np.empty(0, np.int64)
    while last_keys := connection.scalars(query.limit(step)).all():
        facts = unpack(read(connection, last_keys))
        found = facts["key"][matches(facts, wanted)]
        held = np.sort(np.concatenate([held, found[(found >= keys.start) & (found < keys.stop)]]))
        held = held[np.diff(held, prepend=-1) != 0]
        # Blocks overlap in time, but every block still to come ends before this one does.
        settled = held >= last_keys[-1]
        yield held[settled][::-1]
        held = held[~settled]
        query, step = newest_first.where(block_tags.c.last_key < last_keys[-1]), min(2 * step, BLOCKS_AT_ONCE)
    yield held[::-1]


def scan(
    connection: sa.Connection, caller: Caller, wanted: Mapping[str, Any], keys: range
) -> Iterator[Array]:
    """Yields the facts of whole revisions within a window, oldest first, a bounded piece at a time."""
    require_indexes(connection)
    query = sa.select(*fact_blocks.c["last_key", "predictions"]).order_by(fact_blocks.c.last_key)
    sizes = connection.execute(query.where(fact_blocks.c.last_key.in_(_tagged(caller, wanted, keys)))).all()
    for some in batches(sizes, lambda block: block.predictions, FACTS_AT_ONCE):
        facts = unpack(blocks := read(connection, [block.last_key for block in some]))
        if any(later.first_key < block.last_key for block, later in pairwise(blocks)):
            facts = facts.take(np.argsort(facts["key"], kind="stable"))
        yield facts[bisect_left(facts["key"], keys.start) : bisect_left(facts["key"], keys.stop)]


def span(connection: sa.Connection, caller: Caller, wanted: Mapping[str, Any], keys: range) -> range:
    """Returns the part of a window that holds matching blocks."""
    ends = sa.func.min(block_tags.c.first_key), sa.func.max(block_tags.c.last_key)
    first, last = connection.execute(_tagged(caller, wanted, keys).with_only_columns(*ends)).one()
    return range(0) if first is None else range(max(first, keys.start), min(last + 1, keys.stop))


@cache
def _has_outcomes(blocks: sa.Table) -> sa.Exists:
    other, either = block_tags.alias(), [tag("covered", True), tag("covered", False), tag("checked", True)]
    return sa.exists().where(other.c.tag.in_(either), other.c.last_key == blocks.c.last_key)


def coverage_sums(
    connection: sa.Connection, caller: Caller, wanted: Mapping[tuple[str, str], Procedure]
) -> dict[Any, Array]:
    """Counts the outcomes, and adds up their covered shares, for each pair of predictor and calibration."""
    require_indexes(connection)
    query = sa.select(*fact_blocks.c["predictor", "calibration_id", "last_key"])
    found = connection.execute(query.where(visible(caller, fact_blocks), _has_outcomes(fact_blocks)))
    last_keys, sums = (
        [row.last_key for row in found if row[:2] in wanted],
        {pair: np.zeros(2) for pair in wanted},
    )
    for start in range(0, len(last_keys), BLOCKS_AT_ONCE):
        for block in read(connection, last_keys[start : start + BLOCKS_AT_ONCE]):
            facts, pair = unpack([block]), (block.predictor, block.calibration_id)
            covered = wanted[pair].in_scope(facts["covered"].astype(np.float64), facts["size"])
            sums[pair] += (~np.isnan(covered)).sum(), np.nansum(covered)
    return sums


class Labelled(NamedTuple):
    facts: Array
    scanned: int
    """How many facts, labelled or not, were read to find them."""


def _as_tested(blocks: Sequence[sa.Row[Any]], adaptive: set[int]) -> Array:
    """An adaptive threshold's misses are no evidence of drift, unless no threshold could have helped.

    Those would have been misses of the fixed threshold too, so its test stays valid.
    """
    facts = unpack(blocks)
    if adaptive:
        adapts = np.repeat([b.revision in adaptive for b in blocks], [b.predictions for b in blocks])
        facts = facts.copy()
        facts["covered"][adapts & (facts["covered"] == 0) & ~np.isin(facts["label"], (NEW, OUTSIDE))] = 1
    return facts


def labelled(
    connection: sa.Connection, caller: Caller, wanted: Mapping[str, Any], keys: range
) -> Iterator[Labelled]:
    """Yields whole revisions' facts that have an outcome or a decided spot check, in exact order.

    Each piece holds one or more whole requests.
    """
    require_indexes(connection)
    query = _tagged(caller, wanted, keys).add_columns(block_tags.c.first_key).where(_has_outcomes(block_tags))
    own = visible(caller, revisions, predictor=wanted["predictor"], adapt=1)
    adaptive = set(connection.scalars(sa.select(revisions.c.revision).where(own)))
    blocks = sorted(connection.execute(query), key=lambda block: block.first_key)
    held, scanned, step = np.empty(0, FACT), 0, 1
    while blocks:
        found, blocks = read(connection, [block.last_key for block in blocks[:step]]), blocks[step:]
        facts = _as_tested(found, adaptive)
        is_inside = (facts["key"] >= keys.start) & (facts["key"] < keys.stop)
        held = np.concatenate(
            [
                held,
                facts.compress(is_inside & (~np.isnan(facts["covered"]) | matches(facts, {"checked": True}))),
            ]
        )
        held = held.take(np.argsort(held["key"], kind="stable"))
        scanned, step = scanned + int(is_inside.sum()), min(2 * step, LABELLED_BLOCKS_AT_ONCE)
        # Blocks overlap in time, so only what lies before the next one is settled.
        if end := int(np.searchsorted(held["key"], blocks[0].first_key)) if blocks else len(held):
            yield Labelled(held[:end], scanned)
            held, scanned = held[end:], 0
