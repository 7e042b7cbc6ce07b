"""The sums that a report is made from."""

from collections.abc import Sequence

import numpy as np

from app.conformal.batch import Array
from app.conformal.diagnostics import Breakdown, ClassName, Slice, Tally, coverage, each
from app.conformal.policy import ACTIONS, EMPTY
from app.conformal.procedures.base import Procedure
from app.feedback.reports.schemas import SpotChecks
from app.serving.indexes import facts
from app.storage.record_keys import KEYS_A_SECOND, time_of


class Totals:
    def __init__(self, breakdown: Breakdown, classes: Sequence[ClassName], period: int) -> None:
        self.breakdown, self.period = breakdown, period
        self._class_tags = [facts.tag("label", name) for name in classes]
        self.by_action, self._over_time = Tally(range(len(ACTIONS))), Tally()
        self.labelled = self.new_labels = 0
        """These two count all outcomes, also where the guarantee is only for accepted answers."""
        self.misses = self.never_offered = self.outside = 0
        self._reviews = np.zeros(8, np.int64)

    def add(self, some: Array, procedure: Procedure) -> None:
        covered = procedure.in_scope(some["covered"].astype(np.float64), some["size"])
        labels = facts.places_of(some["label"], self._class_tags) if self._class_tags else None
        self.breakdown.add(some["size"], some["condition"] == EMPTY, covered, labels, some["group"])
        self.by_action.add(some["action"].astype(np.int64), covered)
        self._over_time.add(some["key"] // (self.period * KEYS_A_SECOND), covered)
        self.labelled += int((~np.isnan(some["covered"])).sum())
        self.misses += int((covered < 1).sum())
        self.never_offered += int(((covered < 1) & (some["label"] == facts.NEW)).sum())
        self.new_labels += int((some["label"] == facts.NEW).sum())
        self.outside += int((some["label"] == facts.OUTSIDE).sum())
        self._reviews += np.bincount(some["review"] % len(self._reviews), minlength=len(self._reviews))

    def periods(self) -> list[Slice]:
        return self._over_time.slices(each(lambda index: time_of(index * self.period * KEYS_A_SECOND)))

    def spot_checks(self) -> SpotChecks:
        done = facts.SPOT_CHECK | facts.DECIDED
        waiting, right, wrong = self._reviews[[facts.SPOT_CHECK, done, done | facts.WRONG]].tolist()
        decided = right + wrong
        return {
            "count": waiting + decided,
            "decided": decided,
            "errors": wrong,
            "error_rate": coverage(wrong, decided),
        }
