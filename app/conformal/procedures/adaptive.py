"""Answering with thresholds that follow outcomes. `conformal/adaptation.py` says how they move."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from app.conformal import thresholds
from app.conformal.adaptation import Evidence, Tracks, Window, adjust
from app.conformal.batch import Array, Batch, Floats, encode_texts
from app.conformal.diagnostics import number
from app.conformal.procedures.base import Answers, Procedure
from app.conformal.procedures.wording import percent
from app.conformal.thresholds import Cutoff, Sample, Thresholds

Stratum = str | int | None
"""A group, the position of a class, or None where there are no strata."""

LIMIT = np.dtype([("threshold", "<f8"), ("tolerance", "<f8"), ("inexact", "?")])


def obstacle(procedure: Procedure) -> str | None:
    """Says why no bound is known for adapting this procedure, if none is."""
    for option in procedure.rule.options:
        if not option.startswith(("condition_on", "the score signed_residual")):
            return (
                f"cannot be combined with {option}: its bound counts each outcome as one hit or one miss of "
                "a threshold that only the outcomes move, and an infinite threshold must cover them all"
            )
    return None


def strata_of(procedure: Procedure, rows: Batch) -> Sequence[Any]:
    """Gives the `Stratum` of each labelled row."""
    if procedure.stratum_column == "label":
        assert rows.labels is not None
        return list(rows.labels.tolist())
    return (rows.groups or []) if procedure.stratum_column else [None] * len(rows)


class Adaptive(Procedure):
    """`limits`, (entries, sides), are the thresholds now. The last entry is for a stratum without a place."""

    drift_obstacle = "This threshold follows the outcomes, so only labels that no answer can hold are tested."

    def __init__(
        self, fixed: Procedure, places: Mapping[Stratum, int] | None = None, limits: Array | None = None
    ) -> None:
        self.__dict__.update(fixed.__dict__, uncalibrated=None)
        self.stratum_column = fixed.stratum_column
        self._places, self._table = places or {}, np.empty((0, 0), LIMIT) if limits is None else limits

    def _answer_block(self, items: Batch) -> Answers:
        return self.answer_under(items, self._limits_of(items))

    def _limits_of(self, items: Batch) -> Array:
        if self.stratum_column == "group":
            places = [self._places.get(group, -1) for group in items.groups or ()]
            return self._table.take(places, axis=0)[:, None]
        return self._table[None, : len(self.cutoffs)]

    def adjusted(self, tracks: Tracks, window: Window, evidence: Evidence) -> Tracks:
        return adjust(tracks, window, evidence, self.score.sides)

    def lower_threshold(self, item: Batch) -> float | None:
        return float(self._limits_of(item)["threshold"][0, 0, 1]) if self.score.sides > 1 else None

    def answer_under(self, items: Batch, limits: Array) -> Answers:
        """Answers a block under `limits`, which broadcast against (items, classes, sides)."""
        upper, *lower = (
            Thresholds(side["threshold"], side["tolerance"], side["inexact"])
            for side in limits.transpose(2, 0, 1)
        )
        return self._within(items, upper._replace(lower=lower[0]) if lower else upper)

    def p_value_obstacle(self) -> str:
        return "a threshold that adapts"

    def is_unbounded(self, examples: int) -> bool:
        return False

    def explain(self, items: Batch, used: Array, examples: int, classes: list[Any]) -> list[dict[str, Any]]:
        shared = {"n": examples, "k": None, "tied_at_threshold": None}
        if self.stratum_column == "label":
            return [shared | {"threshold": None, "tie_tolerance": None}] * len(items)
        return [{**shared, "threshold": number(at), "tie_tolerance": within} for at, within in used.tolist()]

    def class_thresholds(self, recorded: float, classes: int) -> list[float]:
        if self.stratum_column == "label":
            return self._table["threshold"][:classes, 0].tolist() or [math.nan] * classes
        return [recorded] * classes

    def long_run_statement(self) -> str:
        rule, sides = self.rule, self.score.sides
        within = f" within each {rule.condition_on}" if rule.condition_on else ""
        beyond = " among the classes" if self.score.has_classes else " within the bounds" * bool(rule.bounds)
        return (
            f"Whatever the data does, in any run of outcomes{within} the misses exceed "
            f"{float(100 * rule.alpha):.10g}% by at most an allowance: 150{' a side' * (sides > 1)}, plus "
            "more for labels that lag or are corrected. So where that is small beside the run, coverage is "
            f"about {percent(1 - rule.alpha)} or more. This counts the predictions that get an "
            f"outcome{beyond}. It promises nothing for one input, for a short run, or for the answers that a "
            "policy accepts, and it replaces the calibration's own guarantee."
        )


class Inheritance:
    """The scores that each stratum starts from: its own in upload order, or all if it has too few."""

    def __init__(self, procedure: Procedure, sample: Sample) -> None:
        is_finite, self._own = np.isfinite(sample.scores), dict[Stratum, Floats]()
        self._pooled = sample.scores[is_finite]
        if procedure.stratum_column:
            examples = sample.examples
            codes: Any = examples.labels
            codes = encode_texts(examples.groups or [])[1] if procedure.stratum_column == "group" else codes
            order = np.argsort(codes[is_finite], kind="stable")
            ends = np.searchsorted(codes[is_finite][order], np.arange(len(procedure.cutoffs) + 1))
            for place, (stratum, cutoff) in enumerate(_cutoffs_of(procedure).items()):
                if not cutoff.is_short:
                    self._own[stratum] = self._pooled[order[ends[place] : ends[place + 1]]]

    def __len__(self) -> int:
        return len(self._pooled)

    def of(self, stratum: Stratum) -> Floats:
        return self._own.get(stratum, self._pooled)


def _cutoffs_of(procedure: Procedure) -> dict[Stratum, Cutoff]:
    is_by_class = procedure.stratum_column == "label"
    return {place if is_by_class else c.group: c for place, c in enumerate(procedure.cutoffs)}


@dataclass(frozen=True)
class Course:
    """The thresholds of all strata at one moment. `limits` is (strata + 1, alphas, sides), pooled last."""

    fixed: Sequence[Procedure]
    """The calibration's procedure at each alpha."""
    places: Mapping[Stratum, int]
    limits: Array

    @classmethod
    def start(cls, fixed: Sequence[Procedure], sample: Sample) -> Self:
        columns = []
        for procedure in fixed:
            pooled = thresholds.order_statistic(procedure.rule, sample, np.arange(len(sample.scores)))
            cutoffs = [*(pooled if c.is_short else c for c in procedure.cutoffs), pooled]
            sides = [[c, c.lower or c][: procedure.score.sides] for c in cutoffs]
            columns.append([[(c.threshold, c.tolerance, c.inexact) for c in pair] for pair in sides])
        places = {stratum: place for place, stratum in enumerate(_cutoffs_of(fixed[0]))}
        return cls(fixed, places, np.array(columns, LIMIT).swapaxes(0, 1))

    @property
    def alphas(self) -> tuple[float, ...]:
        return tuple(float(procedure.rule.alpha) for procedure in self.fixed)

    def after(self, changed: Mapping[Stratum, Tracks]) -> Self:
        new, places, alphas = [s for s in changed if s not in self.places], self.places, self.alphas
        if new:
            places = {**places, **{stratum: len(places) + at for at, stratum in enumerate(new)}}
        limits = np.concatenate([self.limits, self.limits[-1:].repeat(len(new), axis=0)])
        for stratum, tracks in changed.items():
            for level, alpha in enumerate(alphas):
                if alpha in tracks:
                    limits[places[stratum], level] = [(t.threshold, 0.0, False) for t in tracks[alpha]]
        return replace(self, places=places, limits=limits)

    def procedures(self) -> list[Adaptive]:
        """Answers nest by widening only: each alpha serves the largest threshold of it and all above it."""
        limits = self.limits
        if len(self.fixed) > 1:
            limits, order = limits.copy(), np.argsort(self.alphas)[::-1]
            for name in LIMIT.names or ():
                limits[name][:, order] = np.maximum.accumulate(limits[name][:, order], axis=1)
        return [Adaptive(fixed, self.places, limits[:, level]) for level, fixed in enumerate(self.fixed)]
