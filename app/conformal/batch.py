"""Examples and items as columns: the one form in which the mathematics sees data."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from heapq import merge
from itertools import groupby
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Texts = list[str | None]

# Large inputs are worked through in blocks of about this many numbers, which bounds temporary arrays.
BLOCK_CELLS = 1 << 17


@dataclass(slots=True)
class Batch:
    """A column is None when no row has a value for it."""

    outputs: Array
    """(rows, width): one column a class, or one for each field of a regression score.

    Narrower floats stay narrow until they are scored; widening them is exact.
    """
    labels: Array | None = None
    """Positions in the list of classes, or true values; for multilabel, a boolean for each class."""
    weights: Floats | None = None
    draws: Array | None = None
    """One field for each kind of draw."""
    ids: Texts | None = None
    groups: Texts | None = None
    units: Texts | None = None
    metadata: list[Any] | None = None
    """Each item's object as JSON text, a `msgspec.Raw`; or None."""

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
        """Pieces of a size to compute on, with their outputs as float64."""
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
    """Sorted. It goes block by block, since one sort of millions would keep other threads waiting."""
    parts = (set(texts[rows]) for rows in blocks(len(texts), 1))
    runs = [sorted(text for text in part if text is not None) for part in parts]
    return [text for text, _ in groupby(merge(*runs))]


def encode_texts(texts: Texts) -> tuple[list[str], Array]:
    """The distinct texts, sorted, and each row's position among them; -1 for a row without one."""
    names, codes = distinct_texts(texts), np.empty(len(texts), np.int64)
    for rows in blocks(len(texts), 1):
        positions = {text: -1 if text is None else bisect_left(names, text) for text in set(texts[rows])}
        codes[rows] = [*map(positions.__getitem__, texts[rows])]
    return names, codes
