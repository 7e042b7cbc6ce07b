"""The `Procedure` interface, which is all that the rest of the service knows about a guarantee."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from app.conformal import acceptance, drift, intervals, thresholds
from app.conformal.acceptance import Point
from app.conformal.batch import NEW_LABEL, Array, Batch, Bools, Floats
from app.conformal.diagnostics import ClassName, Diagnostics, number
from app.conformal.procedures import wording
from app.conformal.procedures.rule import Rule
from app.conformal.procedures.wording import Accepted, CutoffView, Guarantee, Stratum, spread, view_cutoff
from app.conformal.scores import ClassScore, Score
from app.conformal.thresholds import Cutoff, Sample, SortedScores, Thresholds

_UNITS_MISS_TOGETHER = "Rows of one unit miss together, so their outcomes are not separate evidence."


class Answers(NamedTuple):
    """The answers to some items. `regions` are as `Score` describes them, and the rest are (items,)."""

    regions: Array
    size: Floats
    """The number of classes in the set, or the width of the interval."""
    empty: Bools
    threshold: Floats
    """Where each class has its own threshold this is the lowest, so it is infinite only if all are."""
    tolerance: Floats
    unbounded: Bools
    """Whether an infinite threshold has kept the answer from ruling anything out."""


class Procedure:
    """Split conformal prediction with one threshold. Each of the other kinds overrides what differs."""

    stratum_column: Literal["label", "group"] | None = None
    """The column whose value picks a row's cutoff, if there are several."""
    needs_sorted_scores = False
    reads_outputs = False
    """Whether fitting needs more of the examples' outputs than their scores."""
    promises_every_answer = True
    """If not, the guarantee is for the answers that are not empty, and no policy may accept the others."""
    uncalibrated: Bools | None = None
    """(classes,): which classes had too few examples ever to be ruled out, if that can happen."""
    drift_obstacle: str | None = None
    """Why no bound on the drift test's false alarms is known, if none is."""
    _target: Literal["outcome", "labels", "accepted_answers"] = "outcome"
    _premise = "are exchangeable"
    _claim = "holds the true outcome with probability at least {level}"
    _examples_must_be = ""
    _if_new_labels = (
        " No set holds a label that the model did not offer. So that probability is of an answer that "
        "either holds the true outcome or has an infinite threshold."
    )

    def __init__(
        self, score: Score, rule: Rule, cutoffs: Sequence[Cutoff], sorted_scores: SortedScores | None = None
    ) -> None:
        self.score, self.rule, self.cutoffs, self.sorted_scores = score, rule, list(cutoffs), sorted_scores
        self.splits_ties = rule.tie_rule == "randomized"
        """Whether a candidate that ties with the threshold can be left out, which opens an interval."""
        self.draws = score.draws + (("tie",) if self.splits_ties else ())
        """The random draws that each item needs."""
        self.example_draws = self.draws + (("sampled",) if rule.per_unit == "sample" else ())
        self.needs = {"unit": "per_unit"} if rule.per_unit else {}
        """The columns that rows must have, each with the option that asks for it. Items need no unit."""
        if rule.per_unit and not self.drift_obstacle:
            self.drift_obstacle = _UNITS_MISS_TOGETHER
        self._columns = thresholds.as_columns(cutoffs, score.sides)
        self._only = cutoffs[0] if cutoffs and not self.stratum_column else None
        self._prepare()

    def _prepare(self) -> None:
        """A kind adds to `needs` here, and derives what it keeps from the cutoffs, which may be none."""

    @property
    def stratum_noun(self) -> str | None:
        """What people call a stratum: "class" or "group"."""
        return self.rule.condition_on

    def conflict(self) -> str | None:
        """Says why this score and these options have no guarantee together, if they have none."""
        if self.rule.bounds and self.score.task != "regression":
            return f"bounds limit an interval, and {self.score.name} gives sets"
        return self.rule.conflict()

    def can_hold(self, labels: Array) -> Bools:
        """Says which labels some answer could hold, as (rows,)."""
        if bounds := self.rule.bounds:
            return np.asarray((bounds[0] <= labels) & (labels <= bounds[1]))
        return labels != NEW_LABEL if self.score.names_one_label else np.ones(len(labels), bool)

    def sample(self, examples: Batch) -> Sample:
        """Scores the examples. One that no answer could hold scores infinity."""
        sample = self.score.sample(examples)
        if self.rule.bounds and examples.labels is not None:
            sample.scores[~self.can_hold(examples.labels)] = np.inf
        return sample

    def best_guess(self, outputs: Array) -> Array:
        """As the score's, but never a value that cannot happen."""
        guesses = self.score.best_guess(outputs)
        return guesses.astype(np.float64).clip(*self.rule.bounds) if self.rule.bounds else guesses

    def at(self, alpha: Fraction) -> Self:
        """Gives this procedure at another alpha, yet to be fitted."""
        return type(self)(self.score, replace(self.rule, alpha=alpha), ())

    def alphas_obstacle(self) -> str | None:
        """Says why answers cannot be given at several alphas at once, if they cannot."""
        if self.score.several_labels:
            return "counts each answer as a hit or a miss, and multilabel counts shares of labels"
        return None if self.promises_every_answer else "gives nested sets, and accepted_error gives no sets"

    def fit(self, sample: Sample, classes: int = 0, sorted_scores: bool = False) -> Self:
        """Returns this procedure with thresholds from the sample. P-values need `sorted_scores`."""
        fitted = type(self)(self.score, self.rule, self.fit_cutoffs(sample, classes))
        return fitted.with_sorted_scores(sample) if sorted_scores or self.needs_sorted_scores else fitted

    def with_sorted_scores(self, sample: Sample) -> Self:
        return type(self)(self.score, self.rule, self.cutoffs, SortedScores(sample, self.rule.alpha))

    def fit_cutoffs(self, sample: Sample, classes: int) -> list[Cutoff]:
        return [self._cutoff(*thresholds.counted_rows(self.rule, sample))]

    def _cutoff(self, sample: Sample, rows: Array) -> Cutoff:
        return thresholds.order_statistic(self.rule, sample, rows)

    def answer(self, items: Batch) -> Answers:
        """Answers each row from that row alone, so that batching cannot change an answer."""
        parts = [self._answer_block(block) for block in items.blocks()]
        return parts[0] if len(parts) == 1 else Answers(*map(np.concatenate, zip(*parts, strict=True)))

    def _answer_block(self, items: Batch) -> Answers:
        return self._within(items, self._limits(items))

    def _within(self, items: Batch, limits: Thresholds) -> Answers:
        threshold, tolerance = np.empty(len(items)), np.zeros(len(items))
        if self.stratum_column == "label":
            threshold[:] = limits.threshold.min(axis=1)
        else:
            threshold[:], tolerance[:] = limits.threshold[:, 0], limits.tolerance[:, 0]
        regions, size, empty = self.score.regions(items, limits)
        if self.rule.bounds:
            regions, size, empty = intervals.cut(regions, size, self.rule.bounds)
        unbounded = threshold == np.inf
        if limits.lower:
            unbounded |= limits.lower.threshold[:, 0] == np.inf
        return Answers(regions, size, empty, threshold, tolerance, unbounded)

    def _limits(self, items: Batch, columns: list[Array] | None = None) -> Thresholds:
        threshold, tolerance, inexact, draw, *lower = columns or self._columns
        admits_ties = items.draw("tie")[:, None] <= draw if self.splits_ties else None
        return Thresholds(
            threshold,
            tolerance,
            inexact,
            admits_ties,
            Thresholds(lower[0], lower[1], lower[2]) if lower else None,
        )

    def p_value_obstacle(self) -> str | None:
        """Names what keeps this procedure from giving p-values, if anything does."""
        return "intervals" if self.score.task == "regression" else next(iter(self.rule.options), None)

    def p_values(self, items: Batch) -> Array:
        """Returns the p-value of every class, as (items, classes)."""
        assert self.sorted_scores is not None
        assert isinstance(self.score, ClassScore)
        return np.concatenate([self.sorted_scores.p_values(self.score.candidates(b)) for b in items.blocks()])

    def in_scope(self, covered: Array, size: Floats) -> Array:
        """Gives `covered` with NaN for the answers of which nothing is promised. All are (rows,)."""
        return covered if self.promises_every_answer else np.where(size > 0, covered, np.nan)

    def trade_off(self, sample: Sample) -> list[Point]:
        """Gives the cuts among which the error of accepted answers could be chosen, for these examples."""
        found = [self.score.doubts(block, self.rule.only) for block in sample.examples.blocks()]
        best, doubts = map(np.concatenate, zip(*found, strict=True))
        _, rows = thresholds.counted_rows(self.rule, sample)
        is_error = (best != sample.examples.labels)[rows]
        return acceptance.trade_off(doubts[rows], is_error, self.score.leeway, self.trade_off_confidence)

    @property
    def trade_off_confidence(self) -> Fraction:
        return self.rule.confidence or acceptance.DEFAULT_CONFIDENCE

    def trade_off_obstacle(self) -> str | None:
        if not self.score.has_doubts:
            return f"it takes the scores lac, margin, precomputed and candidates, not {self.score.name}"
        if self.rule.weighted or self.rule.per_unit == "max":
            return "its examples are not independent draws from the inputs that it will answer"
        return None

    def accepted(self) -> Accepted | None:
        """Says what is accepted of the examples, if the guarantee is about that."""
        return None

    def missed(self, covered: Floats) -> Bools:
        """Says which outcomes are misses, given what `Score.covered` found. Both are (outcomes,)."""
        return covered < 1

    def drift_plan(self, examples: int) -> drift.Plan:
        return drift.Plan.of(self.cutoffs, has_strata=bool(self.stratum_column))

    def is_unbounded(self, examples: int) -> bool:
        """Whether every threshold is infinite, so that no answer rules anything out."""
        return all(math.isinf(cutoff.threshold) for cutoff in self.cutoffs)

    def guarantee(self, missing_at_random: bool, has_new_labels: bool = False) -> Guarantee:
        rule = self.rule
        return {
            "target": "unit" if rule.per_unit == "max" else self._target,
            "conditional_on": rule.condition_on,
            "confidence": None if rule.confidence is None else float(rule.confidence),
            "coverage_at_least": float(1 - rule.alpha),
            **spread(rule, self._only),
            "min_n": rule.min_n,
            "statement": wording.statement(rule, self._premise, self._claim, missing_at_random)
            + self._if_new_labels * (has_new_labels or rule.has_candidates)
            + " It assumes that no outcome lies outside the bounds." * bool(rule.bounds),
        }

    def warnings(
        self, found: Diagnostics, examples: int, classes: list[Any], new_labels: int = 0
    ) -> Iterator[tuple[str, str]]:
        """Yields the code and message of each warning, given how the procedure did on its own examples."""
        if shortage := self._shortage(examples, classes):
            rows = ("units" if self.rule.per_unit else "examples") + self._examples_must_be
            yield "too_few_examples", f"A finite threshold needs at least {self.rule.min_n} {rows}{shortage}"
        if self.rule.has_candidates:
            yield from wording.too_few_right_candidates(self.rule, self.cutoffs)
        elif new_labels:
            yield "new_labels", self._new_labels(new_labels, examples)
        yield from wording.outside_bounds(self.rule, self.cutoffs)
        yield from wording.warnings(self.rule, self.cutoffs, found)

    def _new_labels(self, count: int, examples: int) -> str:
        return wording.new_labels(self.rule, count, examples, self.cutoffs)

    def _shortage(self, examples: int, classes: list[Any]) -> str | None:
        """Ends the sentence that says how many examples are needed, if there are too few."""
        effect = "Until then every answer holds every possible outcome."
        cutoff = self.cutoffs[0]
        return f", and there are {cutoff.n}. {effect}" if cutoff.is_short else None

    def overall(self, examples: int) -> CutoffView:
        """Shows the one threshold; or, where there is no single one, only how many rows were counted."""
        if self._only:
            return view_cutoff(self.rule, self._only)
        n = sum(cutoff.n for cutoff in self.cutoffs) if self.cutoffs else examples
        return {"n": n, "k": None, "threshold": None, "tied_at_threshold": None, "tie_tolerance": None}

    def named_cutoffs(self, classes: list[ClassName]) -> list[tuple[ClassName, Cutoff]]:
        """Pairs each stratum's value of `stratum_column` with its cutoff."""
        cutoffs = self.cutoffs if self.stratum_column else []
        return [(classes[i] if c.group is None else c.group, c) for i, c in enumerate(cutoffs)]

    def strata(self, classes: list[ClassName]) -> list[Stratum] | None:
        rule, named = self.rule, self.named_cutoffs(classes)
        return [{"name": name, **view_cutoff(rule, c), **spread(rule, c)} for name, c in named] or None

    def explain(self, items: Batch, used: Array, examples: int, classes: list[Any]) -> list[dict[str, Any]]:
        """Shows each item's cutoff to an auditor. `used` holds the threshold and tolerance recorded."""
        pairs = zip(self._cutoff_views(items, examples), used.tolist(), strict=True)
        return [{**view, "threshold": number(at), "tie_tolerance": within} for view, (at, within) in pairs]

    def _cutoff_views(self, items: Batch, examples: int) -> list[CutoffView]:
        return [self.overall(examples)] * len(items)

    def class_thresholds(self, recorded: float, classes: int) -> list[float]:
        """Returns the threshold that each class met, for an item whose answer recorded this one."""
        return [recorded] * classes
