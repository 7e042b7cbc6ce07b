"""Each class of a prediction beside its threshold, for the record and review pages."""

from typing import Any, NamedTuple

import numpy as np

from app.audit.search.schemas import PredictionRecord
from app.conformal.scores import ClassScore
from app.console.charts import Scale
from app.console.formats import digits_apart
from app.inputs import offers
from app.serving.predictions.answered import AnsweredItems

# Of the classes outside the set, only the nearest are shown.
OUTSIDE = 10
MOST = 200


class Candidate(NamedTuple):
    position: int
    name: Any
    output: float
    score: float
    threshold: float
    in_set: bool
    is_true: bool


class Candidates(NamedTuple):
    shown: list[Candidate]
    """The classes that the page shows, best first."""
    hidden: int
    scale: Scale
    digits: int
    """So many significant digits tell each score from its threshold."""


def candidates(answered: AnsweredItems, record: PredictionRecord, every: bool = False) -> Candidates | None:
    """Lists the classes to show for one prediction, or returns None if its answer is an interval."""
    layout = answered.calibration.layout
    (block,) = answered.items.blocks()
    if block.offers:
        names, given = offers.spell(block.offers[0]), np.array(block.offers[0].scores)
        scores, members = 0.0 - given, np.arange(len(given)) < answered.regions[0, 0]
    elif isinstance(layout.score, ClassScore):
        names, given = layout.class_names, block.outputs[0]
        scores, members = layout.score.candidates(block)[0], answered.regions[0]
    else:
        return None
    recorded = answered.verdicts["threshold"].item()
    thresholds = answered.calibration.procedure.class_thresholds(recorded, len(names))
    label = record["outcome"]["label"] if record["outcome"] else []
    true = {str(each) for each in (label if isinstance(label, list) else [label]) if each is not None}
    order = np.lexsort((-given, scores, ~members)).tolist()
    count = len(order) if every else min(int(members.sum()) + OUTSIDE, MOST)
    outputs, values = given.tolist(), scores.tolist()
    shown = [
        Candidate(i, names[i], outputs[i], values[i], thresholds[i], bool(members[i]), str(names[i]) in true)
        for place, i in enumerate(order)
        if place < count or str(names[i]) in true
    ]
    ends = [value for c in shown for value in (c.score, c.threshold) if np.isfinite(value)]
    digits = digits_apart(*((c.score, c.threshold) for c in shown), least=6)
    return Candidates(shown, len(order) - len(shown), Scale(min([0, *ends]), max([0, *ends])), digits)
