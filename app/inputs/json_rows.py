"""JSON rows to a batch."""

from collections.abc import Sequence
from functools import cache
from itertools import count
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from app.conformal.batch import Batch, Texts, blocks
from app.conformal.scores import Score
from app.errors import Limit, invalid_field
from app.inputs import per_class
from app.inputs.classes import Classes, text_of
from app.inputs.documents import decode
from app.inputs.layout import Layout
from app.inputs.rows import row_type
from app.inputs.validation import check, each, read_labels, rows_of

# A shorter list cannot take much memory, however small its rows are.
UNCOUNTED_BYTES = 4 << 20
_ROWS = msgspec.json.Decoder(list[msgspec.Raw])


def split(raw: msgspec.Raw | None, noun: str, limit: Limit, objects: bool = True) -> list[msgspec.Raw]:
    if raw is None:
        raise invalid_field(noun, "is required: a list in JSON, or in a form, a table as the part `file`")
    if len(raw) > UNCOUNTED_BYTES:
        decode(_counter(limit, objects), raw, (noun,))
    rows = decode(_ROWS, raw, (noun,))
    if not rows:
        raise invalid_field(noun, "is empty; send at least one")
    limit.check(len(rows))
    return rows


def count_within(body: bytes, noun: str, limit: Limit) -> None:
    """Holds the rows in a body's member to their limit, in one pass."""
    decode(_counter(limit, objects=True, member=noun), body)


def _counter(limit: Limit, objects: bool, member: str | None = None) -> msgspec.json.Decoder[Any]:
    """Refuses at the first row past the limit, where other decoders would build the whole list first."""
    numbers = count(1)

    class Object(msgspec.Struct, gc=False):
        def __post_init__(self) -> None:
            limit.check(next(numbers))

    class Scalar:
        def __init__(self) -> None:
            limit.check(next(numbers))

    rows: Any = list[Object] if objects else list[Scalar]
    whole = msgspec.defstruct("Body", [(member, rows)]) if member else rows
    return msgspec.json.Decoder(whole, dec_hook=lambda kind, _: kind())


def infer_classes(rows: Sequence[msgspec.Raw], score: Score) -> Classes:
    """The classes that the first example's outputs name."""
    (field,) = score.reads
    first = getattr(decode(_decoder(True, score.reads, many=False), rows[0], ("examples", 0)), field)
    return Classes.found(per_class.names_of(first), False, score)


def read(rows: Sequence[msgspec.Raw], layout: Layout) -> Batch:
    # Block by block, so that few Python floats exist at a time and other threads get their turn.
    parts = []
    for block in blocks(len(rows), layout.width):
        with rows_of(layout.noun, block.start):
            text = b"[%b]" % b",".join(rows[block])
            parts.append(to_batch(decode(_decoder(layout.labelled, layout.score.reads), text), layout))
    return Batch.join(parts)


@cache
def _decoder(labelled: bool, reads: tuple[str, ...], many: bool = True) -> msgspec.json.Decoder[Any]:
    row = row_type(labelled, reads)
    return msgspec.json.Decoder(list[row] if many else row)  # type: ignore[valid-type]


def to_batch(rows: Sequence[Any], layout: Layout) -> Batch:
    """Of rows that were decoded as `row_type`."""
    reads = layout.score.reads
    outputs = list(map(attrgetter(*reads), rows))
    batch = Batch(
        per_class.arrange(outputs, layout.classes, layout.score)
        if layout.classes
        else np.array(outputs, np.float64).reshape(len(rows), len(reads)),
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
    if values[0] is None and values.count(None) == len(values):
        return None
    if set(map(type, values)) == {str}:
        return values
    return [value if value is None or type(value) is str else text_of(value) for value in values]
