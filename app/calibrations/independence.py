"""Checks that each example is a separate draw, as far as ids and units can show it."""

from collections.abc import Iterator

from app.conformal.batch import Batch, Texts
from app.conformal.rule import Rule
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
    if not names or len(set(names)) + max(names.count(None) - 1, 0) == len(names):
        return

    def faults() -> Iterator[Fault]:
        first: dict[str, int] = {}
        for row, name in enumerate(names):
            if name is not None and first.setdefault(name, row) != row:
                yield Fault(("examples", row, field), f"{quote(name)} appears more than once; {advice}")

    raise invalid(faults(), code)
