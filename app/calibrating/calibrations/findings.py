"""What a new calibration promises, how it does on its own examples, and what to warn of."""

import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

from scipy.special import betainc

from app.calibrating.calibrations.mistakes import worse_than_chance
from app.calibrating.calibrations.schemas import Findings, Notice, Recipe
from app.conformal.batch import Batch
from app.conformal.coverage import Slice
from app.conformal.diagnostics import Examination
from app.conformal.procedures.guarantee import guarantee, percent
from app.conformal.procedures.method import Method
from app.conformal.procedures.rule import ConditionOn, Rule
from app.errors import listing, quote
from app.inputs.layout import Layout

# The chance that any of a list of well-covered classes, or of groups, is called undercovered.
FALSE_WARNING_RATE = 0.01
LIKELY_A_COVERAGE = Fraction(4, 5)


def examine(recipe: Recipe, method: Method, layout: Layout, examples: Batch) -> Findings:
    rule = method.rule
    examination = Examination(method.score, layout.class_names, examples.groups)
    examination.add(method, examples)
    diagnostics = examination.result()
    warnings = [
        *worse_than_chance(layout, examples),
        *_too_few(method, layout, len(examples)),
        *_ties(method),
        *_undercovered(rule, "class", diagnostics["by_class"]),
        *_undercovered(rule, "group", diagnostics["by_group"]),
    ]
    if rule.alpha >= LIKELY_A_COVERAGE:
        message = f"alpha is the share of misses, so only {percent(1 - rule.alpha)} coverage is promised."
        remedy = f"For {percent(rule.alpha)} coverage, send {float(1 - rule.alpha):g}."
        warnings.append({"code": "large_alpha", "message": f"{message} {remedy}"})
    if examination.always_top_class:
        message = "Every example's set is its top class alone, so the sets do not show which are unsure."
        warnings.append(
            {"code": "always_top_class", "message": f"{message} Try a smaller alpha or another score."}
        )
    return {
        "guarantee": guarantee(rule, method.cutoffs, recipe.assume_missing_at_random),
        "diagnostics": diagnostics,
        "warnings": warnings,
    }


def _too_few(method: Method, layout: Layout, examples: int) -> Iterator[Notice]:
    rule, cutoffs = method.rule, method.cutoffs
    needs = f"A finite threshold needs at least {rule.min_n} {'units' if rule.per_unit else 'examples'}"
    if rule.multilabel:
        needs += ", some with a true label"
    short = [place for place, cutoff in enumerate(cutoffs) if math.isinf(cutoff.threshold)]
    if rule.condition_on and short:
        names = layout.class_names if rule.condition_on == "class" else [c.group for c in cutoffs]
        counts = listing([f"{quote(names[place])} has {cutoffs[place].n}" for place in short])
        effect = "is in every set" if rule.condition_on == "class" else "gets every possible outcome"
        message = f"{needs} in each {rule.condition_on}: {counts}. Such a {rule.condition_on} {effect}."
    elif short or (rule.weighted and examples < rule.min_n):
        whom = "an item of average weight gets" if rule.weighted else "every answer holds"
        n = cutoffs[0].n if cutoffs else examples
        message = f"{needs}, and there are {n}. Until then {whom} every possible outcome."
    else:
        return
    yield {"code": "too_few_examples", "message": message}


def _ties(method: Method) -> Iterator[Notice]:
    rule, tied = method.rule, max((cutoff.tied for cutoff in method.cutoffs), default=0)
    if tied > 1:
        effect = "Each item's own recorded draw decides whether a tie is in its set."
        if rule.tie_rule == "inclusive":
            effect = "Ties are inside the set, so coverage and sizes can be well above what alpha asks for."
            if not replace(rule, tie_rule="randomized").conflict():
                effect += ' "tie_rule": "randomized" makes coverage exact.'
        which = f"one {rule.condition_on}'s" if rule.condition_on else "the"
        yield {"code": "ties_at_threshold", "message": f"{tied} scores equal {which} threshold. {effect}"}


def _undercovered(rule: Rule, kind: ConditionOn, slices: list[Slice]) -> Iterator[Notice]:
    """A one-sided binomial test on each slice, with Bonferroni's correction."""
    if rule.weighted or rule.condition_on == kind:
        return  # The examples are not the population that weights aim at; and strata have their guarantee.
    low = []
    for part in slices:
        if (observed := part["coverage"]) and observed["estimate"] < 1 - rule.alpha:
            covered = observed["estimate"] * part["labelled"]
            chance = betainc(part["labelled"] - covered, covered + 1, float(rule.alpha))
            if chance < FALSE_WARNING_RATE / len(slices):
                low.append((observed["estimate"], f"{quote(part['name'])} ({observed['estimate']:.1%})"))
    if low:
        remedy = f'"condition_on": "{kind}" makes it hold in each {kind}'
        if rule.condition_on or replace(rule, condition_on=kind).conflict():
            remedy += ", but does not combine with this calibration's options"
        yield {
            "code": "undercovered",
            "message": f"Coverage is clearly below {percent(1 - rule.alpha)} for {kind} "
            f"{listing([text for _, text in sorted(low)])}. The guarantee is an average; {remedy}.",
        }
