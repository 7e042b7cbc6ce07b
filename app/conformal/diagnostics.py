"""How often answers cover, how large they are and where their misses fall, counted in bounded memory.

A useless score still has valid coverage, and these figures are what shows it up.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple, NotRequired, Self

import numpy as np
from scipy.special import betaincinv
from typing_extensions import TypedDict

from app.conformal.batch import Array, Bools, Floats
from app.conformal.scores import Score

MAX_SLICES = 1000
Number = float | Literal["Infinity", "-Infinity"]
ClassName = bool | int | str
Names = Callable[[list[int]], Iterable[Any]]
"""Gives the names of some keys."""

# Widths are counted in bins that start at 0 and at 1, 2 and 5 times each power of ten.
_WIDTHS = np.array([0, *(float(f"{m}e{e}") for e in range(-300, 308) for m in (1, 2, 5)), np.inf])


class Coverage(TypedDict):
    """An observed share with its 95% Clopper–Pearson interval."""

    estimate: float
    lower: float
    upper: float


class Slice(TypedDict):
    name: bool | int | str
    count: int
    labelled: int
    coverage: Coverage | None


def coverage(covered: float, labelled: float) -> Coverage | None:
    if not labelled:
        return None
    missed = labelled - covered
    return {
        "estimate": covered / labelled,
        "lower": float(betaincinv(covered, missed + 1, 0.025)) if covered > 0 else 0.0,
        "upper": float(betaincinv(covered + 1, missed, 0.975)) if missed > 0 else 1.0,
    }


class WrongAnswers(TypedDict):
    """How often some answers are wrong: of those that are labelled, with a 95% interval."""

    count: int
    labelled: int
    errors: int
    error_rate: Coverage | None


def single_class(by_size: Sequence[Slice]) -> WrongAnswers:
    """Says how often the sets of one class are wrong, which plain coverage does not promise."""
    count, labelled, covered = 0, 0, 0.0
    for part in (part for part in by_size if part["name"] == 1):
        count, labelled = part["count"], part["labelled"]
        covered = part["coverage"]["estimate"] * labelled if part["coverage"] else 0.0
    errors = round(labelled - covered)
    return {"count": count, "labelled": labelled, "errors": errors, "error_rate": coverage(errors, labelled)}


class Hits(NamedTuple):
    """Rows' shares of covered labels, in the form that is quickest to count under several kinds of key."""

    kinds: Array
    """(rows,): 0 for a row with no label, 2 for one that is wholly covered, and 1 for any other."""
    partial: Array
    """The rows that are covered in part."""
    shares: Floats
    """Those rows' shares."""

    @classmethod
    def of(cls, covered: Floats) -> Self:
        """`covered` is NaN for a row that has no label."""
        partial = np.flatnonzero((covered > 0) & (covered < 1))
        return cls((covered >= 0).view(np.int8) + (covered == 1).view(np.int8), partial, covered[partial])


class Tally:
    """A tally counts the rows, the labelled rows and the covered rows under each integer key."""

    def __init__(self, keys: Iterable[int] = ()) -> None:
        self.keys = np.fromiter(keys, np.int64)
        self.sums = np.zeros((3, len(self.keys)))

    def add(self, keys: Array, hits: Hits) -> None:
        """Counts more rows, except those whose key is negative. `keys` are (rows,)."""
        if not len(keys) or (high := int(keys.max())) < 0:
            return
        if high - (low := int(keys.min())) < len(keys):
            distinct, slots = np.arange(low, high + 1), keys - low
        else:
            distinct, slots = np.unique(keys, return_inverse=True)
        none, some, whole = np.bincount(3 * slots + hits.kinds, None, 3 * len(distinct)).reshape(-1, 3).T
        shares = np.bincount(slots[hits.partial], hits.shares, len(distinct))
        sums = np.array([none + some + whole, some + whole, whole + shares])
        seen = (sums[0] > 0) & (distinct >= 0)
        self.keys, slots = np.unique(np.concatenate([self.keys, distinct[seen]]), return_inverse=True)
        self.sums = np.array([np.bincount(slots, row) for row in np.hstack([self.sums, sums[:, seen]])])

    def slices(self, names: Names, places: Array | None = None) -> list[Slice]:
        """Returns a slice for the keys at these places. By default: the MAX_SLICES with the most misses."""
        if places is None:
            _, labelled, covered = self.sums
            places = np.sort(np.argsort(covered - labelled, kind="stable")[:MAX_SLICES])
        rows = zip(names(self.keys[places].tolist()), self.sums.T[places].tolist(), strict=True)
        return [
            {"name": name, "count": round(count), "labelled": round(n), "coverage": coverage(hits, n)}
            for name, (count, n, hits) in rows
        ]


def each(name: Callable[[int], Any]) -> Names:
    return lambda keys: map(name, keys)


def number(value: float) -> Number:
    """Spells an infinity as text, since JSON has none and null would read as 'unknown'."""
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
    single_class: NotRequired[WrongAnswers]
    omitted: NotRequired[dict[str, int]]
    """By the name of each list that is cut short, how many slices it leaves out."""


class Breakdown:
    """A breakdown adds up answers, labelled or not, by class, by group and by size."""

    def __init__(self, score: Score, classes: Sequence[ClassName]) -> None:
        self._intervals = score.task == "regression"
        self.class_names = each(classes.__getitem__)
        self.by_class = Tally(range(len(classes)))
        self.by_group = Tally()
        self.by_size = Tally()
        self._size = 0.0
        self._empty = 0.0

    @np.errstate(over="ignore")
    def add(self, size: Floats, empty: Bools, hits: Hits, labels: Array | None, groups: Array) -> None:
        """All arrays are (rows,). `labels` and `groups` hold integer keys, negative where a row has none."""
        self._size += float(size.sum())
        self._empty += int(np.count_nonzero(empty))
        bins = np.searchsorted(_WIDTHS, size, "right") - 1 if self._intervals else size.astype(np.int64)
        self.by_size.add(bins, hits)
        self.by_group.add(groups, hits)
        if labels is not None:
            self.by_class.add(labels, hits)

    def average_over(self, repeats: int) -> None:
        for tally in (self.by_class, self.by_group, self.by_size):
            tally.sums /= repeats
        self._size /= repeats
        self._empty /= repeats

    def result(self, group_names: Names) -> Diagnostics:
        count, labelled, covered = self.by_size.sums.sum(axis=1).tolist()
        result: Diagnostics = {
            "coverage": coverage(covered, labelled),
            "empty_rate": self._empty / count if count else None,
            "by_class": self.by_class.slices(self.class_names),
            "by_group": self.by_group.slices(group_names),
            "by_size": self.by_size.slices(each(_width_bin if self._intervals else int)),
        }
        mean = number(self._size / count) if count else None
        result["mean_width" if self._intervals else "mean_size"] = mean
        tallies = {"by_class": self.by_class, "by_group": self.by_group, "by_size": self.by_size}
        if omitted := {
            name: len(t.keys) - MAX_SLICES for name, t in tallies.items() if len(t.keys) > MAX_SLICES
        }:
            result["omitted"] = omitted
        return result


def _width_bin(index: int) -> str:
    return "Infinity" if index + 1 == len(_WIDTHS) else f"{_WIDTHS[index]:g} to {_WIDTHS[index + 1]:g}"
