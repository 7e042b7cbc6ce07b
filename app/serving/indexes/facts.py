"""The index of facts, which searches and reports read in place of the records.

A fact is a few bytes about one prediction. Facts travel as arrays of FACT with the shape (predictions,),
and are stored in blocks. A tag is the hash of a field and a value; it finds the blocks that have that value.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from app.conformal.batch import Array, Bools
from app.conformal.policy import ACTIONS, CONDITIONS, REVIEW
from app.serving.indexes.tables import OPEN_BELOW, block_tags, fact_blocks, group_names
from app.serving.predictions.stored import places
from app.storage import bulk
from app.storage.packing import from_json, short_hash, to_json

FACT = np.dtype(
    [
        ("key", "<i8"),
        ("position", "<u4"),
        ("condition", "u1"),
        ("action", "u1"),
        ("size", "<f8"),
        ("group", "<i8"),  # This is the group's tag, or NONE.
        # "covered" is the share of the true labels that the answer holds, and NaN until there is an outcome.
        ("covered", "<f4"),
        ("label", "<i8"),  # This is the true class's tag, NEW if it is none of the classes, or NONE.
        # The low bits hold DECIDED, SPOT_CHECK and WRONG. The high four count the extra alphas that missed.
        ("review", "u1"),
    ]
)
NONE = -1
NEW = -2
OUTSIDE = -3
"""In `label`, for an adaptive prediction whose outcome lies outside the bounds."""
DECIDED, SPOT_CHECK, WRONG = 1, 2, 4
_SHARING_A_BYTE = {"review": (0, 0xF0), "others_missed": (4, 0x0F)}
"""The fields of a change that go into `review`: how far each is shifted, and which bits it leaves alone."""
BLOCK_FACTS = 2048
BLOCKS_AT_ONCE = 64
LOW_BITS = 0x3FFF


class Source(NamedTuple):
    """A source is the revision that made all the predictions of a block."""

    project: str
    predictor: str
    revision: int
    model_version: str
    calibration_id: str

    @classmethod
    def of(cls, row: sa.Row[Any]) -> "Source":
        return cls(row.project, row.predictor, row.revision, row.model_version, row.calibration_id)


@lru_cache(maxsize=16384, typed=True)
def tag(field: str, value: object) -> int:
    if field == "queued":  # A block with a spot check has this tag too, so it finds the whole queue.
        field, value = "action", "review"
    return short_hash(f"{field}={value}")


def add_groups(connection: sa.Connection, names: Sequence[str]) -> None:
    """Stores the names behind these groups' tags, unless they are known."""
    by_tag = {tag("group", name): name for name in names}
    known = sa.select(group_names.c.tag).where(bulk.one_of(connection, group_names.c.tag, by_tag))
    unknown = sorted(by_tag.keys() - set(connection.scalars(known)))
    bulk.insert(connection, group_names, [(its_tag, to_json(by_tag[its_tag])) for its_tag in unknown])


def names_of_groups(connection: sa.Connection, tags: list[int]) -> list[str]:
    query = sa.select(group_names).where(bulk.one_of(connection, group_names.c.tag, tags))
    found = {row.tag: row.name for row in connection.execute(query)}
    return [from_json(found[its_tag]) for its_tag in tags]


def new(
    keys: Array, positions: Array, verdicts: Array, groups: Sequence[str], codes: Array, checked: Array | None
) -> Array:
    """Returns facts with no outcome or review yet. Arrays are (n,); `codes` index `groups`, or are -1."""
    facts, shared = np.empty(len(keys), FACT), ["condition", "action", "size"]
    facts["key"], facts["position"], facts[shared] = keys, positions, verdicts[shared]
    facts["covered"], facts["label"], facts["review"] = (
        np.nan,
        NONE,
        0 if checked is None else checked * SPOT_CHECK,
    )
    facts["group"] = np.array([*(tag("group", name) for name in groups), NONE])[codes] if groups else NONE
    return facts


