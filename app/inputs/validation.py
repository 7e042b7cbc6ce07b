"""The checks that every batch meets, whatever form it came in. A fault's place is (row, field, ...)."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import msgspec
import numpy as np

from app.conformal.batch import Array, Batch, Bools
from app.errors import MAX_FAULTS, Fault, invalid, quote
from app.inputs.layout import Layout

T = TypeVar("T")

# Wide enough for float16 and for rounded output, and far from logits and percentages.
LOWEST, HIGHEST, SUM_SLACK = -0.001, 1.001, 0.1
MAX_METADATA_BYTES = 4096
MAX_METADATA_DEPTH = 32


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
    if layout.classes:
        return np.array(each(layout.classes.position, values, "label"), np.int32)
    return np.array(each(_true_value, values, "label"), np.float64)


def _true_value(value: Any) -> float:
    if type(value) not in (int, float) or not abs(value) <= 1.7976931348623157e308:
        raise ValueError(f"must be a finite number for a regression score, not {quote(value)}")
    return float(value)


def check(batch: Batch, layout: Layout) -> None:
    if layout.score.reads == ("probabilities",):
        _check_probabilities(batch.outputs)
    if batch.metadata:
        each(_check_metadata, batch.metadata, "metadata")


def _check_probabilities(rows: Array) -> None:
    # The slack absorbs the rounding of the sum itself, so that 0.9 and 1.1 are inside.
    slack = SUM_SLACK + 1e-9
    in_range = rows.min() >= LOWEST and rows.max() <= HIGHEST
    if in_range and np.abs(rows.sum(axis=1) - 1).max() <= slack:
        return
    with np.errstate(all="ignore"):
        good = ((rows >= LOWEST) & (rows <= HIGHEST)).all(axis=1) & (np.abs(rows.sum(axis=1) - 1) <= slack)
        refuse_rows(~good, "probabilities", lambda row: _diagnose(rows[row]))


def _diagnose(row: Array) -> str:
    low, high, total = float(row.min()), float(row.max()), float(row.sum())
    if low >= 0 and abs(total - 100) <= 10:
        return f"sum to {total:g}, like percentages; divide them by 100"
    if low < LOWEST or high > HIGHEST:
        return f"run from {low:g} to {high:g}, outside 0 to 1; if these are logits, apply softmax first"
    return f"sum to {total:g}, not 1; send every class's probability (they are never renormalised)"


def _check_metadata(metadata: dict[str, Any] | None) -> None:
    level: list[Any] = [metadata]
    for _ in range(MAX_METADATA_DEPTH):
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
        ]
        if not level:
            break
    else:
        raise ValueError(f"nests deeper than {MAX_METADATA_DEPTH} levels")
    size = len(msgspec.json.encode(metadata))
    if size > MAX_METADATA_BYTES:
        raise ValueError(f"is {size:,} bytes as JSON; the limit is {MAX_METADATA_BYTES:,}")
