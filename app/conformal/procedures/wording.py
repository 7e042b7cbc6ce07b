"""How a procedure's thresholds, guarantee and warnings are shown to callers, as numbers and in words."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Literal, NotRequired

from scipy.special import betainc
from typing_extensions import TypedDict

from app.conformal.diagnostics import ClassName, Diagnostics, Number, Slice, number
from app.conformal.procedures.rule import ConditionOn, Rule
from app.conformal.rank import rank, realised_coverage_90
from app.conformal.thresholds import Cutoff
from app.errors import listing, quote

# The chance that any of a list of well-covered classes, or of groups, is called undercovered.
FALSE_WARNING_RATE = 0.01
LIKELY_A_COVERAGE = Fraction(4, 5)
MISSING_AT_RANDOM = (
    " It also assumes that outcomes were missing at random: that whether a prediction got its label had "
    "nothing to do with its input or with that label."
)


class Spread(TypedDict):
    """What follows from one threshold being the k-th of n scores; null where there is no such one."""

    coverage_at_most: float | None
    realised_coverage_90: tuple[float, float] | None


class Guarantee(Spread):
    target: Literal["outcome", "unit", "labels", "accepted_answers"]
    conditional_on: ConditionOn | None
    confidence: float | None
    coverage_at_least: float
    min_n: int
    statement: str


class CutoffView(TypedDict):
    """Null where there is no single threshold."""

    n: int
    k: int | None
    threshold: Number | None
    tied_at_threshold: int | None
    tie_tolerance: float | None
    threshold_draw: NotRequired[float]
    lower_threshold: NotRequired[Number]
    lower_tie_tolerance: NotRequired[float]
    """Under `signed_residual`, these two are the lower side's, and the others the upper side's."""


class Accepted(TypedDict):
    count: int
    errors: int
    share: float
    error_at_most: float | None
    """With the calibration's confidence, the error among accepted answers is at most this."""


class Stratum(CutoffView, Spread):
    name: ClassName


def percent(share: Fraction) -> str:
    """Writes a share as a percentage, rounded down so that the words never promise more than the numbers."""
    return f"{int(share * 10**8) / 10**6:.6f}".rstrip("0").rstrip(".") + "%"


def spread(rule: Rule, cutoff: Cutoff | None) -> Spread:
    if cutoff is None or cutoff.k is None:
        return {"coverage_at_most": None, "realised_coverage_90": None}
    return {
        # No sample can show that future scores will not tie, and ties that are let in raise coverage.
        "coverage_at_most": cutoff.k / (cutoff.n + 1) if rule.tie_rule == "randomized" else None,
        "realised_coverage_90": realised_coverage_90(cutoff.n, cutoff.covered_rank or 0),
    }


def view_cutoff(rule: Rule, cutoff: Cutoff) -> CutoffView:
    found: CutoffView = {
        "n": cutoff.n,
        "k": cutoff.k,
        "threshold": number(cutoff.threshold),
        "tied_at_threshold": cutoff.tied,
        "tie_tolerance": cutoff.tolerance,
    }
    if rule.tie_rule == "randomized":
        found["threshold_draw"] = cutoff.draw
    if lower := cutoff.lower:
        found |= {"lower_threshold": number(lower.threshold), "lower_tie_tolerance": lower.tolerance}
    return found


def statement(rule: Rule, premise: str, claim: str, missing_at_random: bool) -> str:
    """Puts a guarantee into words: a procedure's premise and claim, as the rule's modifiers alter them."""
    level = percent(1 - rule.alpha)
    within = f" within each {rule.condition_on}" if rule.condition_on else ""
    data = "the calibration's units and new units" if rule.per_unit else "the examples and new inputs"
    answer = "the answer for a random row of a new unit" if rule.per_unit else "an answer"
    claim = f"{answer} {claim.format(level=level)}"
    scope = "on average over calibration samples and new inputs"
    if rule.per_unit == "max":
        claim = f"all rows of a new unit are covered at once with probability at least {level}"
    if rule.confidence:
        premise = "are independent draws from one distribution"
        scope = f"for this very calibration, with {percent(rule.confidence)} confidence"
        scope += f" (in each {rule.condition_on}, not in all at once)" if within else ""
    if rule.tie_rule == "randomized":
        scope += ". Ties are broken at random, so the average is exactly k/(n + 1)"
    others = "".join(f"one {kind}, " for kind in ("class", "group") if kind != rule.condition_on)
    return (
        f"If {data} {premise}{within}, {claim}{within}, {scope}. "
        f"This promises nothing for one input, {others}or the answers that a policy accepts."
    ) + (MISSING_AT_RANDOM if missing_at_random else "")


def _may_be_lucky(rule: Rule, cutoffs: Sequence[Cutoff]) -> bool:
    """Whether a finite threshold has a share of infinite scores that is not clearly below alpha."""
    return not rule.confidence and any(
        betainc(cutoff.infinite + 1, cutoff.n - cutoff.infinite, float(rule.alpha)) < 1 - FALSE_WARNING_RATE
        for cutoff in cutoffs
        if cutoff.infinite and math.isfinite(cutoff.threshold)
    )