def tags_of(source: Source, facts: Array) -> set[int]:
    tags = {tag(field, value) for field, value in zip(Source._fields, source, strict=True)}
    conditions, taken = facts["condition"].tobytes(), facts["action"].tobytes()
    tags.update(tag("condition", name) for code, name in enumerate(CONDITIONS) if code in conditions)
    actions = {name for code, name in enumerate(ACTIONS) if code in taken}
    actions |= {"review"} if (has_spot_checks := (facts["review"] & SPOT_CHECK).any()) else set()
    tags.update(tag("action", action) for action in actions)
    later = [("reviewed", True), ("reviewed", False)] if "review" in actions else []
    later += [("checked", True)] if has_spot_checks else []
    later += [] if np.isnan(facts["covered"]).all() else [("covered", True), ("covered", False)]
    tags.update(tag(field, value) for field, value in later if matches(facts, {field: value}).any())
    return tags.union(facts["group"][facts["group"] != NONE].tolist())


def matches(facts: Array, wanted: Mapping[str, Any]) -> Bools:
    """Returns which facts pass the filters, (predictions,). The caller checks the fields of `Source`."""
    mask = np.ones(len(facts), bool)
    for field, value in wanted.items():
        if field in ("condition", "action"):
            mask &= facts[field] == (CONDITIONS if field == "condition" else ACTIONS).index(value)
        elif field == "group":
            mask &= facts["group"] == tag("group", value)
        elif field == "covered":
            mask &= facts["covered"] == 1 if value else facts["covered"] < 1
        elif field in ("queued", "reviewed"):
            mask &= (facts["action"] == REVIEW) | (facts["review"] & SPOT_CHECK > 0)
            mask &= field == "queued" or (facts["review"] & DECIDED > 0) == value
        elif field == "checked":
            mask &= facts["review"] & (SPOT_CHECK | DECIDED) == SPOT_CHECK | DECIDED
    return mask


def places_of(tags: Array, known: Sequence[int]) -> Array:
    """Returns the position in `known` of each of `tags`, (n,), or -1 for one that is not there."""
    listed = np.array(known, np.int64)
    # A tag is a hash, so its low bits nearly always find it. A search settles the rest.
    by_low_bits = np.zeros(LOW_BITS + 1, np.int64)
    by_low_bits[listed & LOW_BITS] = np.arange(len(listed))
    found = by_low_bits.take(tags & LOW_BITS)
    rest, order = np.flatnonzero(listed.take(found) != tags), np.argsort(listed)
    nearest = order.take(np.searchsorted(listed[order], tags[rest]), mode="clip")
    found[rest] = np.where(listed[nearest] == tags[rest], nearest, -1)
    return found


def unpack(blocks: Sequence[sa.Row[Any]]) -> Array:
    return np.frombuffer(b"".join(block.facts for block in blocks), FACT)


def add(connection: sa.Connection, added: dict[Source, Array]) -> None:
    """Stores new facts, which come sorted by key. They join their source's open block, if it has one."""
    still_open = sa.select(fact_blocks).where(
        fact_blocks.c.predictions < sa.literal_column(str(OPEN_BELOW)),
        fact_blocks.c.predictor.in_({source.predictor for source in added}),
    )
    reopened = []
    for block in connection.execute(still_open).all():
        if (source := Source.of(block)) in added:
            joined = np.frombuffer(block.facts + added[source].tobytes(), FACT)
            added[source] = joined.take(np.argsort(joined["key"], kind="stable"))
            reopened.append(block.last_key)
    replace(connection, reopened, [(source, part) for source, facts in added.items() for part in _cut(facts)])


def _cut(facts: Array) -> Iterator[Array]:
    """Cuts facts into blocks. No request is split, and only the last block can be small."""
    while len(facts) >= 2 * BLOCK_FACTS:
        end = int(np.searchsorted(facts["key"], facts["key"][BLOCK_FACTS], "right"))
        yield facts[:end]
        facts = facts[end:]
    if len(facts):
        yield facts


