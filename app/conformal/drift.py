"""Sequential tests for coverage that has fallen, safe to read after every outcome.

A threshold's true miss rate follows Beta(n + 1 − k, k), or is lower where scores tie. A fifth of the
false-alarm budget bounds those rates from above. The rest goes to bettors who stake a little on misses
becoming likelier than the bound from each outcome on. While they are not, a bettor's wealth is a
supermartingale, and Ville's inequality limits the chance that it ever grows large.

One bettor reads all outcomes. Where there are strata, it has half of that rest, and the other half is shared
equally by a bettor for each stratum.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import betainccinv

from app.conformal.batch import Array, Bools, Floats
from app.conformal.thresholds import Cutoff

FALSE_ALARM_RATE = 0.01
_FOR_THE_BOUNDS = FALSE_ALARM_RATE / 5
_FOR_THE_BETS = FALSE_ALARM_RATE - _FOR_THE_BOUNDS
# Each bettor bets that the odds of a miss have grown by each of these factors, with equal budgets.
_ODDS = np.array([1.3, 2.0, 4.0, 16.0])[:, None]

_PLACE = np.dtype([("key", "<i8"), ("outcomes", "<i8"), ("misses", "<i8")])
"""An outcome's key, and the counts of its test before it."""
_TEST = np.dtype(
    [
        ("outcomes", "<i8"),
        ("misses", "<i8"),
        ("evidence", "<f8"),
        ("log_wealth", "<f8", len(_ODDS)),
        # For each factor: the greatest log-likelihood ratio of a change so far, and where that change began.
        ("rise", "<f8", len(_ODDS)),
        ("start", _PLACE, len(_ODDS)),
        # These two are set when the test fires. The counts of `tipped` include its outcome.
        ("began", _PLACE),
        ("tipped", _PLACE),
    ]
)


class Firing(NamedTuple):
    place: int | None
    """The position of the stratum's cutoff; None for all outcomes together."""
    cause: str
    """What was tested: "outcomes", "new_labels" or "spot_checks"."""
    began_key: int
    """The key of the outcome at which the change most likely began."""
    tipped_key: int
    after_outcomes: int
    outcomes: int
    misses: int
    """These two count from the change's beginning to the outcome that tipped the test."""


@dataclass(frozen=True)
class Plan:
    """A calibration's tests. 0 reads all outcomes, 1 a second kind of event, and the rest a stratum each."""

    bounds: Floats
    """Upper bounds on the strata's miss rates, and last for the place -1. With 0, nothing is promised."""
    budgets: list[float]
    """Each test's share of the chance of a false alarm."""
    has_strata: bool = False
    new_label_bound: float = 0.0
    """If this is not 0, test 1 reads whether each label is new."""
    reads_spot_checks: bool = False
    unsure: float = 0.0
    """The chance that a bound which the calibration itself promised does not hold."""

    @classmethod
    def of(cls, cutoffs: Sequence[Cutoff], has_strata: bool, new_labels: int | None = None) -> Self:
        """`new_labels` counts the examples whose label is no class, if such rows belong to no stratum."""
        n, k = np.array([(cutoff.n, cutoff.covered_rank) for cutoff in cutoffs], np.float64).T
        finite, bounds = np.isfinite([cutoff.threshold for cutoff in cutoffs]), np.zeros(len(cutoffs) + 1)
        level = _FOR_THE_BOUNDS / max(finite.sum(), 1)
        bounds[:-1][finite] = betainccinv((n + 1 - k)[finite], k[finite], level)
        if not has_strata:
            return cls(bounds, [_FOR_THE_BETS])
        # New labels take two shares: one to bound how often they come, and one to bet against that.
        share = _FOR_THE_BETS / 2 / max(finite.sum() + 2 * (new_labels is not None), 1)
        new_label_bound = 0.0 if new_labels is None else float(betainccinv(new_labels + 1, n.sum(), share))
        return cls(bounds, [_FOR_THE_BETS / 2, *[share] * (1 + len(cutoffs))], True, new_label_bound)

    @classmethod
    def against(cls, alpha: float, unsure: float) -> Self:
        """Tests outcomes and spot checks against a promised bound, which needs none of the budget."""
        return cls(np.array([alpha, 0]), [FALSE_ALARM_RATE / 2] * 2, reads_spot_checks=True, unsure=unsure)

    @cached_property
    def log_alarms(self) -> Floats:
        return np.asarray(np.log(len(_ODDS) / np.array(self.budgets)))

    def false_alarm_rate(self, has_early_outcomes: bool) -> float:
        """See `early` in `DriftTests.read`."""
        early = _FOR_THE_BETS / 2 * (self.has_strata and has_early_outcomes)
        return round(FALSE_ALARM_RATE + self.unsure + early, 12)


