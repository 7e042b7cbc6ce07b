"""The checks that every batch must pass, whatever form it came in. A fault's place is (row, field, ...)."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from app.conformal.batch import Array, Batch, Bools, Texts
from app.errors import Fault, Refusal, invalid, quote
from app.inputs import offers, probabilities
from app.inputs.layout import Layout

T = TypeVar("T")

ROWS_TO_TELL_A_SWAP = 5


@contextmanager
def faults_within(noun: str | None, first_row: int = 0) -> Iterator[None]:
    """Moves faults from their row in a block to their row in the request, under `noun` if there is one."""
    try:
        yield
    except Refusal as refusal:
        if refusal.faults and not isinstance(refusal.faults[0].loc[0], int):
            raise  # It is about the request or the file as a whole.
        at = (noun,) if noun else ()
        moved = refusal.changed(lambda f: f._replace(loc=(*at, first_row + int(f.loc[0]), *f.loc[1:])))
        raise moved from None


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
        rows = np.flatnonzero(bad)
        raise invalid((Fault((row, field), message(row)) for row in map(int, rows)), count=len(rows))


def read_labels(values: Sequence[Any], layout: Layout) -> Array:
    """Under `candidates` this gives the answers themselves, since their places depend on each row."""
    classes = layout.classes
    if layout.has_offers:
        return np.fromiter(each(offers.read_answer, values, "label"), object, len(values))
    if classes is None:
        return np.array(each(_true_value, values, "label"), np.float64)
    if not layout.score.several_labels:
        return np.array(each(classes.position, values, "label"), np.int32)

    def positions(value: Any) -> list[int]:
        if not isinstance(value, list):
            raise ValueError("must be a list of the true classes for multilabel, which may be empty")
        found = [classes.position(name) for name in value]
        if len(set(found)) < len(found):
            raise ValueError("names a class twice; send the true classes themselves, not a 0 or 1 for each")
        return found

    labels = np.zeros((len(values), len(classes) + classes.room), bool)
    for row, found in enumerate(each(positions, values, "label")):
        labels[row, found] = True
    return labels


def _true_value(value: Any) -> float:
    if type(value) not in (int, float) or not abs(value) <= sys.float_info.max:
        raise ValueError(f"must be a finite number for a regression score, not {quote(value)}")
    return float(value)


def check(batch: Batch, layout: Layout) -> None:
    score, needs = layout.score, layout.procedure.needs
    if score.reads == ("probabilities",):
        probabilities.check(np.asarray(batch.outputs, np.float64), score.sums_to_one)
    for field in score.positive:
        _check_positive(batch.outputs[:, score.reads.index(field)], field, score.name)
    if "weight" in needs:
        weights = np.full(len(batch), np.nan) if batch.weights is None else batch.weights
        _check_positive(weights, "weight", needs["weight"])
    if "group" in needs:
        _require(batch.groups, len(batch), "group", needs["group"])
    if "unit" in needs and layout.labelled:
        _require(batch.units, len(batch), "unit", needs["unit"])


def _check_positive(values: Array, field: str, needed_by: str) -> None:
    def message(row: int) -> str:
        if np.isnan(values[row]):
            return f"is required for {needed_by}"
        return f"must be above 0 for {needed_by}, not {values[row]:g}"

    refuse_rows(~(values > 0), field, message)


def _require(texts: Texts | None, rows: int, field: str, needed_by: str) -> None:
    if texts is None or None in texts:
        missing = np.array([text is None for text in texts or [None] * rows])
        refuse_rows(missing, field, lambda _: f"is required, since the calibration has {needed_by}")


def check_ends(batch: Batch, layout: Layout) -> None:
    """Refuses swapped `lower` and `upper`. A quantile model's ends may cross in a few rows, not in most."""
    if layout.score.reads == ("lower", "upper") and len(batch) >= ROWS_TO_TELL_A_SWAP:
        crossed = np.flatnonzero(batch.outputs[:, 0] > batch.outputs[:, 1])
        if 2 * len(crossed) > len(batch):
            message = (
                f"is above upper, as in {len(crossed):,} of {len(batch):,} rows, so the two ends seem to be "
                "swapped. Exchange them"
            )
            raise invalid([Fault((layout.noun, int(crossed[0]), "lower"), message)])