def too_few_right_candidates(rule: Rule, cutoffs: Sequence[Cutoff]) -> Iterator[tuple[str, str]]:
    beyond = [cutoff for cutoff in cutoffs if math.isinf(cutoff.threshold) and not cutoff.is_short]
    if not (beyond or _may_be_lucky(rule, cutoffs)):
        return
    worst = max(beyond or [c for c in cutoffs if not c.is_short], key=lambda c: c.infinite / c.n)
    right, within = worst.n - worst.infinite, f" in group {quote(worst.group)}" * (worst.group is not None)
    # The highest coverage, in hundredths of a percent, whose rank is that of a finite score.
    steps = bisect_left(
        range(1, 10_000), True, key=lambda c: rank(worst.n, 1 - Fraction(c, 10_000), rule.confidence) > right
    )
    effect = (
        "So the threshold is infinite, and answers are oversized."
        if beyond
        else "That is so close that this finite threshold may be a lucky draw which covers too little; "
        "`confidence` would rule that out."
    )
    message = (
        f"Only {right:,} of {worst.n:,} examples{within} have a right candidate, so the highest coverage "
        f"within reach is {percent(Fraction(steps, 10_000))}. {effect} Offer more candidates, or raise alpha."
    )
    yield "too_few_right_candidates", message


def new_labels(rule: Rule, count: int, examples: int, cutoffs: Sequence[Cutoff]) -> str:
    """Warns of examples whose label no set can hold."""
    message = (
        f"{count:,} of {examples:,} examples have a label that is none of the classes, so no threshold "
        f"covers more than {percent(Fraction(examples - count, examples))} of them."
    )
    if any(math.isinf(cutoff.threshold) and not cutoff.is_short for cutoff in cutoffs):
        which = f"a {rule.condition_on}'s" if rule.condition_on else "the"
        return f"{message} That makes {which} threshold infinite. Train a model that knows these labels."
    if not _may_be_lucky(rule, cutoffs):
        return f"{message} The threshold allows for that, with larger sets."
    return (
        f"{message} Their share is not clearly below alpha, so this finite threshold may be a lucky draw "
        "that covers too little. Add `confidence`, or train a model that knows these labels."
    )


def warnings(rule: Rule, cutoffs: Sequence[Cutoff], found: Diagnostics) -> Iterator[tuple[str, str]]:
    """Warns of ties at a threshold, of undercovered slices, and of an alpha that looks like a coverage."""
    if (tied := max((cutoff.tied for cutoff in cutoffs), default=0)) > 1:
        effect = "Each item's own recorded draw decides whether a tie is in its set."
        if rule.tie_rule == "inclusive":
            effect = "Ties are inside the set, so coverage and sizes can be well above what alpha asks for."
            if not replace(rule, tie_rule="randomized").conflict():
                effect += ' "tie_rule": "randomized" makes coverage exact.'
        which = f"one {rule.condition_on}'s" if rule.condition_on else "the"
        yield "ties_at_threshold", f"{tied} scores equal {which} threshold. {effect}"
    slices: dict[ConditionOn, list[Slice]] = {"class": found["by_class"], "group": found["by_group"]}
    for kind, parts in slices.items():
        total = len(parts) + found.get("omitted", {}).get(f"by_{kind}", 0)
        # Weighted examples are not the population that is aimed at, and strata have their own guarantee.
        if (
            not rule.weighted
            and kind != rule.condition_on
            and (low := _undercovered(rule.alpha, parts, total))
        ):
            remedy = f'"condition_on": "{kind}" makes it hold in each {kind}'
            if rule.condition_on or replace(rule, condition_on=kind).conflict():
                remedy += ", but does not combine with this calibration's options"
            message = f"Coverage is clearly below {percent(1 - rule.alpha)} for {kind} {listing(low)}."
            yield "undercovered", f"{message} The guarantee is an average; {remedy}."
    yield from large_alpha(rule)


def outside_bounds(rule: Rule, cutoffs: Sequence[Cutoff]) -> Iterator[tuple[str, str]]:
    if rule.bounds and (count := sum(cutoff.infinite for cutoff in cutoffs)):
        message = f"{count:,} examples lie outside the bounds, so no interval can hold them. The guarantee "
        message += "assumes that none does. Correct the outcomes, or widen the bounds with `from`."
        yield "outside_bounds", message


def large_alpha(rule: Rule) -> Iterator[tuple[str, str]]:
    if rule.alpha >= LIKELY_A_COVERAGE:
        message = f"alpha is the share of misses, so only {percent(1 - rule.alpha)} coverage is promised."
        if rule.control == "accepted_error":
            message = (
                f"alpha is the error, so only {percent(1 - rule.alpha)} of accepted answers need be right."
            )
        yield "large_alpha", f"{message} For {percent(rule.alpha)}, send {float(1 - rule.alpha):g}."


def _undercovered(alpha: Fraction, slices: list[Slice], total: int) -> list[str]:
    """Names the slices that fail a one-sided binomial test, worst first.

    They were picked for their misses from `total` slices, so Bonferroni's correction is for all of those.
    """
    low = []
    for part in slices:
        if (observed := part["coverage"]) and observed["estimate"] < 1 - alpha:
            covered = observed["estimate"] * part["labelled"]
            chance = betainc(part["labelled"] - covered, covered + 1, float(alpha))
            if chance < FALSE_WARNING_RATE / total:
                low.append((observed["estimate"], f"{quote(part['name'])} ({observed['estimate']:.1%})"))
    return [text for _, text in sorted(low)]
