"""JSON rows to a batch."""

import struct
from collections.abc import Sequence
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from app.conformal.batch import Array, Batch, Texts, blocks
from app.conformal.scores import Score
from app.errors import Fault, invalid, invalid_field
from app.inputs.classes import Classes, text_of
from app.inputs.documents import decode
from app.inputs.layout import Layout
from app.inputs.rows import NamedScore, row_type
from app.inputs.validation import check, each, read_labels, rows_of

_ROWS = msgspec.json.Decoder(list[msgspec.Raw])


def split(raw: msgspec.Raw | None, noun: str) -> list[msgspec.Raw]:
    if raw is None:
        raise invalid_field(noun, "is required")
    return decode(_ROWS, raw, (noun,))


def infer_classes(rows: Sequence[msgspec.Raw], score: Score) -> Classes:
    """The classes that the first example's outputs name."""
    (field,) = score.reads
    first = getattr(decode(_decoder(True, score.reads, many=False), rows[0], ("examples", 0)), field)
    names = _names(first)
    if not names:
        raise invalid_field("classes", f"is required, since the {field} are not given by class name")
    try:
        return Classes.named_by_outputs(names)
    except ValueError as error:
        raise invalid([Fault(("examples", 0, field), f"the classes named here {error}")]) from None


def read(rows: Sequence[msgspec.Raw], layout: Layout) -> Batch:
    # Block by block, so that few Python floats exist at a time and other threads get their turn.
    parts = []
    for block in blocks(len(rows), layout.width):
        with rows_of(layout.noun, block.start):
            parts.append(_read_block(rows[block], layout))
    return Batch.join(parts)


@cache
def _decoder(labelled: bool, reads: tuple[str, ...], many: bool = True) -> msgspec.json.Decoder[Any]:
    row = row_type(labelled, reads)
    return msgspec.json.Decoder(list[row] if many else row)  # type: ignore[valid-type]


def _read_block(raw: Sequence[msgspec.Raw], layout: Layout) -> Batch:
    reads = layout.score.reads
    rows = decode(_decoder(layout.labelled, reads), b"[%b]" % b",".join(raw))
    outputs = list(map(attrgetter(*reads), rows))
    batch = Batch(
        _per_class(outputs, layout.classes, layout.score)
        if layout.classes
        else np.array(outputs).reshape(len(rows), len(reads)),
        ids=_texts([row.id for row in rows]),
        groups=_texts([row.group for row in rows]),
        units=_texts([row.unit for row in rows]),
    )
    weights = [row.weight for row in rows]
    if layout.rule.weighted:
        batch.weights = np.array(weights, np.float64)
    elif weights.count(None) < len(rows):
        each(_no_weight, weights, "weight")
    if layout.labelled:
        batch.labels = read_labels([row.label for row in rows], layout)
    elif (metadata := [row.metadata for row in rows]).count(None) < len(rows):
        batch.metadata = metadata
    check(batch, layout)
    return batch


def _no_weight(weight: float | None) -> None:
    if weight is not None:
        raise ValueError('would have no effect: only a calibration with "weighted": true uses weights')


def _texts(values: list[Any]) -> Texts | None:
    if values.count(None) == len(values):
        return None
    return [value if value is None or type(value) is str else text_of(value) for value in values]


def _names(output: Any) -> list[Any] | None:
    if type(output) is dict:
        return list(output)
    if type(output) is list and output and all(type(entry) is NamedScore for entry in output):
        return [entry.label for entry in output]
    return None


def _per_class(outputs: list[Any], classes: Classes, score: Score) -> Array:
    width, field = len(classes), score.reads[0]

    def in_order(output: Any) -> Sequence[float]:
        if type(output) is list and len(output) == width and type(output[0]) is float and classes.declared:
            return output
        if (names := _names(output)) is not None:
            numbers = list(output.values()) if type(output) is dict else [entry.score for entry in output]
            return numbers if names == classes.texts else [numbers[i] for i in classes.order(names)]
        if not classes.declared:
            raise ValueError("must name each class, since the calibration declared no order of classes")
        if type(output) is float and width == 2 and score.sums_to_one:
            return 1.0 - output, output
        count = 1 if type(output) is float else len(output)
        if count == width:
            raise ValueError(_MIXED)
        raise ValueError(f"has {count} numbers for {width} classes; send one for each class")

    def unmixed(row: Sequence[float]) -> None:
        if any(type(entry) is not float for entry in row):
            raise ValueError(_MIXED)

    rows = each(in_order, outputs, field)
    try:
        # The quickest way from Python floats to an array: about twice as fast as np.array.
        packed = struct.pack(f"{len(rows) * width}d", *chain.from_iterable(rows))
    except struct.error:
        each(unmixed, rows, field)
        raise
    return np.frombuffer(packed).reshape(len(rows), width)


_MIXED = "mixes numbers and labelled scores; send one kind"
