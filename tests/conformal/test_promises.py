"""Each score keeps the promise of each rule that it may be used with.

A sample is simulated, and each unit in turn plays the new one. Under exchangeability every turn is equally
likely, so the mean over the turns is the coverage itself, given the sample. No allowance for noise is needed,
and a threshold one place too low cannot hide.
"""

from fractions import Fraction

import numpy as np
import pytest
from scipy.stats import binom

from app.conformal.procedures.rule import Rule
from tests.conformal.methods import calibrate, named, simulate
from tests.support.methods import SCORES, allowed_rules

ALPHA, UNITS = 0.3, 20


class OneTooSmall(Rule):
    def rank(self, n):
        return max(super().rank(n) - 1, 1)


def promised(n, confidence):
    """k, from its definition."""
    usual = -(-(n + 1) * 7 // 10)
    return next(k for k in range(usual, n + 2) if binom.cdf(k - 1, n, 1 - ALPHA) >= confidence)


def surplus(name, options, tied, rule=Rule, alpha=ALPHA):
    """For each stratum, how many more units were covered than promised."""
    score, size = named(name), 2 if "per_unit" in options else 1
    data = simulate(name, np.random.default_rng(SCORES.index(name)), UNITS * size, tied, size)
    units, covered = np.arange(len(data)) // size, np.empty(len(data))
    judged = data.draw("sampled") | (options.get("per_unit") == "max")
    for unit in range(UNITS):
        method = calibrate(score, data[np.flatnonzero(units != unit)], alpha, rule, **options)
        in_batch = method.answer(data).regions
        for row in np.flatnonzero(judged & (units == unit)):
            alone = method.answer(data[row : row + 1]).regions
            assert (alone[0] == in_batch[row]).all(), options
            (covered[row],) = score.covered(alone, data.labels[row : row + 1])
    covered = covered[judged].reshape(UNITS, -1).min(axis=1)
    if "weighted" in options:
        # Under the shift, a row is the new one with a chance in proportion to its weight.
        return np.array([UNITS * (np.average(covered, weights=data.weights) - (1 - ALPHA))])
    keys = {"group": np.array(data.groups), "class": data.labels, None: np.zeros(len(data))}
    strata = keys[options.get("condition_on")][data.draw("sampled")]
    parts = [covered[strata == stratum] for stratum in np.unique(strata)]
    if name == "multilabel":
        return np.array([part.sum() - (1 - ALPHA) * len(part) + 1e-9 for part in parts])
    return np.array([part.sum() - promised(len(part) - 1, options.get("confidence", 0)) for part in parts])


@pytest.mark.parametrize("tied", [False, True], ids=["continuous", "tied"])
@pytest.mark.parametrize("name", SCORES)
@pytest.mark.slow
def test_the_promise_is_kept_and_would_not_be_with_k_one_too_small(name, tied):
    for options in allowed_rules(name):
        found = surplus(name, options, tied)
        assert found.min() >= 0, options
        has_k = name != "multilabel" and "weighted" not in options
        if has_k and ("tie_rule" in options or not (tied or name == "top_k")):
            assert found.max() == 0, options
            if len(options) <= 1:
                assert surplus(name, options, tied, OneTooSmall).min() == -1, options


@pytest.mark.parametrize(("name", "options"), [("multilabel", {}), ("lac", {"weighted": True})])
def test_a_rule_without_k_would_fail_if_it_allowed_one_more_miss(name, options):
    looser = Fraction(str(ALPHA)) + Fraction(1, UNITS)
    assert surplus(name, options, False, alpha=looser).min() < 0
