"""From calibration scores to thresholds. Nothing here knows how a score was computed."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from app.conformal.batch import Array, Batch, Bools, Floats, encode_texts
from app.conformal.procedures.rule import Rule

# One float32 probability can arrive as 0.3 or as 0.30000001192092896. This covers the gap, twice over.
TIE_TOLERANCE = 2e-7


@dataclass
class Sample:
    """Calibration scores: one for each true label, in the order of the examples."""

    scores: Floats
    inexact: Bools
    """Whether computing the score rounded it."""
    tolerance: float | Floats
    """How far apart two spellings of one score can be: one bound for all scores, or one for each."""
    examples: Batch
    """For their labels, groups, units, weights and draws. Rules never read the outputs."""

    def tolerance_of(self, rows: Array) -> float | Floats:
        return self.tolerance[rows] if isinstance(self.tolerance, np.ndarray) else self.tolerance

    def offsets(self) -> Array:
        """Where each example's scores start, and where the last one's end."""
        labels = self.examples.labels
        assert labels is not None
        return np.arange(len(labels) + 1) if labels.ndim == 1 else np.append(0, labels.sum(axis=1).cumsum())


@dataclass(frozen=True)
class Cutoff:
    """One threshold, and how to compare a candidate's score with it."""

    n: int
    k: int | None
    threshold: float = math.inf
    tied: int = 0
    tolerance: float = 0.0
    inexact: bool = False
    draw: float = 1.0
    """A candidate that ties with the threshold is in the set if its item's tie draw is at most this."""
    group: str | None = None


def tolerances(ordered: Floats, tolerance: float | Floats) -> Floats:
    """How far above each sorted score a candidate still counts as equal to it.

    A shared score has the largest tolerance of those that share it. A score that itself lies within the
    tolerance of a shared one has at least what is left of it, so that a higher threshold never admits less.
    The result is (scores,), as is `tolerance` unless it is one number.
    """
    is_first = np.ones(len(ordered), bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    starts = np.flatnonzero(is_first)
    counts = np.diff(starts, append=len(ordered))
    largest = np.maximum.reduceat(tolerance, starts) if isinstance(tolerance, np.ndarray) else tolerance
    distinct, own = ordered[starts], np.where(counts > 1, largest, 0.0)
    reach = np.maximum.accumulate(distinct + own)
    return np.repeat(np.where(distinct + own == reach, own, reach - distinct), counts)


def fit(rule: Rule, sample: Sample, classes: int = 0) -> list[Cutoff]:
    """One cutoff; or one for each group, or each class. Under weights there is none to store."""
    if rule.weighted:
        return []
    examples = sample.examples
    if rule.per_unit == "max":
        return [_order_statistic(rule, *_worst_of_each_unit(sample))]
    rows = np.flatnonzero(examples.draw("sampled")) if rule.per_unit else np.arange(len(examples))
    offsets = sample.offsets() if rule.multilabel else None

    def cutoff(rows: Array) -> Cutoff:
        return (
            _order_statistic(rule, sample, rows)
            if offsets is None
            else _risk_bound(rule, sample, rows, offsets)
        )

    if rule.condition_on == "group":
        names, codes = encode_texts(examples.groups or [])
        strata = _strata(rows, codes, len(names))
        return [replace(cutoff(part), group=name) for name, part in zip(names, strata, strict=True)]
    if rule.condition_on == "class":
        assert examples.labels is not None
        return [cutoff(part) for part in _strata(rows, examples.labels, classes)]
    return [cutoff(rows)]


def _strata(rows: Array, codes: Array, count: int) -> list[Array]:
    ends = np.bincount(codes[rows], minlength=count).cumsum()
    return np.split(rows[np.argsort(codes[rows])], ends[:-1])


def _worst_of_each_unit(sample: Sample) -> tuple[Sample, Array]:
    """The sample, and the row of it that stands for each unit."""
    _, units = encode_texts(sample.examples.units or [])
    # Of two equal scores the rounded one sorts last, since its true value may be the larger.
    order = np.lexsort((sample.inexact, sample.scores, units))
    worst = order.compress(np.append(np.diff(units[order]) != 0, True))
    if not isinstance(sample.tolerance, np.ndarray):
        return sample, worst
    # Spelt another way, any row of the unit may become its worst.
    tolerance, leader = sample.tolerance.copy(), worst[units]
    np.maximum.at(tolerance, leader, sample.tolerance - (sample.scores[leader] - sample.scores))
    return replace(sample, tolerance=tolerance), worst


def _tolerance_at(place: int, ordered: Floats, rule: Rule, sample: Sample, rows: Array) -> float:
    if not isinstance(sample.tolerance, np.ndarray):
        return float(tolerances(ordered[: place + 2], sample.tolerance)[place])
    if not sample.tolerance.any():
        return 0.0  # Whole numbers have one spelling, and need no second sort.
    each = sample.tolerance[rows[np.argsort(sample.scores[rows])]]
    found = float(tolerances(ordered, each)[place])
    if rule.tie_rule == "inclusive":
        return found
    # Draws order all that lies within the tolerance, on both sides. So a wider one is inherited from above
    # too: the same scores then tie whichever of them is the threshold, and the lower edge never falls.
    return max(found, float(tolerances(-ordered[::-1], each[::-1])[::-1][place]))


def _cutoff_at(
    place: int, ordered: Floats, rule: Rule, sample: Sample, rows: Array, n: int, k: int | None
) -> Cutoff:
    tied = rows[sample.scores[rows] == ordered[place]]
    tolerance = _tolerance_at(place, ordered, rule, sample, rows)
    return Cutoff(n, k, float(ordered[place]), len(tied), tolerance, bool(sample.inexact[tied].any()))


def _order_statistic(rule: Rule, sample: Sample, rows: Array) -> Cutoff:
    n = len(rows)
    k = rule.rank(n)
    if k > n:
        return Cutoff(n, k)
    scores = sample.scores[rows]
    cutoff = _cutoff_at(k - 1, np.sort(scores), rule, sample, rows, n, k)
    if rule.tie_rule == "inclusive":
        return cutoff
    # The k-th smallest pair (score, draw), where scores within the tolerance count as equal.
    below = scores < cutoff.threshold - cutoff.tolerance
    equal = ~below & (scores <= cutoff.threshold + cutoff.tolerance)
    draws = np.sort(sample.examples.draw("tie")[rows[equal]])
    return replace(cutoff, draw=float(draws[k - 1 - below.sum()]))


def _risk_bound(rule: Rule, sample: Sample, rows: Array, offsets: Array) -> Cutoff:
    """Conformal risk control (Angelopoulos et al. 2024) on each example's share of missed labels."""
    n, counts = len(rows), offsets[rows + 1] - offsets[rows]
    labels = np.repeat(offsets[rows] - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
    order = np.argsort(sample.scores[labels])
    ordered, shares = sample.scores[labels[order]], np.repeat(counts, counts)[order]

    def is_enough(place: int) -> bool:
        missed = np.bincount(shares[np.searchsorted(ordered, ordered[place], "right") :])
        total = sum(Fraction(int(missed[count]), int(count)) for count in np.flatnonzero(missed))
        return total + 1 <= rule.alpha * (n + 1)

    place = bisect_left(range(len(ordered)), True, key=is_enough)
    if place == len(ordered):
        return Cutoff(n, None)
    return _cutoff_at(place, ordered, rule, sample, labels, n, None)
