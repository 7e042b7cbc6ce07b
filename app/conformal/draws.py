"""Random draws. Each is recorded, so that a replay meets the same ones.

They come from the operating system: no seed to choose, and no state for workers or restarts to share.
"""

import os
from functools import cache
from typing import Any

import numpy as np

from app.conformal.batch import Array, Batch, Floats, encode_texts


@cache
def draw_type(names: tuple[str, ...]) -> np.dtype[Any]:
    """`own_mass` and `tie` are uniform on [0, 1); `sampled` marks the one row drawn from each unit."""
    return np.dtype([(name, "?" if name == "sampled" else "<f8") for name in names])


def uniform(count: int) -> Floats:
    return (np.frombuffer(os.urandom(8 * count), np.uint64) >> 11) * 2.0**-53


def draw(names: tuple[str, ...], batch: Batch) -> Array | None:
    """Draws of these kinds for every row. Kinds that the batch already has are kept, never drawn again."""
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
