"""Predictions as NumPy arrays, with one entry for each row that was sent."""

import gc
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from coverset_client.records import SHOWN_ROWS, html_table

Array = NDArray[Any]
_NO_ENDS = {"lower": np.nan, "upper": np.nan, "closed": False}


def objects(values: Iterable[Any]) -> Array:
    """Makes shape (n,), also where the values are lists."""
    return np.fromiter(values, object)


@contextmanager
def collector_paused() -> Iterator[None]:
    """A reply makes many objects and no cycles. Looking for cycles among them would double its reading."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Column:
    def __init__(self, name: str, if_absent: str = "") -> None:
        self._name, self._if_absent = name, if_absent

    def __get__(self, regions: "Regions | None", owner: type) -> Array:
        if regions is None:
            return self  # type: ignore[return-value]
        if self._name not in regions._columns:
            raise AttributeError(self._if_absent)
        return regions._columns[self._name]


_FOR_SETS = "These answers are intervals. Read `lower` and `upper`."
_FOR_INTERVALS = "These answers are sets. Read `sets` or `labels`."


class Regions:
    """The sets or the intervals of n rows, at one alpha."""

    labels = _Column("set", _FOR_SETS)
    """(n,): each set, as a list of its classes or candidates."""
    sizes = _Column("size", _FOR_SETS)
    lower = _Column("lower", _FOR_INTERVALS)
    """(n,): it may be infinite, and is NaN if the interval is empty. So is `upper`."""
    upper = _Column("upper", _FOR_INTERVALS)
    closed = _Column("closed", _FOR_INTERVALS)
    """(n,): whether the ends belong to the interval."""
    widths = _Column("width", _FOR_INTERVALS)

    def __init__(self, columns: dict[str, Array], classes: list[Any] | None) -> None:
        self._columns = columns
        self.classes = classes
        """They name the columns of `sets` and `p_values`. None for intervals and candidates."""
        self._mask: Array | None = None

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    @property
    def sets(self) -> Array:
        """(n, classes) booleans: whether each set holds each class."""
        labels = self.labels
        if self.classes is None:
            raise AttributeError("Each row has its own candidates, so there is no mask. Read `labels`.")
        if self._mask is None:
            place = {name: column for column, name in enumerate(self.classes)}
            columns = np.fromiter(map(place.__getitem__, chain.from_iterable(labels)), int)
            self._mask = np.zeros((len(self), len(place)), bool)
            self._mask[np.repeat(np.arange(len(self)), self.sizes), columns] = True
        return self._mask

    def to_pandas(self) -> Any:
        """Gives a frame with a row for each answer, and the API's names for its columns."""
        import pandas

        return pandas.DataFrame(self._shown())

    def _shown(self) -> dict[str, Array]:
        return {
            name: objects(column) if column.ndim > 1 else column for name, column in self._columns.items()
        }

    def _repr_html_(self) -> str:
        shown = self._shown()
        rows = zip(*(column[:SHOWN_ROWS].tolist() for column in shown.values()), strict=True)
        return html_table(shown, rows, len(self))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self):,} rows>"


class Answers(Regions):
    """The recorded answers for n rows, in the order in which they were sent."""

    ids = _Column("id")
    """(n,): the id of each answer's record."""
    item_ids = _Column("item_id")
    conditions = _Column("condition")
    actions = _Column("action")
    """(n,): "accept", "abstain", "review" or "best_guess"."""
    best_guesses = _Column("best_guess")
    """(n,): None unless the action is "best_guess". A guess has no guarantee."""
    spot_checks = _Column("spot_check")
    revisions = _Column("revision")
    """(n,): they differ only if the predictor was changed between two pieces of the call. So do `alphas`."""
    alphas = _Column("alpha")
    p_values = _Column("p_values", "Ask for them with `predict(..., p_values=True)`.")

    def __init__(
        self,
        columns: dict[str, Array],
        classes: list[Any] | None,
        by_alpha: dict[float, Regions],
        uncalibrated: list[Any],
    ) -> None:
        super().__init__(columns, classes)
        self.by_alpha = by_alpha
        """The sets or intervals at each of the predictor's `extra_alphas`."""
        self.uncalibrated = uncalibrated
        """The classes that are in the sets only for lack of examples."""

    @classmethod
    def _of_reply(cls, reply: dict[str, Any]) -> Self:
        found, classes = reply["predictions"], reply["classes"]
        columns = {
            **{name: objects([one[name] for one in found]) for name in ("id", "item_id")},
            **_regions(found),
            **{name: np.array([one[name] for one in found]) for name in ("condition", "action")},
            "best_guess": objects([one.get("best_guess") for one in found]),
            "spot_check": np.array(["spot_check" in one for one in found]),
            **{name: np.full(len(found), reply[name]) for name in ("revision", "alpha")},
        }
        if "p_values" in found[0]:
            columns["p_values"] = np.array([one["p_values"] for one in found], float)
        levels = zip(*(one["by_alpha"] for one in found), strict=True) if "by_alpha" in found[0] else ()
        by_alpha = {level[0]["alpha"]: Regions(_regions(level), classes) for level in levels}
        return cls(columns, classes, by_alpha, found[0].get("uncalibrated", []))

    @classmethod
    def _join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        classes = parts[0].classes
        # A revision between two pieces may change the extra alphas. Only those of every row are kept.
        by_alpha = {
            alpha: Regions(_joined([part.by_alpha[alpha] for part in parts]), classes)
            for alpha in parts[0].by_alpha
            if all(alpha in part.by_alpha for part in parts)
        }
        uncalibrated = list(dict.fromkeys(name for part in parts for name in part.uncalibrated))
        return cls(_joined(parts), classes, by_alpha, uncalibrated)

    def _shown(self) -> dict[str, Array]:
        others = {
            f"{name}_at_{alpha}": column
            for alpha, regions in self.by_alpha.items()
            for name, column in regions._columns.items()
        }
        return super()._shown() | others

    def __repr__(self) -> str:
        counts = (f"{count:,} {action}" for action, count in Counter(self.actions.tolist()).most_common())
        return f"<Answers of {len(self):,} rows: {', '.join(counts)}>"


def _regions(found: Sequence[dict[str, Any]]) -> dict[str, Array]:
    if "set" in found[0]:
        return {
            "set": objects([one["set"] for one in found]),
            "size": np.array([one["size"] for one in found]),
        }
    intervals = [one["interval"] or _NO_ENDS for one in found]
    return {
        # NumPy reads the string "Infinity" as the number.
        **{end: np.array([interval[end] for interval in intervals], float) for end in ("lower", "upper")},
        "closed": np.array([interval.get("closed", True) for interval in intervals]),
        "width": np.array([one["width"] for one in found], float),
    }


def _joined(parts: Sequence[Regions]) -> dict[str, Array]:
    return {name: np.concatenate([part._columns[name] for part in parts]) for name in parts[0]._columns}
