"""Measures a procedure on labelled examples: its own, or ones that did not set its threshold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from app.conformal.batch import Batch, Bools, draw, encode_texts
from app.conformal.diagnostics import Breakdown, ClassName, Diagnostics, Hits, each
from app.conformal.procedures.base import Procedure
from app.conformal.scores import Score

MAX_REPEATS = 20
# Large data sets need few repeats, and get as many as this many outputs allow.
CELLS = 20_000_000


class Examination:
    """An examination answers labelled examples, and adds up how well the answers cover them."""

    def __init__(self, score: Score, classes: Sequence[ClassName], groups: list[str | None] | None) -> None:
        self.breakdown = Breakdown(score, classes)
        names = sorted(group for group in set(groups or ()) if group is not None)
        self.group_names = each(names.__getitem__)
        self._group_keys: dict[str | None, int] = {name: key for key, name in enumerate(names)}
        self.always_top_class = score.task == "classification"

    def add(self, procedure: Procedure, examples: Batch) -> None:
        score = procedure.score
        for block in examples.blocks():
            assert block.labels is not None
            answers = procedure.answer(block)
            groups = [self._group_keys.get(group, -1) for group in block.groups or ()]
            self.breakdown.add(
                answers.size,
                answers.empty,
                Hits.of(procedure.in_scope(score.covered(answers.regions, block.labels), answers.size)),
                block.labels if score.task == "classification" else None,
                np.array(groups) if groups else np.full(len(block), -1),
            )
            if score.several_labels:
                self.breakdown.by_class.add(
                    block.labels.nonzero()[1], Hits.of(answers.regions[block.labels] * 1.0)
                )
            self.always_top_class &= procedure.promises_every_answer
            if self.always_top_class:
                holds_top = score.covered(answers.regions, score.best_guess(block.outputs))
                self.always_top_class = bool((answers.size == 1).all() and holds_top.all())

    def result(self) -> Diagnostics:
        return self.breakdown.result(self.group_names)


def random_halves(examples: Batch) -> list[Bools]:
    """Returns masks, each (examples,), that halve the units at random. One unit alone gives none."""
    names, units = encode_texts(examples.units or [None] * len(examples))
    loners = units < 0
    units[loners] = len(names) + np.arange(loners.sum())
    count = int(units.max()) + 1
    repeats = min(MAX_REPEATS, max(1, CELLS // (len(examples) * max(examples.outputs.shape[1], 10))))
    random = np.random.default_rng()
    return [random.permutation(count)[units] < count // 2 for _ in range(repeats if count > 1 else 0)]


def cross_examine(
    procedure: Procedure, classes: Sequence[ClassName], examples: Batch, halves: Sequence[Bools]
) -> Diagnostics:
    """Each half calibrates for the other, so every example is judged once in every split."""
    score = procedure.score
    examination = Examination(score, classes, examples.groups)
    # Each half is a copy, so it leaves out the texts that the procedure does not read.
    examples = replace(examples, ids=None, units=examples.units if "unit" in procedure.needs else None)
    for half in halves:
        drawn = replace(examples, draws=draw(procedure.example_draws, examples))
        first, second = drawn[np.flatnonzero(half)], drawn[np.flatnonzero(~half)]
        for fitted, judged in ((first, second), (second, first)):
            examination.add(procedure.fit(procedure.sample(fitted), len(classes)), judged)
    # The splits reuse the same examples, and must not narrow the intervals as if they were new ones.
    examination.breakdown.average_over(len(halves))
    return examination.result()
