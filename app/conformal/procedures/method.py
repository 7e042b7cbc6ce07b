"""A score and a rule put together: calibrate on examples, then answer items."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from app.conformal.batch import Array, Batch, Bools, Floats
from app.conformal.limits import CutoffTable, SortedScores
from app.conformal.procedures.rule import Rule
from app.conformal.scores import ClassScore, Score
from app.conformal.thresholds import Cutoff, Sample, fit


class Answers(NamedTuple):
    regions: Array
    size: Floats
    """The number of classes, or the width."""
    empty: Bools
    threshold: Floats
    """With one threshold a class, the lowest of them: infinite only if no finite one applies at all."""
    tolerance: Floats


def item_draws(score: Score, rule: Rule) -> tuple[str, ...]:
    return score.draws + (("tie",) if rule.tie_rule == "randomized" else ())


def example_draws(score: Score, rule: Rule) -> tuple[str, ...]:
    return item_draws(score, rule) + (("sampled",) if rule.per_unit == "sample" else ())


def score_examples(score: Score, examples: Batch) -> Sample:
    scores, inexact = map(np.concatenate, zip(*map(score.of_labels, examples.blocks()), strict=True))
    return Sample(scores, inexact, score.tie_tolerance(examples), examples)


class Method:
    def __init__(
        self, score: Score, rule: Rule, cutoffs: Sequence[Cutoff], sorted_scores: SortedScores | None = None
    ) -> None:
        """A weighted rule, and p-values, need the ladder."""
        self.score, self.rule, self.cutoffs, self.sorted_scores = score, rule, list(cutoffs), sorted_scores
        self.draws = item_draws(score, rule)
        self.table = CutoffTable(rule, cutoffs)
        by_class = cutoffs if rule.condition_on == "class" else ()
        self.uncalibrated = np.array([cutoff.threshold == np.inf for cutoff in by_class], bool)
        """The classes that had too few examples ever to be ruled out."""

    @classmethod
    def fit(
        cls, score: Score, rule: Rule, sample: Sample, classes: int = 0, sorted_scores: bool = False
    ) -> Self:
        steps = SortedScores(sample, rule.alpha) if sorted_scores or rule.weighted else None
        return cls(score, rule, fit(rule, sample, classes), steps)

    def answer(self, items: Batch) -> Answers:
        """Each row's answer depends on that row alone, so batching cannot change it."""
        parts = [self._answer_block(block) for block in items.blocks()]
        return parts[0] if len(parts) == 1 else Answers(*map(np.concatenate, zip(*parts, strict=True)))

    def p_values(self, items: Batch) -> Array:
        assert self.sorted_scores is not None
        assert isinstance(self.score, ClassScore)
        return np.concatenate([self.sorted_scores.p_values(self.score.candidates(b)) for b in items.blocks()])

    def _answer_block(self, items: Batch) -> Answers:
        source = self.sorted_scores if self.rule.weighted else self.table
        assert source is not None
        limits = source.limits(items)
        regions, size, empty = self.score.regions(items, limits)
        threshold, tolerance = np.empty((2, len(items)))
        if self.rule.condition_on == "class":
            # Classes that could not be ruled out are no evidence for any of them.
            empty = (size == self.uncalibrated.sum()) & (size < len(self.uncalibrated))
            threshold[:], tolerance[:] = limits.threshold.min(), 0.0
        else:
            threshold[:], tolerance[:] = limits.threshold[:, 0], limits.tolerance[:, 0]
        return Answers(regions, size, empty, threshold, tolerance)
