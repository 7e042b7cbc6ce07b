"""The options that decide how scores become thresholds, and which of them may be combined."""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import combinations
from typing import Literal

from app.conformal import acceptance, rank

TieRule = Literal["inclusive", "randomized"]
ConditionOn = Literal["group", "class"]
PerUnit = Literal["sample", "max"]
Control = Literal["coverage", "accepted_error"]

_MAX, _MULTILABEL = 'per_unit: "max"', "the score multilabel"
_ACCEPTED, _CANDIDATES = 'control: "accepted_error"', "the score candidates"
_SIGNED = "the score signed_residual"
# Options not listed here combine freely. These have a proof only with the partners that are named.
_RESTRICTED = {
    "weighted": ((), "each item has its own threshold, and the proof for that covers no other option"),
    _MAX: (("confidence",), "a unit's rows can differ in class, group and draw, but share one score"),
    _ACCEPTED: (
        ("confidence", 'per_unit: "sample"', _CANDIDATES),
        "its bound is for independent examples under one threshold, which no tie passes",
    ),
    _CANDIDATES: (
        (_ACCEPTED, 'condition_on: "group"', "confidence", 'per_unit: "sample"'),
        "rows have no classes in common, and some of their scores are infinite",
    ),
    _SIGNED: (
        ('condition_on: "group"', "confidence", 'per_unit: "sample"'),
        "it has a threshold for each side, and that option ranks or weighs one score an example",
    ),
    _MULTILABEL: (
        ('condition_on: "group"', 'per_unit: "sample"'),
        "it bounds a share of missed labels, so its threshold is not the k-th of n scores",
    ),
}


@dataclass(frozen=True)
class Rule:
    alpha: Fraction
    tie_rule: TieRule = "inclusive"
    condition_on: ConditionOn | None = None
    confidence: Fraction | None = None
    weighted: bool = False
    per_unit: PerUnit | None = None
    multilabel: bool = False
    """Whether an example has any number of true labels, each with a score."""
    has_candidates: bool = False
    control: Control = "coverage"
    only: tuple[int, ...] = ()
    """The positions of the classes that may be accepted; empty for all."""
    sides: int = 1
    bounds: tuple[float, float] | None = None
    """The values that no outcome can pass. An end may be infinite."""

    @cached_property
    def of_a_side(self) -> "Rule":
        """The sides share alpha equally, and also the chance that `confidence` leaves."""
        confidence = self.confidence and 1 - (1 - self.confidence) / self.sides
        return replace(self, alpha=self.alpha / self.sides, confidence=confidence, sides=1)

    def rank(self, n: int) -> int:
        return rank.rank(n, self.of_a_side.alpha, self.of_a_side.confidence)

    @cached_property
    def min_n(self) -> int:
        if self.control == "accepted_error":
            return acceptance.min_n(self.alpha, self.confidence or acceptance.DEFAULT_CONFIDENCE)
        return rank.min_n(self.of_a_side.alpha, self.of_a_side.confidence)

    @cached_property
    def options(self) -> list[str]:
        """The options in use, as a caller would write them. The plain rule has none."""
        in_use = {
            _ACCEPTED: self.control == "accepted_error",
            _CANDIDATES: self.has_candidates,
            'tie_rule: "randomized"': self.tie_rule == "randomized",
            f'condition_on: "{self.condition_on}"': self.condition_on,
            "confidence": self.confidence,
            "weighted": self.weighted,
            f'per_unit: "{self.per_unit}"': self.per_unit,
            _MULTILABEL: self.multilabel,
            _SIGNED: self.sides > 1,
        }
        return [option for option, value in in_use.items() if value]

    def conflict(self) -> str | None:
        """Says why this combination of options has no guarantee, if it has none."""
        for pair in combinations(self.options, 2):
            for option, other in (pair, pair[::-1]):
                if option in _RESTRICTED and other not in _RESTRICTED[option][0]:
                    partners, why = _RESTRICTED[option]
                    partners = tuple(partner for partner in partners if partner != _CANDIDATES)
                    allowed = f"only with {' and '.join(partners)}" if partners else "with nothing"
                    return f"{option} cannot be combined with {other}: {why}. It combines {allowed}."
        return None
