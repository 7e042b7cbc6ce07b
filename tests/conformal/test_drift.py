"""The alarms' false-alarm rate and their power, by simulation. `pytest -s` prints the rates."""

import math

import numpy as np
import pytest

from app.conformal.drift import DriftTests, Plan
from app.conformal.thresholds import Cutoff

RUNS = 1000


def calibrated(rng, *sizes, new_labels=None):
    """The true miss rates of strata that are calibrated on uniform scores at α = 0.1, and their plan."""
    cutoffs = [Cutoff(n, math.ceil((n + 1) * 9 / 10), 1.0) for n in sizes]
    rates = np.array([1 - np.sort(rng.random(cutoff.n))[cutoff.k - 1] for cutoff in cutoffs])
    return rates, Plan.of(cutoffs, len(sizes) > 1, new_labels)


def at_bounds(*bounds):
    plan = Plan.of([Cutoff(99, 90, 1.0)] * len(bounds), len(bounds) > 1)
    plan.bounds[:-1] = bounds
    return plan


def after(plan, missed, places=None, is_new=None, pieces=1, early=-1):
    tests = DriftTests(plan)
    places = np.zeros(len(missed), int) if places is None else places
    is_new = np.zeros(len(missed), bool) if is_new is None else is_new
    for keys in np.array_split(np.arange(len(missed)), pieces):
        tests = DriftTests(plan, tests.saved())
        tests.read(keys, places[keys], missed[keys], is_new[keys], early)
    return tests


@pytest.mark.parametrize(
    "sizes", [[50], [5000], [30, 200, 5000], [40] * 50], ids=lambda sizes: str(sizes[:3])
)
@pytest.mark.slow
def test_at_most_one_exchangeable_run_in_a_hundred_ever_alarms(sizes):
    rng, alarms = np.random.default_rng(sizes), 0
    for _ in range(RUNS):
        rates, plan = calibrated(rng, *sizes)
        places = rng.choice(len(sizes), 5000, p=np.array(sizes) / sum(sizes))
        alarms += bool(after(plan, rng.random(5000) < rates[places], places).firings())
    print(f"{len(sizes)} strata, n = {sum(sizes)}: {alarms} false alarms in {RUNS} runs of 5,000 outcomes")
    assert alarms <= RUNS / 100


@pytest.mark.parametrize("strata", [1, 2, 20])
@pytest.mark.slow
def test_the_bets_keep_their_budget_when_misses_are_as_likely_as_the_bounds_allow(strata):
    rng, plan = np.random.default_rng(0), at_bounds(*[0.1] * strata)
    runs = (after(plan, rng.random(1000) < 0.1, rng.integers(strata, size=1000)) for _ in range(3 * RUNS))
    alarms = sum(bool(run.firings()) for run in runs)
    print(f"{strata} strata at their bounds: {alarms} false alarms in {3 * RUNS} runs")
    assert alarms <= 0.008 * 3 * RUNS


def test_a_fall_to_three_quarters_after_a_long_quiet_run_is_noticed_and_dated():
    rng, delays, errors = np.random.default_rng(1), [], []
    for _ in range(300):
        (rate,), plan = calibrated(rng, 5000)
        for firing in after(plan, rng.random(10_500) < np.repeat([rate, 0.25], [10_000, 500])).firings():
            delays.append(firing.after_outcomes - 10_000)
            errors.append(abs(firing.began_key - 10_000))
    noticed = sum(delay > 0 for delay in delays) / 300
    print(
        f"noticed in {noticed:.1%} of 300 runs; median delay {np.median(delays)}, error {np.median(errors)}"
    )
    assert (noticed >= 0.9, np.median(errors) < 25) == (True, True)


def test_a_rare_stratum_that_fails_is_named_although_all_together_look_sound():
    rng = np.random.default_rng(3)
    rates, plan = calibrated(rng, *[550] * 9, 80)
    places = rng.choice(10, 2000, p=[0.984 / 9] * 9 + [0.016])
    (firing,) = after(plan, rng.random(2000) < np.append(rates[:9], 0.94)[places], places).firings()
    assert (firing.place, firing.after_outcomes < 20) == (9, True)


def test_new_labels_that_belong_to_no_stratum_fire_only_if_they_are_many():
    _, plan = calibrated(rng := np.random.default_rng(4), 500, 500, new_labels=0)
    for share, fired in ((0.001, []), (0.05, [None])):
        is_new = rng.random(5000) < share
        assert [f.place for f in after(plan, is_new, np.where(is_new, -1, 0), is_new).firings()] == fired


@pytest.mark.parametrize("later_rate", [0.12, 0.6])
@pytest.mark.parametrize("pieces", [2, 37, 1000])
def test_reading_in_pieces_equals_reading_at_once(later_rate, pieces):
    rng, plan = np.random.default_rng(2), at_bounds(0.1, 0.11, 0.12)
    missed = rng.random(900) < np.repeat([0.1, later_rate], [600, 300])
    places = rng.choice([0, 1, 2, -1], 900, p=[0.6, 0.25, 0.1, 0.05])
    whole, tests = after(plan, missed, places), after(plan, missed, places, pieces=pieces)
    assert (len(whole.firings()) >= 3) == (later_rate == 0.6)
    assert (tests.outcomes, tests.firings()) == (900, whole.firings())
    assert tests.evidence == pytest.approx(whole.evidence)


def test_a_stratum_is_tested_as_it_would_be_alone():
    rng, plan, alone = np.random.default_rng(5), at_bounds(*[0.1] * 40), at_bounds(0.1)
    alone.budgets[0] = plan.budgets[-1]
    missed, places = rng.random(3000) < 0.4, rng.zipf(1.3, 3000) % 40
    found = {
        firing.place: firing[4:]
        for firing in after(plan, missed, places).firings()
        if firing.place is not None
    }
    expected = {place: f[4:] for place in range(40) for f in after(alone, missed[places == place]).firings()}
    assert (found, 5 < len(found) < 40) == (expected, True)


def test_early_outcomes_fire_where_a_calibration_without_strata_would():
    missed, stratified = np.arange(3000) % 6 == 0, at_bounds(0.1, 0.1)
    (plain,) = after(at_bounds(0.1), missed).firings()
    assert after(stratified, missed, early=3000).firings()[0] == plain
    assert after(stratified, missed).firings()[0].after_outcomes > plain.after_outcomes


def test_a_test_that_has_fired_stays_so():
    tests = after(at_bounds(0.1), np.arange(10_000) < 50, pieces=2)
    assert (tests.firings()[0].after_outcomes < 50, tests.evidence, tests.outcomes) == (True, 1, 10_000)


def test_a_change_is_not_dated_into_a_healthy_request_whose_last_outcomes_missed():
    missed = np.concatenate([np.arange(500) % 20 == 0, np.ones(100, bool)])
    missed[498:500] = True
    tests = DriftTests(at_bounds(0.1))
    tests.read(np.repeat([1, 2], [500, 100]), np.zeros(600, int), missed, np.zeros(600, bool))
    (firing,) = tests.firings()
    assert (firing.began_key, firing.outcomes) == (2, firing.after_outcomes - 500)
