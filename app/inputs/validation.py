"""The checks that every batch meets, whatever form it came in. A fault's place is (row, field, ...)."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from app.conformal.batch import Array, Batch, Bools, Texts
from app.errors import MAX_FAULTS, Fault, Refusal, invalid, quote
from app.inputs.layout import Layout

T = TypeVar("T")

# Wide enough for float16 and for rounded output, and far from logits and percentages.
LOWEST, HIGHEST, SUM_SLACK = -0.001, 1.001, 0.1


@contextmanager
def rows_of(noun: str, first_row: int = 0) -> Iterator[None]:
    """Moves faults from their row of a block to their place in the request."""
    try:
        yield
    except Refusal as refusal:
        if not refusal.faults:
            raise
        placed = (f._replace(loc=(noun, first_row + int(f.loc[0]), *f.loc[1:])) for f in refusal.faults)
        raise invalid(placed) from None


def each(convert: Callable[[Any], T], values: Sequence[Any], field: str) -> list[T]:
    """Converts a column. A ValueError becomes a fault at its row."""

    def faults() -> Iterator[Fault]:
        for row, value in enumerate(values):
            try:
                convert(value)
            except ValueError as error:
                yield Fault((row, field), str(error))

    try:
        return list(map(convert, values))
    except ValueError:
        raise invalid(faults()) from None


def refuse_rows(bad: Bools, field: str, message: Callable[[int], str]) -> None:
    if bad.any():
        raise invalid(Fault((row, field), message(row)) for row in np.flatnonzero(bad)[:MAX_FAULTS].tolist())


def read_labels(values: Sequence[Any], layout: Layout) -> Array:
    classes = layout.classes
    if classes is None:
        return np.array(each(_true_value, values, "label"), np.float64)
    if not layout.rule.multilabel:
        return np.array(each(classes.position, values, "label"), np.int32)

    def positions(value: Any) -> list[int]:
        if not isinstance(value, list):
            raise ValueError("must be a list of the true classes for multilabel, which may be empty")
        found = [classes.position(name) for name in value]
        if len(set(found)) < len(found):
            raise ValueError("names a class twice; send the true classes themselves, not a 0 or 1 for each")
        return found

    labels = np.zeros((len(values), len(classes)), bool)
    for row, found in enumerate(each(positions, values, "label")):
        labels[row, found] = True
    return labels


def _true_value(value: Any) -> float:
    if type(value) not in (int, float) or not abs(value) <= 1.7976931348623157e308:
        raise ValueError(f"must be a finite number for a regression score, not {quote(value)}")
    return float(value)


def check(batch: Batch, layout: Layout) -> None:
    score, rule = layout.score, layout.rule
    if score.reads == ("probabilities",):
        _check_probabilities(np.asarray(batch.outputs, np.float64), score.sums_to_one)
    for field in score.positive:
        _check_positive(batch.outputs[:, score.reads.index(field)], field, score.name)
    if rule.weighted:
        _check_positive(
            np.full(len(batch), np.nan) if batch.weights is None else batch.weights, "weight", "weighted"
        )
    if rule.condition_on == "group":
        _require(batch.groups, len(batch), "group", '"condition_on": "group"')
    if rule.per_unit and layout.labelled:
        _require(batch.units, len(batch), "unit", "per_unit")


def _check_positive(values: Array, field: str, user: str) -> None:
    def message(row: int) -> str:
        return (
            f"is required for {user}"
            if np.isnan(values[row])
            else f"must be above 0 for {user}, not {values[row]:g}"
        )

    refuse_rows(~(values > 0), field, message)


def _require(texts: Texts | None, rows: int, field: str, user: str) -> None:
    if texts is None or None in texts:
        missing = np.array([text is None for text in texts or [None] * rows])
        refuse_rows(missing, field, lambda _: f"is required, since the calibration has {user}")


def _check_probabilities(rows: Array, sum_to_one: bool) -> None:
    # The slack absorbs the rounding of the sum itself, so that 0.9 and 1.1 are inside.
    slack = SUM_SLACK + 1e-9 if sum_to_one else np.inf
    in_range = rows.min() >= LOWEST and rows.max() <= HIGHEST
    if in_range and np.abs(np.einsum("ij->i", rows) - 1).max() <= slack:
        return
    with np.errstate(all="ignore"):
        good = ((rows >= LOWEST) & (rows <= HIGHEST)).all(axis=1) & (np.abs(rows.sum(axis=1) - 1) <= slack)
        refuse_rows(~good, "probabilities", lambda row: _diagnose(rows[row], sum_to_one))


def _diagnose(row: Array, sum_to_one: bool) -> str:
    low, high, total = float(row.min()), float(row.max()), float(row.sum())
    if low >= 0 and abs(total - 100) <= 10:
        return f"sum to {total:g}, like percentages; divide them by 100"
    if low < LOWEST or high > HIGHEST:
        link = "softmax" if sum_to_one else "a sigmoid"
        return f"run from {low:g} to {high:g}, outside 0 to 1; if these are logits, apply {link} first"
    return f"sum to {total:g}, not 1; send every class's probability (they are never renormalised)"
