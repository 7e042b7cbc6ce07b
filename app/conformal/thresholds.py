"""How calibration scores become thresholds. Nothing here knows how a score was computed."""

import math
import sys
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, lru_cache, partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from app.conformal.batch import Array, Batch, Bools, Floats, encode_texts
from app.conformal.procedures.rule import Rule

# Exact sums of weights are kept for runs of this many, and worked out within a run when they are needed.
RUN = 64
CACHED_RUNS = 256
# One float32 probability can arrive as 0.3 or as 0.30000001192092896. This covers the gap, twice over.
TIE_TOLERANCE = 2e-7


@dataclass
class Sample:
    """A sample holds calibration scores as (scores,): one for each true label, in the examples' order."""

    scores: Floats
    inexact: Bools
    """Whether computing the score rounded it."""
    tolerance: float | Floats
    """How far apart two spellings of one score can be: one bound for all scores, or one for each."""
    examples: Batch
    """Their outputs are there only for a procedure that `reads_outputs`."""

    @cached_property
    def offsets(self) -> Array:
        """(examples + 1,): where each example's scores start, and where the last one's end."""
        labels = self.examples.labels
        assert labels is not None
        return np.arange(len(labels) + 1) if labels.ndim == 1 else np.append(0, labels.sum(axis=1).cumsum())


@dataclass(frozen=True)
class Acceptance:
    """What a cut accepts of its examples. The last digits of a bound may depend on SciPy's version."""

    count: int
    errors: int
    error_at_most: float | None = field(compare=False)
    lowest_alpha: float = field(compare=False)
    """The lowest bound of any cut, and then the lowest share of errors below any."""
    least_error: float = field(compare=False)


@dataclass(frozen=True)
class Cutoff:
    """A cutoff is one threshold, the k-th of n scores, with how to compare a candidate's score with it."""

    n: int
    k: int | None
    threshold: float = math.inf
    tied: int = 0
    tolerance: float = 0.0
    inexact: bool = False
    draw: float = 1.0
    """A candidate that ties with the threshold is in the set if its item's tie draw is at most this."""
    group: str | None = None
    infinite: int = 0
    """How many of the n scores are infinite, because no answer could hold their example's label."""
    accepted: Acceptance | None = None
    lower: "Cutoff | None" = None
    """For a score with two sides: the lower side's cutoff, while this one is the upper side's."""

    @property
    def covered_rank(self) -> int | None:
        """The true coverage follows the law of the value of this rank among n uniform ones."""
        return 2 * self.k - self.n - 1 if self.lower and self.k and self.k <= self.n else self.k

    @property
    def is_short(self) -> bool:
        """Whether the threshold is infinite for lack of examples, and not because the k-th score is."""
        return math.isinf(self.threshold) and (self.k is None or self.k > self.n)


@np.errstate(invalid="ignore")  # Scores may be infinite.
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


def counted_rows(rule: Rule, sample: Sample) -> tuple[Sample, Array]:
    """Returns the sample and the rows of it that count: all of them, or one for each unit."""
    if rule.per_unit == "max":
        return _worst_of_each_unit(sample)
    examples = sample.examples
    return sample, np.flatnonzero(examples.draw("sampled")) if rule.per_unit else np.arange(len(examples))


def _worst_of_each_unit(sample: Sample) -> tuple[Sample, Array]:
    """Returns the sample, and the row with the highest score in each unit, as (units,)."""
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


def cutoff_at(place: int, ordered: Floats, rule: Rule, sample: Sample, rows: Array) -> Cutoff:
    """Takes `ordered[place]` as the threshold, where `ordered` holds the scores of `rows`, sorted."""
    tied = rows[sample.scores[rows] == ordered[place]]
    tolerance, inexact = _tolerance_at(place, ordered, rule, sample, rows), bool(sample.inexact[tied].any())
    return Cutoff(len(rows), place + 1, float(ordered[place]), len(tied), tolerance, inexact)


