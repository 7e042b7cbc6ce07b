"""Joins the batches that a long input was read in, without holding its data twice."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from app.conformal.batch import Batch, Texts
from app.inputs.offers import ALL_CANDIDATES

_TEXTS = ("ids", "groups", "units")


def gather(batches: Iterator[Batch], count: int) -> Batch:
    """Joins batches of `count` rows in all. Outputs and texts are copied into place as they arrive."""
    first = next(batches)
    if len(first) == count:
        return first
    matrix, rests, start = np.empty(first.outputs.shape, first.outputs.dtype), [], 0
    texts: dict[str, Texts] = {}
    candidates = 0
    for batch in chain([first], batches):
        # The matrix grows only as rows prove valid, so that many short, bad rows cannot claim much memory.
        matrix.resize((start + len(batch), batch.outputs.shape[1]), refcheck=False)
        matrix[start:] = batch.outputs
        for name in _TEXTS:
            if (part := getattr(batch, name)) is not None:
                if name not in texts:
                    texts[name] = [None] * count
                texts[name][start : start + len(batch)] = part
        start += len(batch)
        ALL_CANDIDATES.check(candidates := candidates + sum(len(o.scores) for o in batch.offers or ()))
        rests.append(replace(batch, outputs=np.empty((len(batch), 0)), ids=None, groups=None, units=None))
    ids, groups, units = map(texts.get, _TEXTS)
    return replace(Batch.join(rests), outputs=matrix, ids=ids, groups=groups, units=units)
