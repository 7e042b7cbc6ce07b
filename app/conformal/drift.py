"""A sequential test for coverage that has fallen, safe to read after every outcome.

A calibration's true miss rate follows Beta(n + 1 − k, k), or is lower where scores tie. A fifth of the
false-alarm budget bounds that rate from above. The rest goes to a bettor who stakes a little on misses
becoming likelier than the bound from each outcome on. While they are not, the wealth is a supermartingale,
and Ville's inequality limits the chance that it ever grows large.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import betainccinv

from app.conformal.batch import Bools, Floats
from app.conformal.thresholds import Cutoff

FALSE_ALARM_RATE = 0.01
_FOR_THE_BOUND = FALSE_ALARM_RATE / 5
# Each bet is that the odds of a miss have grown by one of these factors. They share the budget equally.
_ODDS = np.array([1.3, 2.0, 4.0, 16.0])[:, None]
_LOG_ALARM = math.log(len(_ODDS) / (FALSE_ALARM_RATE - _FOR_THE_BOUND))


def miss_bounds(cutoffs: Sequence[Cutoff]) -> Floats:
    """Returns upper bounds on the true miss rates, as (cutoffs,), which hold for all strata at once."""
    n, k = np.array([(cutoff.n, cutoff.k) for cutoff in cutoffs], np.float64).T
    bounds = np.zeros(len(cutoffs))
    finite = k <= n
    bounds[finite] = betainccinv((n + 1 - k)[finite], k[finite], _FOR_THE_BOUND / max(finite.sum(), 1))
    return bounds


class DriftTest:
    def __init__(self) -> None:
        self.outcomes = 0
        self.alarm_after: int | None = None
        """How many outcomes had been read when the alarm fired. It never clears."""
        self._log_wealth = np.full((len(_ODDS), 1), -np.inf)
        self._log_peak = -math.inf

    @property
    def evidence(self) -> float:
        """The bettor's greatest wealth so far, on a log scale from 0 to 1. The alarm fires at 1."""
        return min(max(self._log_peak / _LOG_ALARM, 0.0), 1.0)

    def read(self, missed: Bools, bounds: Floats) -> None:
        """Reads more outcomes in the order of their predictions. `missed` and `bounds` are (outcomes,)."""
        before = self.outcomes
        self.outcomes += len(missed)
        if self.alarm_after is not None or not len(missed):
            return
        # Stakes sum to 1 and shrink only like 1/(t log² t), so a late change is still found quickly.
        t = np.arange(before, self.outcomes) + 2.0
        log_stakes = np.log(math.log(2) * np.log1p(1 / t) / (np.log(t) * np.log1p(t)))
        gains = missed * np.log(_ODDS) - np.log1p(bounds * (_ODDS - 1))
        total = gains.cumsum(axis=1)
        # wealth[t] = (wealth[t − 1] + stake[t]) · gain[t], unrolled.
        entries = np.hstack([self._log_wealth, log_stakes - (total - gains)])
        log_wealth = total + np.logaddexp.accumulate(entries, axis=1)[:, 1:]
        self._log_wealth = log_wealth[:, -1:]
        best = log_wealth.max(axis=0)
        self._log_peak = max(self._log_peak, float(best.max()))
        if self._log_peak >= _LOG_ALARM:
            self.alarm_after = before + int((best >= _LOG_ALARM).argmax()) + 1
