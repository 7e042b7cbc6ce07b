"""The sums that a report is made from."""

from collections.abc import Sequence

import numpy as np

from app.conformal.batch import Array
from app.conformal.diagnostics import Breakdown, ClassName, Hits, Slice, Tally, coverage, each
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
        # A field is copied out before it is used twice, since arithmetic on packed rows is slow.
        shares, size, tags = some["covered"].astype(np.float64), some["size"].copy(), some["label"].copy()
        hits = Hits.of(procedure.in_scope(shares, size))
        labels = facts.places_of(tags, self._class_tags) if self._class_tags else None
        self.breakdown.add(size, some["condition"] == EMPTY, hits, labels, some["group"].copy())
        self.by_action.add(some["action"].astype(np.int64), hits)
        self._over_time.add(some["key"].copy() // (self.period * KEYS_A_SECOND), hits)
        is_miss, is_new = hits.kinds == 1, tags == facts.NEW
        self.labelled += int(np.count_nonzero(shares >= 0))
        self.misses += int(np.count_nonzero(is_miss))
        self.never_offered += int(np.count_nonzero(is_miss & is_new))
        self.new_labels += int(np.count_nonzero(is_new))
        self.outside += int(np.count_nonzero(tags == facts.OUTSIDE))
        flags = some["review"] & len(self._reviews) - 1
        self._reviews += np.bincount(flags[flags > 0], minlength=len(self._reviews))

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
