"""Puts each row's per-class outputs, in any of their JSON forms, into the order of the classes."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from itertools import starmap
from typing import Any

import numpy as np

from app.conformal.batch import Array
from app.conformal.scores import Score
from app.inputs.classes import Classes
from app.inputs.rows import NamedScore
from app.inputs.validation import each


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


def from_one_number(second: Any, field: str) -> tuple[Any, Any]:
    """Returns both classes' outputs from the second's. For logits, the first class's is zero."""
    return (0 * second if field == "logits" else 1.0 - second), second


def arrange(outputs: list[Any], classes: Classes, score: Score, field: str) -> Array:
    """Gives shape (rows, classes). `field` is the one that the outputs came in."""
    width, by_name = len(classes), classes.by_name
    pack = struct.Struct(f"{width}d").pack  # About twice as fast as np.array, and it checks each row too.

    def in_order(output: Any) -> Sequence[float]:
        if type(output) is dict and len(output) == width:
            try:
                return by_name(output)  # type: ignore[no-any-return]
            except KeyError:
                pass  # A name is spelt differently, or is not a class at all.
        if (names := names_of(output)) is not None:
            numbers = numbers_of(output)
            return numbers if names == classes.texts else [numbers[i] for i in classes.order(names)]
        classes.check_declared()
        if type(output) is float and width == 2 and score.sums_to_one:
            return from_one_number(output, field)
        if (count := len(numbers_of(output))) != width:
            raise ValueError(f"has {count} numbers for {width} classes; send one for each class")
        if any(type(entry) is not float for entry in output):
            raise ValueError("mixes numbers and labelled scores; send one kind")
        return numbers_of(output)

    packed = None
    if classes.declared:
        with suppress(struct.error, TypeError):  # Usually every row is in order already.
            packed = b"".join(starmap(pack, outputs))
    return np.frombuffer(packed or b"".join(starmap(pack, each(in_order, outputs, field)))).reshape(-1, width)
