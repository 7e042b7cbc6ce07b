"""The batches of a long input, put together."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from app.conformal.batch import Batch


def gather(batches: Iterator[Batch], count: int) -> Batch:
    """Of `count` rows in all. Outputs go straight to their place, so that they are never held twice."""
    first = next(batches)
    if len(first) == count:
        return first
    matrix, rests, start = np.empty(first.outputs.shape, first.outputs.dtype), [], 0
    for batch in chain([first], batches):
        # It grows in place as rows prove valid: many short rows must not claim a wide matrix.
        matrix.resize((start + len(batch), batch.outputs.shape[1]), refcheck=False)
        matrix[start:] = batch.outputs
        start += len(batch)
        rests.append(replace(batch, outputs=np.empty((len(batch), 0))))
    return replace(Batch.join(rests), outputs=matrix)
