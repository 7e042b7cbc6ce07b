"""The thresholds that apply to a block of items."""

from bisect import bisect_left
from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from app.conformal.batch import Array, Batch, Bools, Floats
from app.conformal.rule import Rule
from app.conformal.thresholds import Cutoff, Sample, tolerances


class Limits(NamedTuple):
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

    def limits(self, items: Batch) -> Limits:
        columns = self._for_all_items
        if self._rule.condition_on == "group":
            places = np.array(self.places(items))[:, None]
            columns = [column[places] for column in self._columns]
        threshold, tolerance, inexact, draw = columns
        admits_ties = items.draw("tie")[:, None] <= draw if self._rule.tie_rule == "randomized" else None
        return Limits(threshold, tolerance, inexact, admits_ties)


class Ladder:
    """All the calibration scores in order, for the answers that one threshold cannot give."""

    def __init__(self, sample: Sample, alpha: Fraction) -> None:
        order = np.argsort(sample.scores)
        ordered = sample.scores[order]
        self._alpha = alpha
        self._scores = np.append(ordered, np.inf)
        self._tolerances = np.append(tolerances(ordered, sample.tolerance_of(order)), 0.0)
        self._reach = (self._scores + self._tolerances)[:-1]
        self._inexact = np.isin(self._scores, sample.scores[sample.inexact])
        if (weights := sample.examples.weights) is not None:
            # Whole multiples of one power of two, so that sums are exact: ten times 0.1 is ten of them.
            ratios = [weight.as_integer_ratio() for weight in weights[order].tolist()]
            self._unit = max(denominator for _, denominator in ratios)
            self._sums = list(accumulate(top * (self._unit // bottom) for top, bottom in ratios))

    def __len__(self) -> int:
        return len(self._reach)

    def limits(self, items: Batch) -> Limits:
        """Weighted conformal prediction (Tibshirani et al. 2019): a threshold for each item's weight."""
        assert items.weights is not None
        places = np.array([self._place(weight) for weight in items.weights.tolist()])[:, None]
        return Limits(self._scores[places], self._tolerances[places], self._inexact[places])

    def _place(self, weight: float) -> int:
        top, bottom = weight.as_integer_ratio()
        missed, whole = self._alpha.as_integer_ratio()
        needed = (whole - missed) * (self._sums[-1] * bottom + top * self._unit)
        return bisect_left(self._sums, -(-needed // (whole * bottom)))

    def p_values(self, candidates: Floats) -> Array:
        at_least = len(self) - np.searchsorted(self._reach, candidates)
        return (1 + at_least) / (len(self) + 1)
