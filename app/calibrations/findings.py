"""What a new calibration promises, how it does on its own examples, and what to warn of."""

from collections.abc import Iterator

from scipy.special import betainc

from app.calibrations.schemas import Findings, Notice
from app.conformal.batch import Batch
from app.conformal.coverage import Slice
from app.conformal.diagnostics import Examination
from app.conformal.guarantee import guarantee, percent
from app.conformal.method import Method
from app.conformal.rank import min_n
from app.conformal.thresholds import Cutoff, Rule
from app.errors import quote
from app.inputs.layout import Layout

# The chance that any of a list of well-covered classes, or of groups, is called undercovered.
FALSE_WARNING_RATE = 0.01
MOST_NAMED = 10


def examine(rule: Rule, method: Method, layout: Layout, examples: Batch) -> Findings:
    examination = Examination(method.score, layout.classes.names if layout.classes else [], examples.groups)
    examination.add(method, examples)
    diagnostics = examination.result()
    warnings = [
        *_about_cutoff(rule, method.cutoff),
        *_undercovered(rule, "class", diagnostics["by_class"]),
        *_undercovered(rule, "group", diagnostics["by_group"]),
    ]
    if examination.always_top_class:
        message = (
            "Every example's set is its top class alone, so the sets say nothing about which are unsure."
        )
        warnings.append({"code": "always_top_class", "message": f"{message} Try a smaller alpha."})
    return {"guarantee": guarantee(rule, method.cutoff), "diagnostics": diagnostics, "warnings": warnings}


def _about_cutoff(rule: Rule, cutoff: Cutoff) -> Iterator[Notice]:
    if cutoff.k > cutoff.n:
        yield {
            "code": "too_few_examples",
            "message": f"A finite threshold needs at least {min_n(rule.alpha)} examples, and there are "
            f"{cutoff.n}. Until then every answer holds every possible outcome.",
        }
    if cutoff.tied > 1:
        yield {
            "code": "ties_at_threshold",
            "message": f"{cutoff.tied} scores equal the threshold. Ties are inside the set, so coverage "
            "and sizes can be well above what alpha asks for.",
        }


def _undercovered(rule: Rule, kind: str, slices: list[Slice]) -> Iterator[Notice]:
    """A one-sided binomial test on each slice, with Bonferroni's correction."""
    low = []
    for part in slices:
        if (observed := part["coverage"]) and observed["estimate"] < 1 - rule.alpha:
            covered = observed["estimate"] * part["labelled"]
            chance = betainc(part["labelled"] - covered, covered + 1, float(rule.alpha))
            if chance < FALSE_WARNING_RATE / len(slices):
                low.append((observed["estimate"], f"{quote(part['name'])} ({observed['estimate']:.1%})"))
    if low:
        named = ", ".join(text for _, text in sorted(low)[:MOST_NAMED])
        more = f" and {len(low) - MOST_NAMED} more" if len(low) > MOST_NAMED else ""
        yield {
            "code": "undercovered",
            "message": f"Coverage is clearly below {percent(1 - rule.alpha)} for {kind} {named}{more}. The "
            f'guarantee is an average over all inputs; "condition_on": "{kind}" makes it hold in each.',
        }
