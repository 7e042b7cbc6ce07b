"""The bound on accepted errors: its ranks, its exact limits, and its promise in simulation."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.stats import binom

from app.conformal import acceptance, drift

CONFIDENCE = Fraction(9, 10)
# Doubts are uniform on [0, 1]. Each entry gives the chance of an error at a doubt.
ERRORS = {
    "rising": lambda doubt: 0.3 * doubt,
    "just too high everywhere": lambda doubt: np.full(len(doubt), 0.1001),
    "confidently wrong": lambda doubt: np.where(doubt < 0.1, 0.4, np.where(doubt < 0.7, 0.01, 0.5)),
    "waves": lambda doubt: 0.11 + 0.1 * np.sin(25 * doubt),
}


def points_of(doubts, is_error, confidence=CONFIDENCE):
    return acceptance.trade_off(doubts, is_error, lambda d: np.full(len(d), 2e-7), confidence)


def test_the_ranks_depend_on_the_number_of_examples_alone():
    assert acceptance.ranks(200) == list(range(8, 201, 8))
    assert acceptance.ranks(3) == [1, 2, 3]
    assert acceptance.ranks(1000)[:5] == [20, 25, 32, 40, 80]


def test_each_bound_is_the_error_rate_at_which_so_few_errors_become_unlikely():
    rng = np.random.default_rng(0)
    doubts = rng.random(1000)
    points = points_of(doubts, rng.random(1000) < 0.3 * doubts)
    assert [point.count for point in points] == acceptance.ranks(1000)
    chances = [binom.cdf(point.errors, point.count, float(point.error_at_most)) for point in points]
    assert chances == pytest.approx([0.1 / 28] * 28, rel=1e-8)
    assert max(chances) <= 0.1 / 28


@pytest.mark.parametrize("alpha", ["0.001", "0.02", "0.3"])
def test_min_n_faultless_examples_are_just_enough(alpha):
    needed = acceptance.min_n(Fraction(alpha), CONFIDENCE)
    fewer, enough = (points_of(np.arange(n) / n, np.zeros(n, bool))[-1] for n in (needed - 1, needed))
    assert enough.error_at_most <= Fraction(alpha) < fewer.error_at_most


@pytest.mark.parametrize("levels", [1000, 20], ids=["spread", "tied"])
@pytest.mark.parametrize("kind", ERRORS)
def test_the_promise_is_broken_no_more_often_than_its_confidence_allows(kind, levels):
    rng, grid = np.random.default_rng(1), (np.arange(levels) + 0.5) / levels
    chances, broken, accepted = ERRORS[kind](grid), 0, 0
    for _ in range(200):
        drawn = rng.integers(levels, size=2000)
        points = points_of(grid[drawn], rng.random(2000) < chances[drawn])
        # All bounds must hold at once, since an owner may choose alpha after reading them.
        broken += any(chances[grid < point.threshold].mean() > point.error_at_most for point in points)
        accepted += any(point.error_at_most <= Fraction(1, 10) for point in points)
    assert broken <= 200 * (1 - CONFIDENCE)
    assert accepted > 150 or kind in ("just too high everywhere", "waves")


def test_outcomes_and_spot_checks_at_the_promised_error_share_one_percent_of_false_alarms():
    rng, keys, alarms = np.random.default_rng(2), np.arange(1, 2001), 0
    for _ in range(300):
        tests = drift.DriftTests(drift.Plan.against(0.05, 0.05))
        tests.read(keys, np.zeros(2000, int), rng.random(2000) < 0.05, np.zeros(2000, bool))
        tests.read_spot_checks(keys, rng.random(2000) < 0.05)
        alarms += bool(tests.firings())
    assert alarms <= 3
