"""Items with their answers: made by the predict path, or read back from records."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, repeat
from typing import Any, Self

import msgspec
import numpy as np

from app.calibrating.calibrations.calibration import Calibration
from app.conformal.batch import BLOCK_CELLS, Array, Batch, blocks
from app.conformal.diagnostics import number
from app.conformal.policy import ACTIONS, CONDITIONS, EMPTY
from app.serving.predictors.predictor import Revision

VERDICT = np.dtype(
    [("condition", "u1"), ("action", "u1"), ("size", "<f8"), ("threshold", "<f8"), ("tolerance", "<f8")]
)
_BEST_GUESS = ACTIONS.index("best_guess")


@dataclass(slots=True)
class AnsweredItems:
    revision: Revision
    calibration: Calibration
    items: Batch
    verdicts: Array
    regions: Array
    with_p_values: bool
    """They are not stored: the stored scores and input give them again exactly."""

    @classmethod
    def compute(cls, revision: Revision, calibration: Calibration, items: Batch, with_p_values: bool) -> Self:
        answers = calibration.method.answer(items)
        verdicts = np.empty(len(items), VERDICT)
        verdicts["condition"], verdicts["action"] = revision.policy.judge(answers)
        verdicts["size"] = answers.size
        verdicts["threshold"], verdicts["tolerance"] = answers.threshold, answers.tolerance
        return cls(revision, calibration, items, verdicts, answers.regions, with_p_values)

    def __getitem__(self, rows: slice | Array) -> Self:
        return replace(self, items=self.items[rows], verdicts=self.verdicts[rows], regions=self.regions[rows])

    def views(self, ids: Sequence[str]) -> list[Any]:
        """What callers see, in a reply and in the audit record alike. See `schemas.Prediction`."""
        layout, method = self.calibration.layout, self.calibration.method
        conditions, actions = self.verdicts["condition"].tobytes(), self.verdicts["action"].tobytes()
        kind = _SetView if layout.classes else _IntervalView
        regions, sizes = self._sets() if layout.classes else self._intervals(conditions)
        names = [CONDITIONS[code] for code in conditions], [ACTIONS[code] for code in actions]
        views: list[Any] = list(map(kind, ids, self.items.ids or repeat(None), regions, sizes, *names))
        if _BEST_GUESS in actions:
            rows = np.flatnonzero(self.verdicts["action"] == _BEST_GUESS)
            guesses = layout.spell(layout.score.best_guess(self.items.outputs[rows]))
            for row, guess in zip(rows.tolist(), guesses, strict=True):
                views[row].best_guess = guess
        if method.rule.condition_on == "class":
            uncalibrated = layout.spell(method.uncalibrated)
            for view in views:
                view.uncalibrated = uncalibrated
        if self.with_p_values:
            for view, p_values in zip(views, method.p_values(self.items).tolist(), strict=True):
                view.p_values = p_values
        return views

    def _sets(self) -> tuple[list[Any], list[Any]]:
        if self.regions.size > BLOCK_CELLS and len(self.regions) > 1:
            # Block by block, since the positions of all members would take more room than the sets do.
            parts = [self[rows]._sets() for rows in blocks(*self.regions.shape)]
            return [one for sets, _ in parts for one in sets], [size for _, sizes in parts for size in sizes]
        members = self.calibration.layout.spell(self.regions.ravel().nonzero()[0] % self.regions.shape[1])
        sizes = self.verdicts["size"].astype(int).tolist()
        return [members[end - size : end] for size, end in zip(sizes, accumulate(sizes), strict=True)], sizes

    def _intervals(self, conditions: bytes) -> tuple[list[Any], list[Any]]:
        lowers, uppers, widths = map(
            _numbers, (self.regions[:, 0], self.regions[:, 1], self.verdicts["size"])
        )
        intervals: list[Any] = list(map(_Ends, lowers, uppers))
        if self.calibration.method.rule.tie_rule == "randomized":
            for row in np.flatnonzero(self.regions[:, 2] == 0).tolist():
                intervals[row].closed = False
        if EMPTY in conditions:
            intervals = [
                None if code == EMPTY else ends for code, ends in zip(conditions, intervals, strict=True)
            ]
        return intervals, widths


def _numbers(values: Array) -> list[Any]:
    plain: list[float] = values.tolist()
    return plain if math.isfinite(sum(plain)) else [*map(number, plain)]


# Structs, because they are made, written as JSON and freed three times as fast as dicts.
def _view_type(*fields: str, optional: Sequence[str]) -> Any:
    extras = [(name, Any, msgspec.UNSET) for name in optional]
    return msgspec.defstruct("View", [*fields, *extras], gc=False)


_SetView = _view_type(
    "id", "item_id", "set", "size", "condition", "action", optional=("best_guess", "uncalibrated", "p_values")
)
_IntervalView = _view_type(
    "id", "item_id", "interval", "width", "condition", "action", optional=("best_guess",)
)
_Ends = _view_type("lower", "upper", optional=("closed",))
