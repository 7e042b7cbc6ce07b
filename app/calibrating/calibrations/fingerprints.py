"""64 bits that recognise an example when it comes again: its id, its label and its outputs.

They are stored, so the recipe must not change. They depend neither on the order of the classes, nor on
how many digits a float32 was written with.
"""

from collections.abc import Iterable

import numpy as np
from xxhash import xxh3_64_intdigest

from app.conformal.batch import Array, Batch, blocks
from app.inputs.layout import Layout

PRINT = np.dtype("<u8")


def of_texts(texts: Iterable[str]) -> Array:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, texts)), PRINT)


@np.errstate(over="ignore")
def of_examples(examples: Batch, layout: Layout) -> Array | None:
    """None for examples that are named only by position, which says nothing about who they are."""
    if examples.ids is None or examples.labels is None:
        return None
    # Of a regression's fields only the first counts, so that scores which share it recognise each other.
    names = layout.classes.texts if layout.classes else layout.score.reads[:1]
    factors = of_texts(f"output {name}" for name in names) | np.uint64(1)
    marks = of_texts(f"label {name}" for name in names) | np.uint64(1)
    prints = of_texts(name or "" for name in examples.ids)
    for rows in blocks(len(examples), layout.width):
        labels = examples.labels[rows]
        prints[rows] += _bits(examples.outputs[rows, : len(names)]) @ factors
        if layout.rule.multilabel:
            prints[rows] += labels.astype(PRINT) @ marks
        else:
            prints[rows] += marks[labels] if layout.classes else _bits(labels) * marks[0]
    return prints


def _bits(numbers: Array) -> Array:
    return (numbers.astype(np.float32) + np.float32(0)).view(np.uint32).astype(PRINT)


def packed(prints: list[Array]) -> bytes:
    """Each of them once, in order."""
    # This is many times faster than np.unique, whose hash table also takes several times the room.
    ordered = np.concatenate(prints)
    ordered.sort()
    return bytes(ordered[np.append(True, ordered[1:] != ordered[:-1])].data)


def among(prints: Array, others: bytes) -> Array:
    """Which of `prints` are in a packed list."""
    known = np.sort(np.frombuffer(others, PRINT))
    if not len(known):
        return np.zeros(len(prints), bool)
    found: Array = known.take(np.searchsorted(known, prints), mode="clip") == prints
    return found