class DriftTests:
    def __init__(self, plan: Plan, saved: bytes | None = None) -> None:
        self._plan = plan
        self._tests = np.frombuffer(saved, _TEST).copy() if saved else np.zeros(len(plan.log_alarms), _TEST)
        if not saved:
            self._tests["log_wealth"] = -np.inf

    def saved(self) -> bytes:
        return self._tests.tobytes()

    def __len__(self) -> int:
        return len(self._tests)

    @property
    def outcomes(self) -> int:
        """An answer can have both an outcome and a spot check, so this is the larger of their counts."""
        return int(self._tests["outcomes"][:2].max())

    @property
    def evidence(self) -> float:
        """The greatest wealth of any bettor so far, on a log scale from 0 to 1, where its test fires."""
        return float(self._tests["evidence"].max())

    def firings(self) -> list[Firing]:
        """A test that has fired stays so. Test 1 speaks for all outcomes, if it fires first."""
        found: dict[int | None, Firing] = {}
        fired = np.flatnonzero(self._tests["evidence"] == 1)
        for test in fired[np.argsort(self._tests["tipped"]["key"][fired], kind="stable")].tolist():
            began, tipped = self._tests[test]["began"].item(), self._tests[test]["tipped"].item()
            place, counts = test - 2 if test > 1 else None, (tipped[1] - began[1], tipped[2] - began[2])
            second = "spot_checks" if self._plan.reads_spot_checks else "new_labels"
            cause = second if test == 1 else "outcomes"
            found.setdefault(place, Firing(place, cause, began[0], tipped[0], tipped[1], *counts))
        return list(found.values())

    def read(self, keys: Array, places: Array, missed: Bools, is_new: Bools, early: int = 0) -> None:
        """Reads more outcomes in the order of their predictions. The arrays are (outcomes,).

        `places` are the positions of their cutoffs, or -1. `is_new` marks labels that are no class. Up to the
        key `early`, the first test keeps the whole budget that it had in 0.1.0, and so fires as it did.
        """
        plan, everything = self._plan, np.arange(len(keys))[None]
        if not len(keys):
            return
        bounds = plan.bounds[places]
        missed = missed & (bounds > 0)
        levels = np.where(keys <= early, math.log(len(_ODDS) / _FOR_THE_BETS), plan.log_alarms[0])
        self._bet(np.array([0]), everything, keys, missed, bounds, levels)
        if plan.new_label_bound:
            self._bet(np.array([1]), everything, keys, is_new, np.full(len(keys), plan.new_label_bound))
        if not plan.has_strata:
            return
        # Strata with about as many outcomes are read together, as the rows of one padded matrix.
        order = np.argsort(places, kind="stable")[(places < 0).sum() :]
        strata, firsts, counts = np.unique(places[order], return_index=True, return_counts=True)
        sizes = np.frexp(counts)[1]
        for size in np.unique(sizes):
            steps = np.arange(counts[alike := sizes == size].max())
            rows = np.where(
                steps < counts[alike, None], order.take(firsts[alike, None] + steps, mode="clip"), -1
            )
            self._bet(strata[alike] + 2, rows, keys, missed, bounds)

    def read_spot_checks(self, keys: Array, is_wrong: Bools) -> None:
        """Under plain coverage, accepted answers may miss more often than alpha, so they are then ignored."""
        if self._plan.reads_spot_checks and len(keys):
            bounds = np.full(len(keys), self._plan.bounds[0])
            self._bet(np.array([1]), np.arange(len(keys))[None], keys, is_wrong, bounds)

    def _bet(
        self,
        which: Array,
        rows: Array,
        keys: Array,
        missed: Bools,
        bounds: Floats,
        levels: Floats | None = None,
    ) -> None:
        """Moves the tests `which` on. `rows`, (tests, steps), picks their outcomes, padded with -1."""
        tests, is_real, steps = self._tests[which], rows >= 0, np.arange(rows.shape[1])
        is_miss = missed[rows] & is_real
        before = np.empty(rows.shape, _PLACE)
        before["key"], before["outcomes"] = keys[rows], tests["outcomes"][:, None] + steps
        before["misses"] = tests["misses"][:, None] + is_miss.cumsum(axis=1) - is_miss

        # From here on, arrays are (tests, odds, steps).
        gains = is_miss[:, None] * np.log(_ODDS) - np.log1p((bounds[rows] * is_real)[:, None] * (_ODDS - 1))
        total = gains.cumsum(axis=2)
        earlier = np.concatenate([np.zeros_like(total[..., :1]), total[..., :-1]], axis=2)
        # Stakes sum to 1 and shrink only like 1/(t log² t), so a late change is still found quickly.
        t = before["outcomes"] + 2.0
        log_stakes = np.where(
            is_real, np.log(math.log(2) * np.log1p(1 / t) / (np.log(t) * np.log1p(t))), -np.inf
        )
        # wealth[t] = (wealth[t − 1] + stake[t]) · gain[t], unrolled.
        entries = np.concatenate([tests["log_wealth"][..., None], log_stakes[:, None] - earlier], axis=2)
        log_wealth = total + np.logaddexp.accumulate(entries, axis=2)[..., 1:]
        level = self._plan.log_alarms[which, None] if levels is None else levels[rows]
        evidence = np.where(is_real, log_wealth.max(axis=1) / level, 0).clip(0, 1)

        # A change most likely began where the sum of the gains was last at its lowest. A request's outcomes
        # share one time, so only its first can be named: a later one would bring the earlier ones along.
        may_begin = is_real & (np.diff(before["key"], prepend=-1) != 0)
        lows = np.concatenate(
            [-tests["rise"][..., None], np.where(may_begin[:, None], earlier, np.inf)], axis=2
        )
        starts = np.concatenate(
            [tests["start"][..., None], before[:, None].repeat(len(_ODDS), axis=1)], axis=2
        )
        for test in np.flatnonzero((evidence.max(axis=1) == 1) & (tests["evidence"] < 1)):
            step = evidence[test].argmax()
            odds = log_wealth[test, :, step].argmax()
            tests["began"][test] = starts[test, odds, _last_lowest(lows[test, odds, : step + 2])]
            key, outcomes, misses = before[test, step].item()
            tests["tipped"][test] = key, outcomes + 1, misses + is_miss[test, step]
        tests["start"] = np.take_along_axis(starts, _last_lowest(lows)[..., None], axis=2)[..., 0]
        tests["rise"] = np.maximum(total[..., -1] - lows.min(axis=2), 0)
        tests["log_wealth"] = log_wealth[..., -1]
        tests["evidence"] = np.maximum(tests["evidence"], evidence.max(axis=1))
        tests["outcomes"] += is_real.sum(axis=1)
        tests["misses"] += is_miss.sum(axis=1)
        self._tests[which] = tests


def _last_lowest(values: Floats) -> Array:
    return np.asarray(values.shape[-1] - 1 - values[..., ::-1].argmin(axis=-1))
