"""Reads a JSON list of examples or items into a batch, in steps that bound the memory it takes."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import accumulate, count
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from app.conformal.batch import Array, Batch, Texts
from app.conformal.scores import Score
from app.errors import Fault, Limit, Refusal, invalid, invalid_field
from app.inputs import json_text, metadata, offers, per_class, probabilities, sizes
from app.inputs.classes import Classes
from app.inputs.documents import decode
from app.inputs.gathering import gather
from app.inputs.layout import Layout
from app.inputs.rows import row_type
from app.inputs.spelling import text_of
from app.inputs.validation import check, each, faults_within, read_labels, refuse_rows

# A list of fewer bytes cannot take much memory, so its rows need not be counted before it is split.
UNCOUNTED_BYTES = 4 << 20
# Even the shortest row makes objects, so each counts as this many more bytes of a step.
ROW_OVERHEAD = 32
_NO_OUTPUT = "is required, or logits in its place"
_ROWS = msgspec.json.Decoder(list[msgspec.Raw])


def split(raw: msgspec.Raw | None, noun: str, limit: Limit, objects: bool = True) -> list[msgspec.Raw]:
    """Splits a JSON list into undecoded rows. The rows are objects, or with `objects=False` scalars."""
    if raw is None:
        raise invalid_field(noun, "is required: a list in JSON, or in a form, a table as the part `file`")
    rows = entries(raw, noun, limit, objects)
    if len(raw) > sizes.MAX_ROW_BYTES:
        lengths = _lengths(rows)
        sizes.check_row(int(lengths.max()), f"{noun}[{lengths.argmax()}]")
    return rows


def entries(raw: msgspec.Raw, noun: str, limit: Limit, objects: bool = True) -> list[msgspec.Raw]:
    """As `split`, for entries of any length."""
    if len(raw) > UNCOUNTED_BYTES:
        if objects:
            decode(_counter(limit), raw, (noun,))
        else:
            for commas in accumulate(json_text.commas(raw)):
                limit.check(commas + 1)
    rows = decode(_ROWS, raw, (noun,))
    if not rows:
        raise invalid_field(noun, "is empty; send at least one")
    limit.check(len(rows))
    return rows


def _counter(limit: Limit) -> msgspec.json.Decoder[Any]:
    """Makes a decoder that refuses at the first row past the limit, before the whole list is built."""
    numbers = count(1)

    class Object(msgspec.Struct, gc=False):
        def __post_init__(self) -> None:
            limit.check(next(numbers))

    return msgspec.json.Decoder(list[Object])


def _lengths(rows: Sequence[msgspec.Raw]) -> Array:
    return np.fromiter(map(len, rows), np.int64, len(rows))


def in_steps(rows: Sequence[msgspec.Raw]) -> Iterator[tuple[int, bytes]]:
    """Yields the rows as short JSON lists, each after the index of its first row."""
    for step in sizes.steps(_lengths(rows) + ROW_OVERHEAD):
        yield step.start, b"[%b]" % b",".join(rows[step])


def infer_classes(rows: Sequence[msgspec.Raw], score: Score, limit: Limit) -> Classes:
    """Returns the classes that the first example's outputs name."""
    return Classes.found(per_class.names_of(first_output(rows, score)), False, score, limit)


def first_output(examples: Sequence[msgspec.Raw], score: Score) -> Any:
    """Returns a classifier's outputs for the first example, in the form that they were sent in."""
    first = decode(decoder(True, score.reads, many=False), examples[0], ("examples", 0))
    output = getattr(first, score.reads[0])
    if output is msgspec.UNSET and first.logits is msgspec.UNSET:
        raise invalid([Fault(("examples", 0, "probabilities"), _NO_OUTPUT)])
    return first.logits if output is msgspec.UNSET else output


def read(rows: Sequence[msgspec.Raw], layout: Layout) -> Batch:
    # Rows are read in steps, so that few Python floats exist at a time and other threads get to run.
    def batches() -> Iterator[Batch]:
        for first_row, text in in_steps(rows):
            with faults_within(layout.noun, first_row):
                batch = to_batch(decode(decoder(layout.labelled, layout.score.reads), text), layout)
            yield batch

    return gather(batches(), len(rows))


@cache
def decoder(labelled: bool, reads: tuple[str, ...], many: bool = True) -> msgspec.json.Decoder[Any]:
    row = row_type(labelled, reads)
    return msgspec.json.Decoder(list[row] if many else row)  # type: ignore[valid-type]


def to_batch(rows: Sequence[Any], layout: Layout) -> Batch:
    """Makes a validated batch of rows that were decoded as `row_type`."""
    reads = layout.score.reads
    outputs, *others = (list(map(attrgetter(field), rows)) for field in reads)
    if layout.classes:
        batch = Batch(_class_outputs(rows, outputs, layout.classes, layout.score))
    elif layout.has_offers:
        batch = offers.to_batch(each(offers.from_json, outputs, "candidates"))
    else:
        batch = Batch(np.array([outputs, *others], np.float64).T.copy())
    batch.ids, batch.units = _texts([row.id for row in rows]), _texts([row.unit for row in rows])
    batch.groups = _texts([row.group for row in rows], layout.groups.read)
    weights = [row.weight for row in rows]
    if "weight" in layout.procedure.needs:
        batch.weights = np.array(weights, np.float64)
    elif weights.count(None) < len(rows):
        each(_no_weight, weights, "weight")
    if layout.labelled:
        labels = read_labels([row.label for row in rows], layout)
        batch.labels = offers.label(batch, labels.tolist()) if layout.has_offers else labels
    elif (texts := [row.metadata for row in rows]).count(None) < len(rows):
        batch.metadata = metadata.from_json(texts)
    check(batch, layout)
    return batch


def _class_outputs(rows: Sequence[Any], outputs: list[Any], classes: Classes, score: Score) -> Array:
    if msgspec.UNSET not in outputs:
        return per_class.arrange(outputs, classes, score, score.reads[0])
    has_logits = np.array([output is msgspec.UNSET for output in outputs])
    has_neither = has_logits & [row.logits is msgspec.UNSET for row in rows]
    refuse_rows(has_neither, "probabilities", lambda _: _NO_OUTPUT)

    def arrange(field: str, some: Array) -> Array:
        try:
            return per_class.arrange([getattr(rows[row], field) for row in some], classes, score, field)
        except Refusal as refusal:
            raise refusal.changed(lambda f: f._replace(loc=(int(some[int(f.loc[0])]), field))) from None

    matrix = np.empty((len(rows), len(classes)))
    matrix[~has_logits] = arrange("probabilities", np.flatnonzero(~has_logits))
    matrix[has_logits] = probabilities.from_logits(
        arrange("logits", np.flatnonzero(has_logits)), score.sums_to_one
    )
    return matrix


def _no_weight(weight: float | None) -> None:
    if weight is not None:
        raise ValueError('would have no effect: only a calibration with "weighted": true uses weights')


def _texts(values: list[Any], spell: Callable[[Any], str] = text_of) -> Texts | None:
    if values[0] is None and values.count(None) == len(values):
        return None
    if set(map(type, values)) == {str}:
        return values
    return [value if value is None or type(value) is str else spell(value) for value in values]
