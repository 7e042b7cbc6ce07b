"""From calibration scores to thresholds. Nothing here knows how a score was computed."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from app.conformal.batch import Array, Batch, Bools, Floats, encode_texts
from app.conformal.rule import Rule

# One float32 probability can arrive as 0.3 or as 0.30000001192092896. This covers the gap, twice over.
TIE_TOLERANCE = 2e-7


@dataclass
class Sample:
    """Calibration scores: one for each true label, in the order of the examples."""

    scores: Floats
    inexact: Bools
    """Whether computing the score rounded it."""
    tolerance: float
    """How far apart two spellings of one score can be."""
    examples: Batch
    """For their labels, groups, units, weights and draws. Rules never read the outputs."""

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


def tolerances(ordered: Floats, tolerance: float) -> Floats:
    """How far above each sorted score a candidate still counts as equal to it.

    A shared score has the whole tolerance. A score that itself lies within the tolerance of a shared one
    has what is left of it, so that a higher threshold never admits less.
    """
    shared = np.zeros(len(ordered), bool)
    shared[1:] = ordered[1:] == ordered[:-1]
    shared[:-1] |= shared[1:]
    reach = np.maximum.accumulate(np.where(shared, ordered + tolerance, -np.inf))
    return np.where(shared, tolerance, np.maximum(reach - ordered, 0.0))


def fit(rule: Rule, sample: Sample, classes: int = 0) -> list[Cutoff]:
    """One cutoff; or one for each group, or each class. Under weights there is none to store."""
    if rule.weighted:
        return []
    examples = sample.examples
    if rule.per_unit == "max":
        return [_order_statistic(rule, sample, _worst_of_each_unit(sample))]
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


def _worst_of_each_unit(sample: Sample) -> Array:
    _, units = encode_texts(sample.examples.units or [])
    # Of two equal scores the rounded one sorts last, since its true value may be the larger.
    order = np.lexsort((sample.inexact, sample.scores, units))
    return order.compress(np.append(np.diff(units[order]) != 0, True))


def _cutoff_at(place: int, ordered: Floats, sample: Sample, rows: Array, n: int, k: int | None) -> Cutoff:
    tied = rows[sample.scores[rows] == ordered[place]]
    tolerance = float(tolerances(ordered[: place + 2], sample.tolerance)[place])
    return Cutoff(n, k, float(ordered[place]), len(tied), tolerance, bool(sample.inexact[tied].any()))


def _order_statistic(rule: Rule, sample: Sample, rows: Array) -> Cutoff:
    n = len(rows)
    k = rule.rank(n)
    if k > n:
        return Cutoff(n, k)
    scores = sample.scores[rows]
    cutoff = _cutoff_at(k - 1, np.sort(scores), sample, rows, n, k)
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
    return Cutoff(n, None) if place == len(ordered) else _cutoff_at(place, ordered, sample, labels, n, None)