def replace(connection: sa.Connection, old: Sequence[int], blocks: Sequence[tuple[Source, Array]]) -> None:
    for table in (fact_blocks, block_tags) if old else ():
        connection.execute(table.delete().where(bulk.one_of(connection, table.c.last_key, old)))
    rows = [rows_for(source, facts) for source, facts in blocks if len(facts)]
    bulk.insert(connection, fact_blocks, [block for block, _ in rows])
    bulk.insert(connection, block_tags, sorted(its_tag for _, tags in rows for its_tag in tags))


def rows_for(source: Source, facts: Array) -> tuple[tuple[Any, ...], list[tuple[int, int, int]]]:
    """Returns a block's row of `fact_blocks`, and its rows of `block_tags`."""
    first, last = int(facts["key"][0]), int(facts["key"][-1])
    tags = [(its_tag, last, first) for its_tag in tags_of(source, facts)]
    return (last, first, *source, len(facts), facts.tobytes()), tags


def read(connection: sa.Connection, last_keys: Sequence[int]) -> Sequence[sa.Row[Any]]:
    query = sa.select(fact_blocks).where(bulk.one_of(connection, fact_blocks.c.last_key, last_keys))
    return connection.execute(query.order_by(fact_blocks.c.last_key)).all()


def blocks_holding(connection: sa.Connection, keys: Array, *where: Any) -> Iterator[Sequence[sa.Row[Any]]]:
    """Yields the blocks whose range holds any of these sorted request keys, (n,), a few at a time."""
    query = sa.select(fact_blocks.c.first_key, fact_blocks.c.last_key).where(
        *where, fact_blocks.c.last_key >= int(keys[0]), fact_blocks.c.first_key <= int(keys[-1])
    )
    first, last = np.array([tuple(row) for row in connection.execute(query)], np.int64).reshape(-1, 2).T
    last_keys = last[np.searchsorted(keys, first) < np.searchsorted(keys, last, "right")].tolist()
    for start in range(0, len(last_keys), BLOCKS_AT_ONCE):
        yield read(connection, last_keys[start : start + BLOCKS_AT_ONCE])


def apply(facts: Array, changes: Array) -> None:
    """Copies each of `changes`, (n,), into the fact with its key and position. A later change wins."""
    found = places(facts["key"], changes["key"], changes["position"])
    rows = found[found >= 0]
    for field in (changes.dtype.names or ())[2:]:
        values = changes[field][found >= 0]
        if field in _SHARING_A_BYTE:
            shift, kept = _SHARING_A_BYTE[field]
            facts["review"][rows] = facts["review"][rows] & kept | values << shift
        else:
            facts[field][rows] = values


def others_missed(facts: Array) -> Array:
    return np.asarray(facts["review"] >> _SHARING_A_BYTE["others_missed"][0])


def update(connection: sa.Connection, by_revision: Mapping[tuple[str, str, int], Array]) -> None:
    for revision, unordered in by_revision.items():
        changes = unordered.take(np.argsort(unordered["key"], kind="stable"))
        keys = np.ascontiguousarray(changes["key"])
        where = [
            fact_blocks.c[field] == value for field, value in zip(Source._fields, revision, strict=False)
        ]
        for blocks in blocks_holding(connection, keys, *where):
            changed = [(Source.of(block), unpack([block]).copy()) for block in blocks]
            for block, (_, facts) in zip(blocks, changed, strict=True):
                apply(facts, changes[slice(*np.searchsorted(keys, [block.first_key, block.last_key + 1]))])
            replace(connection, [block.last_key for block in blocks], changed)


def remove(connection: sa.Connection, project: str, keys: Array) -> None:
    """Removes the facts of a project's requests, whose keys are sorted, and the groups that only they had."""
    for blocks in blocks_holding(connection, keys, fact_blocks.c.project == project):
        old = [(Source.of(block), unpack([block])) for block in blocks]
        kept = [(source, facts[~np.isin(facts["key"], keys)]) for source, facts in old]
        replace(connection, [block.last_key for block in blocks], kept)
        its_groups = bulk.one_of(connection, group_names.c.tag, np.unique(unpack(blocks)["group"]).tolist())
        is_used = sa.exists().where(block_tags.c.tag == group_names.c.tag)
        connection.execute(group_names.delete().where(its_groups, ~is_used))
