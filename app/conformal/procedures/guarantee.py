"""What a calibration promises: as numbers, and in words."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Literal

from typing_extensions import TypedDict

from app.conformal.procedures.rule import ConditionOn, Rule
from app.conformal.rank import realised_coverage_90
from app.conformal.thresholds import Cutoff

_MISSING_AT_RANDOM = (
    " It also assumes that outcomes were missing at random: that whether a prediction got its label had "
    "nothing to do with its input or with that label."
)


class Spread(TypedDict):
    """What follows from one threshold being the k-th of n scores; null where there is no such one."""

    coverage_at_most: float | None
    realised_coverage_90: tuple[float, float] | None


class Guarantee(Spread):
    target: Literal["outcome", "unit", "labels"]
    conditional_on: ConditionOn | None
    confidence: float | None
    coverage_at_least: float
    min_n: int
    statement: str


def percent(share: Fraction) -> str:
    """Rounded down, so that the words never promise more than the numbers."""
    return f"{int(share * 10**8) / 10**6:.6f}".rstrip("0").rstrip(".") + "%"


def spread(rule: Rule, cutoff: Cutoff | None) -> Spread:
    if cutoff is None or cutoff.k is None:
        return {"coverage_at_most": None, "realised_coverage_90": None}
    return {
        # No sample can show that future scores will not tie, and ties that are let in raise coverage.
        "coverage_at_most": cutoff.k / (cutoff.n + 1) if rule.tie_rule == "randomized" else None,
        "realised_coverage_90": realised_coverage_90(cutoff.n, cutoff.k),
    }


def guarantee(rule: Rule, cutoffs: Sequence[Cutoff], missing_at_random: bool) -> Guarantee:
    return {
        "target": "labels" if rule.multilabel else "unit" if rule.per_unit == "max" else "outcome",
        "conditional_on": rule.condition_on,
        "confidence": None if rule.confidence is None else float(rule.confidence),
        "coverage_at_least": float(1 - rule.alpha),
        **spread(rule, None if rule.condition_on or rule.weighted else cutoffs[0]),
        "min_n": rule.min_n,
        "statement": _statement(rule) + (_MISSING_AT_RANDOM if missing_at_random else ""),
    }


def _statement(rule: Rule) -> str:
    level = percent(1 - rule.alpha)
    within = f" within each {rule.condition_on}" if rule.condition_on else ""
    data = "the calibration's units and new units" if rule.per_unit else "the examples and new inputs"
    if rule.weighted:
        premise = (
            f"{data} are independent, only the distribution of inputs has shifted, "
            "and each weight is the true likelihood ratio of new inputs to examples"
        )
    elif rule.confidence:
        premise = f"{data} are independent draws from one distribution{within}"
    else:
        premise = f"{data} are exchangeable{within}"

    answer = "the answer for a random row of a new unit" if rule.per_unit else "an answer"
    if rule.multilabel:
        claim = f"{answer} holds an expected share of at least {level} of the true labels"
    elif rule.per_unit == "max":
        claim = f"all rows of a new unit are covered at once with probability at least {level}"
    else:
        claim = f"{answer} holds the true outcome with probability at least {level}"

    if rule.confidence:
        scope = f"for this very calibration, with {percent(rule.confidence)} confidence"
        scope += f" (in each {rule.condition_on}, not in all at once)" if within else ""
    else:
        scope = "on average over calibration samples and new inputs"
    exact = (
        " Ties are broken at random, so the average is exactly k/(n + 1)."
        if rule.tie_rule == "randomized"
        else ""
    )
    others = "".join(f"one {kind}, " for kind in ("class", "group") if kind != rule.condition_on)
    return (
        f"If {premise}, {claim}{within}, {scope}.{exact} "
        f"This promises nothing for one input, {others}or the answers that a policy accepts."
    )
