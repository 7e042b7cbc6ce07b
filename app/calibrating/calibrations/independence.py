"""Checks that each example is a separate draw, as far as ids and units can show it."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from app.conformal.batch import Array, Batch, Texts, blocks
from app.conformal.procedures.rule import Rule
from app.errors import Code, Fault, invalid, quote


def check(examples: Batch, rule: Rule) -> None:
    if examples.ids and None in examples.ids:
        advice = "is missing, though other examples have one; give every example an id, or none"
        rows = (row for row, name in enumerate(examples.ids) if name is None)
        raise invalid(Fault(("examples", row, "id"), advice) for row in rows)
    _refuse_repeats(examples.ids, "id", "duplicate_id", "send each example once")
    if rule.per_unit is None:
        advice = 'rows of one unit are not independent; keep one, or set per_unit to "sample" or "max"'
        _refuse_repeats(examples.units, "unit", "repeated_unit", advice)


def _refuse_repeats(names: Texts | None, field: str, code: Code, advice: str) -> None:
    if not names:
        return

    def faults() -> Iterator[Fault]:
        seen: set[str] = set()
        for row in map(int, _sharing_a_hash(names)):
            if (name := names[row]) in seen:
                yield Fault(("examples", row, field), f"{quote(name)} appears more than once; {advice}")
            elif name is not None:
                seen.add(name)

    found = faults()
    if first := next(found, None):
        raise invalid(chain([first], found), code)


def _sharing_a_hash(names: Texts) -> Array:
    """The rows that may be repeats. A set of millions of names is large, and holds the GIL as it is made."""

    def hashes(rows: slice) -> Array:
        return np.fromiter(map(hash, names[rows]), np.int64)

    ordered = np.empty(len(names), np.int64)
    for rows in blocks(len(names), 1):
        ordered[rows] = hashes(rows)
    ordered.sort()
    shared: Array = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(shared):
        return shared
    parts = map(hashes, blocks(len(names), 1))
    return np.flatnonzero(
        np.concatenate([shared.take(shared.searchsorted(p), mode="clip") == p for p in parts])
    )