def order_statistic(rule: Rule, sample: Sample, rows: Array) -> Cutoff:
    if rule.sides > 1:
        # No answer holds an example whose score is infinite, on either side.
        mirrored = replace(sample, scores=np.where(sample.scores == np.inf, np.inf, 0.0 - sample.scores))
        lower = order_statistic(rule.of_a_side, mirrored, rows)
        return replace(order_statistic(rule.of_a_side, sample, rows), lower=lower)
    n = len(rows)
    k = rule.rank(n)
    scores = sample.scores[rows]
    if k > n - (infinite := int(np.isinf(scores).sum())):
        return Cutoff(n, k, infinite=infinite)
    cutoff = replace(cutoff_at(k - 1, np.sort(scores), rule, sample, rows), infinite=infinite)
    if rule.tie_rule == "inclusive":
        return cutoff
    # The k-th smallest pair (score, draw), where scores within the tolerance count as equal.
    below = scores < cutoff.threshold - cutoff.tolerance
    equal = ~below & (scores <= cutoff.threshold + cutoff.tolerance)
    draws = np.sort(sample.examples.draw("tie")[rows[equal]])
    return replace(cutoff, draw=float(draws[k - 1 - below.sum()]))


def risk_bound(rule: Rule, sample: Sample, rows: Array) -> Cutoff:
    """Conformal risk control (Angelopoulos et al. 2024) on each example's share of missed labels."""
    offsets = sample.offsets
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
    return replace(cutoff_at(place, ordered, rule, sample, labels), n=n, k=None)


class Thresholds(NamedTuple):
    """The thresholds for a block of items, as arrays that broadcast against (items, candidates)."""

    threshold: Floats
    tolerance: Floats
    inexact: Bools
    admits_ties: Bools | None = None
    """Whether a tie with the threshold is in the item's set. It is None if ties always are."""
    lower: "Thresholds | None" = None
    """As `Cutoff.lower`."""


def as_columns(cutoffs: Sequence[Cutoff], sides: int) -> list[Array]:
    """Returns each side's thresholds, tolerances, inexact flags and draws, each as (1, cutoffs)."""
    names = ("threshold", "tolerance", "inexact", "draw")
    both = cutoffs, [cutoff.lower or cutoff for cutoff in cutoffs]
    return [np.array([[getattr(cutoff, name) for cutoff in side]]) for side in both[:sides] for name in names]


def _sums_within(weights: Floats, unit: int, run: int) -> list[int]:
    ratios = map(float.as_integer_ratio, weights[run * RUN : (run + 1) * RUN].tolist())
    return list(accumulate(top * (unit // bottom) for top, bottom in ratios))


class SortedScores:
    """All the calibration scores in order, for the answers that one threshold cannot give."""

    def __init__(self, sample: Sample, alpha: Fraction) -> None:
        order = np.argsort(sample.scores)
        self._alpha, self._count = alpha, len(order)
        self._scores = np.append(sample.scores[order], np.inf)
        each = sample.tolerance[order] if isinstance(sample.tolerance, np.ndarray) else sample.tolerance
        self._tolerances = np.append(tolerances(self._scores[:-1], each), 0.0)
        self._inexact = np.isin(self._scores, sample.scores[sample.inexact])
        if (weights := sample.examples.weights) is not None:
            # Weights are counted in whole multiples of one power of two, so that their sums are exact.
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

    def limits(self, items: Batch) -> Thresholds:
        """Finds the threshold for each item's weight, as (items, 1), after Tibshirani et al. (2019)."""
        assert items.weights is not None
        places = np.array([self._place(weight) for weight in items.weights.tolist()])[:, None]
        return Thresholds(self._scores[places], self._tolerances[places], self._inexact[places])

    def _place(self, weight: float) -> int:
        top, bottom = weight.as_integer_ratio()
        missed, whole = self._alpha.as_integer_ratio()
        share = (whole - missed) * (self._before[-1] * bottom + top * self._unit)
        needed = -(-share // (whole * bottom))
        if needed > self._before[-1]:
            return self._count
        run = bisect_left(self._before, needed, 1) - 1
        return run * RUN + bisect_left(self._within(run), needed - self._before[run])

    def p_values(self, candidates: Floats) -> Array:
        at_least = self._count - np.searchsorted(self._reach, candidates)
        return (1 + at_least) / (self._count + 1)
