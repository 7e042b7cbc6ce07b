"""A score and a rule put together: calibrate on examples, then answer items."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.conformal.batch import Array, Batch, Bools, Floats
from app.conformal.scores import Score
from app.conformal.thresholds import Cutoff, Limits, Sample


class Answers(NamedTuple):
    regions: Array
    size: Floats
    """The number of classes, or the width."""
    empty: Bools
    threshold: Floats


def score_examples(score: Score, examples: Batch) -> Sample:
    assert examples.labels is not None
    parts = [
        score.of_labels(examples.outputs[rows].astype(np.float64), examples.labels[rows])
        for rows in examples.blocks()
    ]
    scores, inexact = map(np.concatenate, zip(*parts, strict=True))
    return Sample(scores, inexact, score.tolerance)


@dataclass(frozen=True)
class Method:
    score: Score
    cutoff: Cutoff

    @cached_property
    def _limits(self) -> Limits:
        return Limits.of(self.cutoff)

    def answer(self, items: Batch) -> Answers:
        """Each row's answer depends on that row alone, so batching cannot change it."""
        parts = [self._answer_block(items.outputs[rows]) for rows in items.blocks()]
        return parts[0] if len(parts) == 1 else Answers(*map(np.concatenate, zip(*parts, strict=True)))

    def _answer_block(self, outputs: Array) -> Answers:
        regions, size, empty = self.score.regions(np.asarray(outputs, np.float64), self._limits)
        return Answers(regions, size, empty, np.full(len(size), self.cutoff.threshold))
