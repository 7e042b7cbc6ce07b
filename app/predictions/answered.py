"""Items with their answers: made by the predict path, or read back from records."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Self

import numpy as np

from app.calibrations.calibration import Calibration
from app.conformal.batch import Array, Batch
from app.conformal.diagnostics import number
from app.conformal.policy import ACTIONS, CONDITIONS, EMPTY
from app.predictions.schemas import Prediction
from app.predictors.predictor import Revision

VERDICT = np.dtype(
    [("condition", "u1"), ("action", "u1"), ("size", "<f8"), ("threshold", "<f8"), ("tolerance", "<f8")]
)
_BEST_GUESS = ACTIONS.index("best_guess")


@dataclass(slots=True)
class Answered:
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

    def views(self, ids: Sequence[str]) -> list[Prediction]:
        """What callers see, in a reply and in the audit record alike."""
        layout = self.calibration.layout
        conditions, actions = self.verdicts["condition"].tobytes(), self.verdicts["action"].tobytes()
        region, extent = ("set", "size") if layout.classes else ("interval", "width")
        regions, sizes = self._sets() if layout.classes else self._intervals(conditions)
        item_ids = self.items.ids or [None] * len(ids)
        views: list[Any] = [
            {"id": i, "item_id": item, region: r, extent: s, "condition": CONDITIONS[c], "action": ACTIONS[a]}
            for i, item, r, s, c, a in zip(ids, item_ids, regions, sizes, conditions, actions, strict=True)
        ]
        if _BEST_GUESS in actions:
            rows = np.flatnonzero(self.verdicts["action"] == _BEST_GUESS)
            guesses = layout.spell(layout.score.best_guess(self.items.outputs[rows]))
            for row, guess in zip(rows.tolist(), guesses, strict=True):
                views[row]["best_guess"] = guess
        method = self.calibration.method
        if method.rule.condition_on == "class":
            uncalibrated = layout.spell(method.uncalibrated)
            for view in views:
                view["uncalibrated"] = uncalibrated
        if self.with_p_values:
            for view, p_values in zip(views, method.p_values(self.items).tolist(), strict=True):
                view["p_values"] = p_values
        return views

    def _sets(self) -> tuple[list[Any], list[Any]]:
        members = self.calibration.layout.spell(np.flatnonzero(self.regions) % self.regions.shape[1])
        sizes = self.verdicts["size"].astype(int).tolist()
        return [members[end - size : end] for size, end in zip(sizes, accumulate(sizes), strict=True)], sizes

    def _intervals(self, conditions: bytes) -> tuple[list[Any], list[Any]]:
        lowers, uppers, widths = map(
            _numbers, (self.regions[:, 0], self.regions[:, 1], self.verdicts["size"])
        )
        intervals: list[Any] = [
            None if condition == EMPTY else {"lower": lower, "upper": upper}
            for condition, lower, upper in zip(conditions, lowers, uppers, strict=True)
        ]
        for row in np.flatnonzero(self.regions[:, 2] == 0).tolist():
            if intervals[row]:
                intervals[row]["closed"] = False
        return intervals, widths


def _numbers(values: Array) -> list[Any]:
    plain: list[float] = values.tolist()
    return [*map(number, plain)] if np.isinf(values).any() else plain
