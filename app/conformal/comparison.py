"""How a score does on examples that did not set its threshold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from app.conformal.batch import Batch, Bools, encode_texts
from app.conformal.diagnostics import ClassName, Diagnostics, Examination
from app.conformal.draws import draw
from app.conformal.procedures.method import Method, example_draws, score_examples
from app.conformal.procedures.rule import Rule
from app.conformal.scores import Score

MAX_REPEATS = 20
# Large data sets need few repeats, and get as many as this many outputs allow.
CELLS = 20_000_000


def random_halves(examples: Batch) -> list[Bools]:
    """Splits that keep each unit whole. Empty if there is only one unit."""
    names, units = encode_texts(examples.units or [None] * len(examples))
    loners = units < 0
    units[loners] = len(names) + np.arange(loners.sum())
    count = int(units.max()) + 1
    repeats = min(MAX_REPEATS, max(1, CELLS // (len(examples) * max(examples.outputs.shape[1], 10))))
    random = np.random.default_rng()
    return [random.permutation(count)[units] < count // 2 for _ in range(repeats if count > 1 else 0)]


def cross_examine(
    score: Score, rule: Rule, classes: Sequence[ClassName], examples: Batch, halves: Sequence[Bools]
) -> Diagnostics:
    """Each half calibrates for the other, so every example is judged once in every split."""
    examination = Examination(score, classes, examples.groups)
    # Each half is a copy, so it leaves out the texts that the rule does not read.
    examples = replace(examples, ids=None, units=examples.units if rule.per_unit else None)
    for half in halves:
        drawn = replace(examples, draws=draw(example_draws(score, rule), examples))
        first, second = drawn[np.flatnonzero(half)], drawn[np.flatnonzero(~half)]
        for fitted, judged in ((first, second), (second, first)):
            examination.add(Method.fit(score, rule, score_examples(score, fitted), len(classes)), judged)
    # The splits reuse the same examples, and must not narrow the intervals as if they were new ones.
    examination.breakdown.average_over(len(halves))
    return examination.result()
