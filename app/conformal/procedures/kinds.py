"""The kinds of procedure besides the plain one, and the choice among them all."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from app.conformal import drift, thresholds
from app.conformal.batch import Array, Batch, encode_texts
from app.conformal.procedures.accepted import AcceptedError
from app.conformal.procedures.base import Answers, Procedure
from app.conformal.procedures.rule import Rule
from app.conformal.procedures.wording import CutoffView, view_cutoff
from app.conformal.scores import Score
from app.conformal.thresholds import Cutoff, Sample, Thresholds
from app.errors import listing, quote


class Stratified(Procedure):
    """Each stratum has a threshold of its own, and the guarantee holds within it."""

    _if_short: str
    """What happens to a stratum that has too few examples, in the words of the warning."""

    def _cutoffs(self, sample: Sample, codes: Array, count: int) -> list[Cutoff]:
        """Fits `count` strata. `codes`, (examples,), gives the stratum of each example, or -1."""
        sample, rows = thresholds.counted_rows(self.rule, sample)
        rows = rows[codes[rows] >= 0]
        ends = np.bincount(codes[rows], minlength=count).cumsum()
        return [self._cutoff(sample, part) for part in np.split(rows[np.argsort(codes[rows])], ends[:-1])]

    def _shortage(self, examples: int, classes: list[Any]) -> str | None:
        kind, strata = self.rule.condition_on, self.named_cutoffs(classes)
        short = [f"{quote(name)} has {c.n}" for name, c in strata if c.is_short]
        return f" in each {kind}: {listing(short)}. Such a {kind} {self._if_short}." if short else None


class ByGroup(Stratified):
    stratum_column = "group"
    _if_short = "gets every possible outcome"

    def _prepare(self) -> None:
        self.needs["group"] = '"condition_on": "group"'
        self._places = {cutoff.group: place for place, cutoff in enumerate(self.cutoffs)}
        # The last entry is for a group that was never seen.
        unseen, sides = Cutoff(0, None if self.rule.multilabel else 1), self.score.sides
        self._table = [*self.cutoffs, replace(unseen, lower=unseen if sides > 1 else None)]
        self._columns = [column[0] for column in thresholds.as_columns(self._table, sides)]

    def fit_cutoffs(self, sample: Sample, classes: int) -> list[Cutoff]:
        names, codes = encode_texts(sample.examples.groups or [])
        cutoffs = self._cutoffs(sample, codes, len(names))
        return [replace(cutoff, group=name) for name, cutoff in zip(names, cutoffs, strict=True)]

    def _places_of(self, items: Batch) -> list[int]:
        return [self._places.get(group, -1) for group in items.groups or ()]

    def _limits(self, items: Batch, columns: list[Array] | None = None) -> Thresholds:
        places = np.array(self._places_of(items))[:, None]
        return super()._limits(items, [column[places] for column in self._columns])

    def _cutoff_views(self, items: Batch, examples: int) -> list[CutoffView]:
        return [view_cutoff(self.rule, self._table[place]) for place in self._places_of(items)]


class ByClass(Stratified):
    stratum_column = "label"
    uncalibrated: Array
    _if_short = "is in every set"
    _if_new_labels = " Nothing is promised for a label that is none of the classes."

    def _prepare(self) -> None:
        self.uncalibrated = self._columns[0][0] == np.inf

    def conflict(self) -> str | None:
        if self.score.task == "regression":
            return f'condition_on: "class" needs classes, and {self.score.name} scores numbers'
        return super().conflict()

    def fit_cutoffs(self, sample: Sample, classes: int) -> list[Cutoff]:
        assert sample.examples.labels is not None
        return self._cutoffs(sample, sample.examples.labels, classes)

    def drift_plan(self, examples: int) -> drift.Plan:
        return drift.Plan.of(
            self.cutoffs, True, new_labels=examples - sum(cutoff.n for cutoff in self.cutoffs)
        )

    def _new_labels(self, count: int, examples: int) -> str:
        return (
            f"{count:,} of {examples:,} examples have a label that is none of the classes, and do not count."
        )

    def _answer_block(self, items: Batch) -> Answers:
        answers = super()._answer_block(items)
        # Classes that could not be ruled out are no evidence for any of them.
        size = answers.size
        return answers._replace(empty=(size == self.uncalibrated.sum()) & (size < len(self.uncalibrated)))

    def explain(self, items: Batch, used: Array, examples: int, classes: list[Any]) -> list[dict[str, Any]]:
        return [{**self.overall(examples), "strata": self.strata(classes)}] * len(items)

    def class_thresholds(self, recorded: float, classes: int) -> list[float]:
        return [cutoff.threshold for cutoff in self.cutoffs]


class Weighted(Procedure):
    """Each item's weight gives it a threshold of its own, so no cutoff is stored."""

    needs_sorted_scores = True
    drift_obstacle = "A weighted calibration's own coverage follows no known law."
    _premise = (
        "are independent, only the distribution of inputs has shifted, "
        "and each weight is the true likelihood ratio of new inputs to examples"
    )

    def _prepare(self) -> None:
        self.needs["weight"] = "weighted"

    def fit_cutoffs(self, sample: Sample, classes: int) -> list[Cutoff]:
        return []

    def _limits(self, items: Batch, columns: list[Array] | None = None) -> Thresholds:
        assert self.sorted_scores is not None
        return self.sorted_scores.limits(items)

    def is_unbounded(self, examples: int) -> bool:
        return examples < self.rule.min_n

    def _shortage(self, examples: int, classes: list[Any]) -> str | None:
        effect = "Until then an item of average weight gets every possible outcome."
        return f", and there are {examples}. {effect}" if examples < self.rule.min_n else None


class RiskControl(Procedure):
    """For examples with several true labels, this bounds the expected share of them that is missed."""

    drift_obstacle = "A multilabel calibration's own share of missed labels follows no known law."
    _target = "labels"
    _claim = "holds an expected share of at least {level} of the true labels"
    _examples_must_be = ", some with a true label"

    def _cutoff(self, sample: Sample, rows: Array) -> Cutoff:
        return thresholds.risk_bound(self.rule, sample, rows)


class RiskControlByGroup(RiskControl, ByGroup):
    """Risk control, with a threshold for each group."""


def choose(score: Score, rule: Rule, cutoffs: Sequence[Cutoff] = ()) -> Procedure:
    """Builds the procedure that a rule asks for. Without stored `cutoffs`, it has yet to be fitted."""
    kind: type[Procedure] = Weighted if rule.weighted else Procedure
    if rule.control == "accepted_error":
        kind = AcceptedError
    elif rule.condition_on == "class":
        kind = ByClass
    elif rule.condition_on == "group":
        kind = RiskControlByGroup if rule.multilabel else ByGroup
    elif rule.multilabel:
        kind = RiskControl
    return kind(score, rule, cutoffs)
