"""The thresholds that apply to a block of items."""

import math
import sys
from bisect import bisect_left
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property, lru_cache, partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from app.conformal.batch import Array, Batch, Bools, Floats
from app.conformal.procedures.rule import Rule
from app.conformal.thresholds import Cutoff, Sample, tolerances

# Exact sums of weights are kept for runs of this many, and worked out within a run when they are needed.
RUN = 64
CACHED_RUNS = 256


class Thresholds(NamedTuple):
    """Arrays that broadcast against (items, candidates)."""

    threshold: Floats
    tolerance: Floats
    inexact: Bools
    admits_ties: Bools | None = None
    """None where ties are always in."""


class CutoffTable:
    """Finds each item's stored cutoff."""

    def __init__(self, rule: Rule, cutoffs: Sequence[Cutoff]) -> None:
        self._rule = rule
        self._groups = {cutoff.group: index for index, cutoff in enumerate(cutoffs)}
        # The last entry is for a group that was never seen.
        self.cutoffs = [*cutoffs, Cutoff(0, None if rule.multilabel else 1)]
        self._columns = [
            np.array([getattr(cutoff, name) for cutoff in self.cutoffs])
            for name in ("threshold", "tolerance", "inexact", "draw")
        ]
        self._for_all_items = [column[None, :-1] for column in self._columns]

    def places(self, items: Batch) -> list[int]:
        if self._rule.condition_on != "group":
            return [0] * len(items)
        return [self._groups.get(group, -1) for group in items.groups or ()]

    def limits(self, items: Batch) -> Thresholds:
        columns = self._for_all_items
        if self._rule.condition_on == "group":
            places = np.array(self.places(items))[:, None]
            columns = [column[places] for column in self._columns]
        threshold, tolerance, inexact, draw = columns
        admits_ties = items.draw("tie")[:, None] <= draw if self._rule.tie_rule == "randomized" else None
        return Thresholds(threshold, tolerance, inexact, admits_ties)


def _sums_within(weights: Floats, unit: int, run: int) -> list[int]:
    ratios = map(float.as_integer_ratio, weights[run * RUN : (run + 1) * RUN].tolist())
    return list(accumulate(top * (unit // bottom) for top, bottom in ratios))


class SortedScores:
    """All the calibration scores in order, for the answers that one threshold cannot give."""

    def __init__(self, sample: Sample, alpha: Fraction) -> None:
        order = np.argsort(sample.scores)
        self._alpha = alpha
        self._scores = np.append(sample.scores[order], np.inf)
        self._tolerances = np.append(tolerances(self._scores[:-1], sample.tolerance_of(order)), 0.0)
        self._inexact = np.isin(self._scores, sample.scores[sample.inexact])
        if (weights := sample.examples.weights) is not None:
            # Whole multiples of one power of two, so that sums are exact: ten times 0.1 is ten of them.
            _, exponent = math.frexp(weights.min(where=weights > 0, initial=1.0))
            self._unit = 1 << (sys.float_info.mant_dig - exponent)
            within = partial(_sums_within, weights[order], self._unit)
            totals = (within(run)[-1] for run in range(math.ceil(len(weights) / RUN)))
            self._before = list(accumulate(totals, initial=0))
            """The sum of the weights before each run, and then of them all."""
            # An item's weight is usually a small share of the total, so most items meet the same few runs.
            self._within = lru_cache(CACHED_RUNS)(within)

    @cached_property
    def _reach(self) -> Floats:
        reach: Floats = self._scores[:-1] + self._tolerances[:-1]
        return reach

    def __len__(self) -> int:
        return len(self._scores) - 1

    def limits(self, items: Batch) -> Thresholds:
        """Weighted conformal prediction (Tibshirani et al. 2019): a threshold for each item's weight."""
        assert items.weights is not None
        places = np.array([self._place(weight) for weight in items.weights.tolist()])[:, None]
        return Thresholds(self._scores[places], self._tolerances[places], self._inexact[places])

    def _place(self, weight: float) -> int:
        top, bottom = weight.as_integer_ratio()
        missed, whole = self._alpha.as_integer_ratio()
        share = (whole - missed) * (self._before[-1] * bottom + top * self._unit)
        needed = -(-share // (whole * bottom))
        if needed > self._before[-1]:
            return len(self)
        run = bisect_left(self._before, needed, 1) - 1
        return run * RUN + bisect_left(self._within(run), needed - self._before[run])

    def p_values(self, candidates: Floats) -> Array:
        at_least = len(self) - np.searchsorted(self._reach, candidates)
        return (1 + at_least) / (len(self) + 1)
