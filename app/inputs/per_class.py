"""A row's outputs for each class, in any of their JSON forms, put into the order of the classes."""

import struct
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from app.conformal.batch import Array
from app.conformal.scores import Score
from app.inputs.classes import Classes
from app.inputs.rows import NamedScore
from app.inputs.validation import each

_MIXED = "mixes numbers and labelled scores; send one kind"


def names_of(output: Any) -> list[Any] | None:
    if type(output) is dict:
        return list(output)
    if type(output) is list and output and all(type(entry) is NamedScore for entry in output):
        return [entry.label for entry in output]
    return None


def numbers_of(output: Any) -> list[float]:
    if type(output) is list:
        return [entry.score if type(entry) is NamedScore else entry for entry in output]
    return list(output.values()) if type(output) is dict else [output]


def both(second: Any) -> tuple[Any, Any]:
    """With two classes, one number is the second one's probability."""
    return 1.0 - second, second


def arrange(outputs: list[Any], classes: Classes, score: Score) -> Array:
    width, field = len(classes), score.reads[0]

    def in_order(output: Any) -> Sequence[float]:
        if type(output) is list and len(output) == width and type(output[0]) is float and classes.declared:
            return output
        if (names := names_of(output)) is not None:
            numbers = numbers_of(output)
            return numbers if names == classes.texts else [numbers[i] for i in classes.order(names)]
        classes.check_declared()
        if type(output) is float and width == 2 and score.sums_to_one:
            return both(output)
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
