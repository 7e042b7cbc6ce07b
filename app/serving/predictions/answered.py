"""Items with their answers, as the predict path makes them and as they are read back from records."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import accumulate, repeat
from typing import Any, Self

import msgspec
import numpy as np

from app.calibrating.calibrations.calibration import Calibration
from app.conformal.batch import BLOCK_CELLS, Array, Batch, blocks, take
from app.conformal.diagnostics import number
from app.conformal.policy import ACTIONS, CONDITIONS, EMPTY
from app.inputs import offers
from app.inputs.layout import Layout
from app.serving.predictions.schemas import AtAlpha, Interval, Prediction, ServedBy
from app.serving.predictors.predictor import Revision
from app.storage.packing import packable

VERDICT = np.dtype(
    [("condition", "u1"), ("action", "u1"), ("size", "<f8"), ("threshold", "<f8"), ("tolerance", "<f8")]
)
_BEST_GUESS = ACTIONS.index("best_guess")


def other_answer_type(layout: Layout) -> np.dtype[Any]:
    """An item's answer at an extra alpha. A set of classes is packed into bits."""
    numbers = "<f8", 1 if layout.has_offers else 3
    region = ("u1", (layout.width + 7) // 8) if layout.classes else numbers
    return np.dtype([("condition", "u1"), ("size", "<f8"), ("region", region[0], (region[1],))])


@dataclass(slots=True)
class AnsweredItems:
    revision: Revision
    calibration: Calibration
    items: Batch
    verdicts: Array
    regions: Array
    with_p_values: bool
    """P-values are not stored, since the stored scores and input give them again exactly."""
    spot_checks: Array | None = None
    """(items,) booleans; None if the policy checks no answers."""
    others: Array | None = None
    """(items, extra alphas) of `other_answer_type`; None if there are no extra alphas."""
    adjustments: Array | None = None
    """(items,): the number of the adjustment that set the thresholds; None if they are fixed."""

    @classmethod
    def compute(cls, revision: Revision, calibration: Calibration, items: Batch, with_p_values: bool) -> Self:
        answers = calibration.procedure.answer(items)
        verdicts = np.empty(len(items), VERDICT)
        verdicts["condition"], verdicts["action"] = revision.policy.judge(answers)
        verdicts["size"] = answers.size
        verdicts["threshold"], verdicts["tolerance"] = answers.threshold, answers.tolerance
        checked = revision.policy.spot_checks(items, verdicts["action"])
        found = cls(revision, calibration, items, verdicts, answers.regions, with_p_values, checked)
        if calibration.others:
            found.others = np.empty(
                (len(items), len(calibration.others)), other_answer_type(calibration.layout)
            )
            for level, procedure in zip(found.others.T, calibration.others, strict=True):
                regions, level["size"], empty, *_ = procedure.answer(items)
                level["condition"] = empty * EMPTY
                level["region"] = packable(regions, "?" if regions.dtype == bool else "<f8")
        if calibration.adjustment is not None:
            found.adjustments = np.full(len(items), calibration.adjustment)
        return found

    def served_by(self) -> ServedBy:
        revision = self.revision
        found: ServedBy = {
            "predictor": revision.predictor,
            "revision": revision.number,
            "calibration_id": revision.calibration_id,
            "alpha": self.calibration.recipe.alpha,
        }
        if revision.adapt:
            found["adaptive"] = True
        return found

    def best_guesses(self) -> Iterator[tuple[int, Any]]:
        """Yields each row whose action is `best_guess`, with its guess."""
        if _BEST_GUESS in self.verdicts["action"].tobytes():
            rows = np.flatnonzero(self.verdicts["action"] == _BEST_GUESS)
            guesses = self.calibration.layout.spell(
                self.calibration.procedure.best_guess(self.items.outputs[rows])
            )
            if its_offers := self.items.offers:
                guesses = [next(iter(offers.spell(its_offers[row], 1)), None) for row in rows]
            yield from zip(rows.tolist(), guesses, strict=True)

    def other_answers(self) -> Iterator[Self]:
        """Yields the answers at each extra alpha. Their verdicts have only a size, and EMPTY or 0."""
        layout = self.calibration.layout
        for level in () if self.others is None else self.others.T:
            regions = level["region"]
            if layout.classes:
                regions = np.unpackbits(regions, axis=1, count=layout.width).view(bool)
            yield replace(self, verdicts=level, regions=regions, others=None)

    def __getitem__(self, rows: slice | Array) -> Self:
        return replace(
            self,
            **{
                name: take(getattr(self, name), rows)
                for name in ("items", "verdicts", "regions", "spot_checks", "others", "adjustments")
            },
        )

    def views(self, ids: Sequence[str]) -> list[Any]:
        """Returns each item as a `Prediction`, which callers see in a reply and in the audit record alike."""
        layout, procedure = self.calibration.layout, self.calibration.procedure
        conditions, actions = self.verdicts["condition"].tobytes(), self.verdicts["action"].tobytes()
        has_sets = layout.score.task != "regression"
        kind = _SetView if has_sets else _IntervalView
        regions, sizes = self.sets() if has_sets else self._intervals(conditions)
        names = [CONDITIONS[code] for code in conditions], [ACTIONS[code] for code in actions]
        views: list[Any] = list(map(kind, ids, self.items.ids or repeat(None), regions, sizes, *names))
        if self.others is not None:
            levels = map(AnsweredItems._at, self.other_answers(), self.revision.extra_alphas)
            for view, by_alpha in zip(views, zip(*levels, strict=True), strict=True):
                view.by_alpha = list(by_alpha)
        for row, guess in self.best_guesses():
            views[row].best_guess = guess
        for row in () if self.spot_checks is None else self.spot_checks.nonzero()[0].tolist():
            views[row].spot_check = True
        if procedure.uncalibrated is not None:
            uncalibrated = layout.spell(procedure.uncalibrated)
            for view in views:
                view.uncalibrated = uncalibrated
        if self.with_p_values:
            for view, p_values in zip(views, procedure.p_values(self.items).tolist(), strict=True):
                view.p_values = p_values
        return views

    def _at(self, alpha: Decimal) -> Iterator[Any]:
        if self.calibration.layout.score.task == "regression":
            return map(_IntervalAt, repeat(alpha), *self._intervals(self.verdicts["condition"].tobytes()))
        return map(_SetAt, repeat(alpha), *self.sets())

    def sets(self) -> tuple[list[Any], list[Any]]:
        """Gives the members of each set, and its size."""
        if self.items.offers is not None:
            counts = self.verdicts["size"].astype(int).tolist()
            return [*map(offers.spell, self.items.offers, counts)], counts
        if self.regions.size > BLOCK_CELLS and len(self.regions) > 1:
            # This works in blocks, since the positions of all members would take more room than the sets.
            parts = [self[rows].sets() for rows in blocks(*self.regions.shape)]
            return [one for sets, _ in parts for one in sets], [size for _, sizes in parts for size in sizes]
        members = self.calibration.layout.spell(self.regions.ravel().nonzero()[0] % self.regions.shape[1])
        sizes = self.verdicts["size"].astype(int).tolist()
        return [members[end - size : end] for size, end in zip(sizes, accumulate(sizes), strict=True)], sizes

    def _intervals(self, conditions: bytes) -> tuple[list[Any], list[Any]]:
        intervals: list[Any] = list(
            map(_Ends, json_numbers(self.regions[:, 0]), json_numbers(self.regions[:, 1]))
        )
        if self.calibration.procedure.splits_ties:
            for row in np.flatnonzero(self.regions[:, 2] == 0).tolist():
                intervals[row].closed = False
        if EMPTY in conditions:
            intervals = [
                None if code == EMPTY else ends for code, ends in zip(conditions, intervals, strict=True)
            ]
        return intervals, json_numbers(self.verdicts["size"])


def json_numbers(values: Array) -> list[Any]:
    plain: list[float] = values.tolist()
    return plain if math.isfinite(sum(plain)) else [*map(number, plain)]


def _struct(schema: Any, *always: str, without: tuple[str, ...] = ()) -> Any:
    """Makes a struct from a reply's schema: it is built, encoded and freed three times as fast as a dict.

    Its arguments are the schema's required fields and those in `always`. The others start unset.
    """
    names = [name for name in schema.__annotations__ if name not in without]
    given = [name for name in names if name in always or name in schema.__required_keys__]
    unset = [(name, Any, msgspec.UNSET) for name in names if name not in given]
    return msgspec.defstruct("View", [*given, *unset], gc=False)


_SetView = _struct(Prediction, "set", "size", without=("interval", "width"))
_IntervalView = _struct(Prediction, "interval", "width", without=("set", "size", "p_values", "uncalibrated"))
_SetAt = _struct(AtAlpha, "set", "size", without=("interval", "width"))
_IntervalAt = _struct(AtAlpha, "interval", "width", without=("set", "size"))
_Ends = _struct(Interval)
