"""The procedure that accepts a row's best answer or nothing, and bounds the error of what it accepts."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from app.conformal import drift, thresholds
from app.conformal.batch import Batch
from app.conformal.diagnostics import Diagnostics
from app.conformal.procedures import wording
from app.conformal.procedures.base import Answers, Procedure
from app.conformal.procedures.wording import Accepted, CutoffView, Guarantee, percent
from app.conformal.thresholds import Acceptance, Cutoff, Sample


class AcceptedError(Procedure):
    reads_outputs = True
    promises_every_answer = False
    _target = "accepted_answers"

    def conflict(self) -> str | None:
        obstacle = None if self.score.has_doubts else self.trade_off_obstacle()
        return f'control: "accepted_error" does not apply: {obstacle}' if obstacle else super().conflict()

    def fit_cutoffs(self, sample: Sample, classes: int) -> list[Cutoff]:
        n, points = len(thresholds.counted_rows(self.rule, sample)[1]), self.trade_off(sample)
        lowest = float(min((point.error_at_most for point in points), default=1))
        least = min((point.errors / point.count for point in points), default=1.0)
        for cut, count, errors, bound in reversed(points):
            if bound <= self.rule.alpha:
                return [Cutoff(n, None, cut, accepted=Acceptance(count, errors, float(bound), lowest, least))]
        return [Cutoff(n, None, -math.inf, accepted=Acceptance(0, 0, None, lowest, least))]

    def _answer_block(self, items: Batch) -> Answers:
        best, doubts = self.score.doubts(items, self.rule.only)
        threshold, never = np.full(len(items), self.cutoffs[0].threshold), np.zeros(len(items), bool)
        is_kept = doubts < threshold
        regions = self.score.alone(items, best, is_kept)
        return Answers(regions, is_kept.astype(np.float64), ~is_kept, threshold, np.zeros(len(items)), never)

    @property
    def _found(self) -> Acceptance:
        assert self.cutoffs[0].accepted is not None
        return self.cutoffs[0].accepted

    def accepted(self) -> Accepted:
        found = self._found
        share = found.count / self.cutoffs[0].n
        return {
            "count": found.count,
            "errors": found.errors,
            "share": share,
            "error_at_most": found.error_at_most,
        }

    def is_unbounded(self, examples: int) -> bool:
        return False

    def drift_plan(self, examples: int) -> drift.Plan:
        return drift.Plan.against(float(self.rule.alpha), float(1 - self.trade_off_confidence))

    def overall(self, examples: int) -> CutoffView:
        return super().overall(examples) | {"tied_at_threshold": None}

    def guarantee(self, missing_at_random: bool, has_new_labels: bool = False) -> Guarantee:
        rule = self.rule
        data = "the calibration's units and new units" if rule.per_unit else "the examples and new inputs"
        scope = " for one random row of each new unit, and not for all traffic" if rule.per_unit else ""
        confidence, most = percent(self.trade_off_confidence), f"{float(100 * rule.alpha):.10g}%"
        statement = (
            f"If {data} are independent draws from one distribution, then with {confidence} confidence over "
            f"the examples, at most {most} of the accepted answers are wrong{scope}. "
            "This promises nothing for one input, one class, one group, or the items that are not accepted."
        )
        return super().guarantee(False) | {
            "statement": statement + wording.MISSING_AT_RANDOM * missing_at_random
        }

    def warnings(
        self, found: Diagnostics, examples: int, classes: list[Any], new_labels: int = 0
    ) -> Iterator[tuple[str, str]]:
        if not self._found.count:
            yield "target_unreachable", " ".join(self._why_unreachable())
        yield from wording.large_alpha(self.rule)

    def _why_unreachable(self) -> Iterator[str]:
        alpha, lowest, least = float(self.rule.alpha), self._found.lowest_alpha, self._found.least_error
        yield f"These examples cannot show an error of at most {alpha:g}, so nothing is accepted."
        rounded = math.ceil(lowest * 1e4) / 1e4
        yield (
            f"The lowest alpha that they support is {rounded:g}." if rounded < 1 else "They support no alpha."
        )
        if least < alpha:
            yield f"More examples could help: the surest of these are wrong {least:.1%} of the time,"
            yield f"and even with no errors it takes {self.rule.min_n:,} accepted ones."
        else:
            yield f"More examples are unlikely to help: even the surest are wrong {least:.1%} of the time."
