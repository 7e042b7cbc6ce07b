"""Examples and items as columns, which is the one form in which the mathematics sees data.

Random draws are a column too, and are recorded so that a replay meets the same ones. They come from the
operating system, which leaves no seed to choose and no state for workers or restarts to share.
"""

import os
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cache
from heapq import merge
from itertools import groupby
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Texts = list[str | None]

NEW_LABEL = -1
"""In place of a position, for a label that is none of the classes or candidates. No set holds it."""

# Large inputs are worked through in blocks of about this many numbers, which bounds temporary arrays.
BLOCK_CELLS = 1 << 17


@dataclass(slots=True)
class Offer:
    """The candidates that one row brings, best first."""

    scores: list[float]
    labels: list[Any] | None
    """None once the row's person has been erased, as is `answer`."""
    answer: Any = None
    """An example's label as it was sent: the right answer, or a list of right ones."""


@dataclass(slots=True)
class Batch:
    """A batch holds rows as columns. Each is (rows,) unless noted, or None if no row has a value."""

    outputs: Array
    """(rows, width): one column a class, or one for each field of a regression score.

    Narrower floats stay narrow until they are scored; widening them is exact.
    """
    labels: Array | None = None
    """Positions in the list of classes, or true values; with several labels, (rows, classes) booleans."""
    weights: Floats | None = None
    draws: Array | None = None
    """A structured array, with one field for each kind of random draw."""
    ids: Texts | None = None
    groups: Texts | None = None
    units: Texts | None = None
    metadata: list[Any] | None = None
    """Each item's object as JSON text, a `msgspec.Raw`; or None."""
    offers: list[Offer] | None = None
    """Under the score `candidates`. `outputs` then holds the best score, and `labels` a place here."""
    erased: list[bool | None] | None = None
    """True for a row whose person was erased. Its unit is then a stand-in, which only keeps rows together."""

    def __len__(self) -> int:
        return len(self.outputs)

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(*(take(getattr(self, name), rows) for name in _COLUMNS))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]

        def column(name: str) -> Any:
            pieces = [getattr(part, name) for part in parts]
            if all(piece is None for piece in pieces):
                return None
            if isinstance(pieces[0], np.ndarray):
                return np.concatenate(pieces)
            return [v for part, piece in zip(parts, pieces, strict=True) for v in piece or [None] * len(part)]

        return cls(*map(column, _COLUMNS))

    def draw(self, name: str) -> Array:
        assert self.draws is not None
        return self.draws[name]

    def blocks(self) -> Iterator[Self]:
        """Yields the rows in pieces small enough to compute on, with their outputs as float64."""
        if self.outputs.size <= BLOCK_CELLS and self.outputs.dtype == np.float64:
            yield self
            return
        for rows in blocks(*self.outputs.shape):
            block = self[rows]
            block.outputs = np.ascontiguousarray(block.outputs, np.float64)
            yield block


_COLUMNS = [field.name for field in fields(Batch)]


def take(column: Any, rows: slice | Array) -> Any:
    if column is None:
        return None
    if isinstance(column, list) and not isinstance(rows, slice):
        return [column[row] for row in rows.tolist()]
    return column[rows]


def blocks(rows: int, width: int, cells: int = BLOCK_CELLS) -> Iterator[slice]:
    step = max(1, cells // max(width, 8))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def distinct_texts(texts: Texts) -> list[str]:
    """Returns each text once, sorted. It works in blocks, since one huge sort would stall other threads."""
    parts = (set(texts[rows]) for rows in blocks(len(texts), 1))
    runs = [sorted(text for text in part if text is not None) for part in parts]
    return [text for text, _ in groupby(merge(*runs))]


def encode_texts(texts: Texts) -> tuple[list[str], Array]:
    """Returns the distinct texts, sorted, and each row's position among them as (rows,), or -1 for none."""
    names, codes = distinct_texts(texts), np.empty(len(texts), np.int64)
    for rows in blocks(len(texts), 1):
        positions = {text: -1 if text is None else bisect_left(names, text) for text in set(texts[rows])}
        codes[rows] = [*map(positions.__getitem__, texts[rows])]
    return names, codes


@cache
def draw_type(names: tuple[str, ...]) -> np.dtype[Any]:
    """`own_mass`, `tie` and `spot_check` are uniform on [0, 1); `sampled` marks one row of each unit."""
    return np.dtype([(name, "?" if name == "sampled" else "<f8") for name in names])


def uniform(count: int) -> Floats:
    return (np.frombuffer(os.urandom(8 * count), np.uint64) >> 11) * 2.0**-53


def draw(names: tuple[str, ...], batch: Batch) -> Array | None:
    """Returns draws of these kinds, as (rows,). Kinds that the batch has are kept, and never drawn again."""
    if not names:
        return None
    draws = np.empty(len(batch), draw_type(names))
    for name in names:
        if batch.draws is not None and name in (batch.draws.dtype.names or ()):
            draws[name] = batch.draws[name]
        else:
            draws[name] = _one_of_each_unit(batch) if name == "sampled" else uniform(len(batch))
    return draws


def _one_of_each_unit(batch: Batch) -> Array:
    _, units = encode_texts(batch.units or [])
    shuffled = np.argsort(uniform(len(units)))
    sampled = np.zeros(len(units), bool)
    sampled[shuffled[np.unique(units[shuffled], return_index=True)[1]]] = True
    return sampled
