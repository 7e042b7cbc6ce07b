"""How large answers are and where their misses fall. A useless score is still valid; this shows it up."""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NotRequired

import numpy as np
from typing_extensions import TypedDict

from app.conformal.batch import Array, Batch, Bools, Floats
from app.conformal.coverage import Coverage, Slice, Tally, coverage
from app.conformal.procedures.method import Method
from app.conformal.scores import Score

Number = float | Literal["Infinity", "-Infinity"]
ClassName = bool | int | str

# Widths are counted in bins that start at 0 and at 1, 2 and 5 times each power of ten.
_WIDTHS = np.array([0, *(float(f"{m}e{e}") for e in range(-300, 308) for m in (1, 2, 5)), np.inf])


def number(value: float) -> Number:
    """JSON has no infinity, and null would read as 'unknown'."""
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return value


class Diagnostics(TypedDict):
    coverage: Coverage | None
    mean_size: NotRequired[Number | None]
    mean_width: NotRequired[Number | None]
    empty_rate: float | None
    by_class: list[Slice]
    by_group: list[Slice]
    by_size: list[Slice]


class Breakdown:
    """Adds up answers, labelled or not."""

    def __init__(self, score: Score, classes: Sequence[ClassName]) -> None:
        self._intervals = score.task == "regression"
        self._classes = classes
        self.by_class = Tally(range(len(classes)))
        self.by_group = Tally()
        self.by_size = Tally()
        self._size = 0.0
        self._empty = 0.0

    @np.errstate(over="ignore")
    def add(self, size: Floats, empty: Bools, covered: Floats, labels: Array | None, groups: Array) -> None:
        """`labels` and `groups` hold integer keys, negative where a row has none."""
        self._size += float(size.sum())
        self._empty += int(empty.sum())
        bins = np.searchsorted(_WIDTHS, size, "right") - 1 if self._intervals else size.astype(np.int64)
        self.by_size.add(bins, covered)
        self.by_group.add(groups[groups >= 0], covered[groups >= 0])
        if labels is not None:
            self.by_class.add(labels[labels >= 0], covered[labels >= 0])

    def average_over(self, repeats: int) -> None:
        for tally in (self.by_class, self.by_group, self.by_size):
            tally.sums /= repeats
        self._size /= repeats
        self._empty /= repeats

    def result(self, group_name: Callable[[int], str]) -> Diagnostics:
        count, labelled, covered = self.by_size.sums.sum(axis=1).tolist()
        result: Diagnostics = {
            "coverage": coverage(covered, labelled),
            "empty_rate": self._empty / count if count else None,
            "by_class": self.by_class.slices(self._classes.__getitem__),
            "by_group": self.by_group.slices(group_name),
            "by_size": self.by_size.slices(_width_bin if self._intervals else int),
        }
        mean = number(self._size / count) if count else None
        if self._intervals:
            result["mean_width"] = mean
        else:
            result["mean_size"] = mean
        return result


def _width_bin(index: int) -> str:
    return "Infinity" if index + 1 == len(_WIDTHS) else f"{_WIDTHS[index]:g} to {_WIDTHS[index + 1]:g}"


class Examination:
    """What a method does on labelled examples."""

    def __init__(self, score: Score, classes: Sequence[ClassName], groups: list[str | None] | None) -> None:
        self.breakdown = Breakdown(score, classes)
        self._group_names = sorted(group for group in set(groups or ()) if group is not None)
        self._group_keys: dict[str | None, int] = {name: key for key, name in enumerate(self._group_names)}
        self.always_top_class = score.task == "classification"

    def add(self, method: Method, examples: Batch) -> None:
        score = method.score
        for block in examples.blocks():
            assert block.labels is not None
            answers = method.answer(block)
            groups = [self._group_keys.get(group, -1) for group in block.groups or ()]
            self.breakdown.add(
                answers.size,
                answers.empty,
                score.covered(answers.regions, block.labels),
                block.labels if score.task == "classification" else None,
                np.array(groups) if groups else np.full(len(block), -1),
            )
            if score.task == "multilabel":
                self.breakdown.by_class.add(block.labels.nonzero()[1], answers.regions[block.labels] * 1.0)
            self.always_top_class = (
                self.always_top_class
                and bool((answers.size == 1).all())
                and bool(score.covered(answers.regions, score.best_guess(block.outputs)).all())
            )

    def result(self) -> Diagnostics:
        return self.breakdown.result(self._group_names.__getitem__)
