"""The alarm's false-alarm rate and its power, by simulation. `pytest -s` prints the rates."""

import math

import numpy as np
import pytest

from app.conformal.drift import DriftTest, miss_bounds
from app.conformal.thresholds import Cutoff

RUNS = 1000


def calibrated(n, rng):
    """The true miss rate of a calibration on uniform scores at α = 0.1, and the bound that the test gets."""
    k = math.ceil((n + 1) * 9 / 10)
    return 1 - np.sort(rng.random(n))[k - 1], miss_bounds([Cutoff(n, k)])


def after(missed, bounds):
    test = DriftTest()
    test.read(missed, bounds)
    return test


@pytest.mark.parametrize("n", [50, 5000])
@pytest.mark.slow
def test_at_most_one_exchangeable_run_in_a_hundred_ever_alarms(n):
    rng, alarms = np.random.default_rng(n), 0
    for _ in range(RUNS):
        rate, bounds = calibrated(n, rng)
        alarms += after(rng.random(5000) < rate, bounds).alarm_after is not None
    print(f"n = {n}: {alarms} false alarms in {RUNS} runs of 5,000 outcomes")
    assert alarms <= RUNS / 100


def test_the_bet_keeps_its_budget_when_misses_are_as_likely_as_the_bound_allows():
    rng = np.random.default_rng(0)
    alarms = sum(bool(after(rng.random(500) < 0.1, np.array([0.1])).alarm_after) for _ in range(3 * RUNS))
    print(f"at the bound: {alarms} false alarms in {3 * RUNS} runs")
    assert alarms <= 0.008 * 3 * RUNS


def test_a_fall_to_three_quarters_after_a_long_quiet_run_is_noticed_within_500_outcomes():
    rng, delays = np.random.default_rng(1), []
    for _ in range(300):
        rate, bounds = calibrated(5000, rng)
        test = after(rng.random(10_500) < np.repeat([rate, 0.25], [10_000, 500]), bounds)
        delays.append((test.alarm_after or math.inf) - 10_000)
    noticed = np.mean([0 < delay <= 500 for delay in delays])
    print(f"noticed in {noticed:.1%} of 300 runs; median delay {np.median(delays)}")
    assert noticed >= 0.9


@pytest.mark.parametrize("later_rate", [0.14, 0.5])
@pytest.mark.parametrize("pieces", [2, 37, 1500])
def test_reading_in_pieces_equals_reading_at_once(later_rate, pieces):
    rng = np.random.default_rng(2)
    missed, bounds = rng.random(900) < np.repeat([0.1, later_rate], [600, 300]), rng.uniform(0.1, 0.12, 900)
    whole, test = after(missed, bounds), DriftTest()
    for part in np.array_split(np.arange(900), pieces):
        test.read(missed[part], bounds[part])
    assert (whole.alarm_after is not None) == (later_rate == 0.5)
    assert (test.outcomes, test.alarm_after) == (900, whole.alarm_after)
    assert test.evidence == pytest.approx(whole.evidence)


def test_an_alarm_never_clears():
    test = after(np.arange(5000) < 50, np.array([0.1]))
    test.read(np.zeros(5000, bool), np.array([0.1]))
    assert (test.alarm_after < 50, test.evidence, test.outcomes) == (True, 1, 10_000)
