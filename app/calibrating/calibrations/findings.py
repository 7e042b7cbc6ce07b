"""What is found when a calibration is made: its guarantee, its diagnostics and its warnings.

The warnings written here are of mistakes that a classifier's examples give away. The guarantee holds in
spite of them.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from app.calibrating.calibrations.schemas import Findings, Notice
from app.calibrating.calibrations.slices import omissions
from app.conformal.batch import Array, Batch
from app.conformal.examination import Examination
from app.conformal.procedures.base import Procedure
from app.errors import quote
from app.inputs.layout import Layout

# A model that only guesses gets the warning at most about one time in twenty, and a better one less often.
STANDARD_ERRORS = 1.645


def examine(procedure: Procedure, layout: Layout, examples: Batch, missing_at_random: bool) -> Findings:
    examination = Examination(layout.score, layout.class_names, examples.groups)
    examination.add(procedure, examples)
    diagnostics = examination.result()
    assert examples.labels is not None
    is_new = layout.new_labels(examples.labels)
    known = examples[np.flatnonzero(~is_new)] if is_new.any() else examples
    warnings = [*worse_than_chance(layout, known), *omissions(diagnostics, "/v1/calibrations/{id}")]
    for code, message in procedure.warnings(
        diagnostics, len(examples), layout.class_names, int(is_new.sum())
    ):
        warnings.append({"code": code, "message": message})
    if examination.always_top_class:
        message = "Every example's set is its top class alone, so the sets do not show which are unsure."
        message += " Try a smaller alpha or another score."
        warnings.append({"code": "always_top_class", "message": message})
    guarantee = procedure.guarantee(missing_at_random, bool(is_new.any()))
    return {"guarantee": guarantee, "diagnostics": diagnostics, "warnings": warnings}


def _top_class_hits(layout: Layout, examples: Batch) -> int:
    """Counts the examples whose label the model ranks first, alone or in a tie."""
    hits = 0
    for block in examples.blocks():
        rows, best = np.arange(len(block)), layout.score.best_guess(block.outputs)
        hits += int((block.outputs[rows, block.labels] == block.outputs[rows, best]).sum())
    return hits


@np.errstate(all="ignore")
def _favours_other_classes(layout: Layout, examples: Batch) -> bool:
    """Whether the labels' outputs are clearly worse than those of classes that are picked at random."""
    lead = variance = 0.0
    for block in examples.blocks():
        lead += (block.outputs[np.arange(len(block)), block.labels] - block.outputs.mean(axis=1)).sum()
        variance += block.outputs.var(axis=1).sum()
    shortfall = lead if layout.score.reads == ("scores",) else -lead
    return bool(shortfall > STANDARD_ERRORS * np.sqrt(variance))


def worse_than_chance(layout: Layout, examples: Batch) -> Iterator[Notice]:
    if layout.score.task != "classification" or not len(examples):
        return
    hits, count, chance = _top_class_hits(layout, examples), len(examples), 1 / layout.width
    if hits < chance * count and _favours_other_classes(layout, examples):
        cause = "`classes` may be in another order than the outputs, or the labels may count from 1"
        if layout.score.reads == ("scores",):
            cause = f"A larger score must mean a worse fit, so negate probabilities; or {cause}"
        yield {
            "code": "worse_than_chance",
            "message": f"The model's top class is the label in {hits / count:.1%} of the examples, and a "
            f"guess would be right in {chance:.1%}. {cause}.",
        }


def label_is_top_class(
    layout: Layout, examples: Batch, others: Iterable[tuple[str, Array]]
) -> Iterator[Notice]:
    """Warns if the labels may be predictions. `others` yields the file's unused columns of classes."""
    if layout.score.task != "classification" or _top_class_hits(layout, examples) < len(examples):
        return
    assert examples.labels is not None
    agreements = {name: (classes == examples.labels[: len(classes)]).mean() for name, classes in others}
    if rivals := {name: share for name, share in agreements.items() if 1 / layout.width < share < 1}:
        name = max(rivals, key=rivals.__getitem__)
        yield {
            "code": "label_is_top_class",
            "message": f"Every label is the model's top class, and the column {quote(name)} holds classes "
            "too. If the labels are the model's predictions, the sets are too small for the truth. Then send "
            f'columns={{"label": "{name}"}}.',
        }


def never_below_half(examples: Batch, position: int, source: str) -> Iterator[Notice]:
    """Warns if a lone probability, read as that of the class at `position`, looks like a confidence."""
    assert examples.labels is not None
    if examples.outputs[:, position].min() >= 0.5 and examples.labels.min() < examples.labels.max():
        yield {
            "code": "never_below_half",
            "message": f"{source} is never below 0.5, although both labels occur. It is read as the "
            "probability of one class. If it is the confidence in whichever class was predicted, send each "
            "class's probability instead.",
        }
