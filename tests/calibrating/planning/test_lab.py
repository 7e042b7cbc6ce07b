"""The lab's figures, against exact fractions."""

from fractions import Fraction
from math import comb

import pytest

from tests.support.replies import problem

PATH = "/v1/lab/errors"


@pytest.fixture
def api(in_process):
    return in_process().api


@pytest.mark.parametrize(("n", "expected", "none"), [(10, 1, 0.3487), (30, 3, 0.0424)])
def test_the_two_walk_throughs(api, n, expected, none):
    found = api.get(PATH, p=0.1, n=n)
    assert (found["expected_errors"], round(found["probability_of_no_error"], 4)) == (expected, none)


@pytest.mark.parametrize("p", ["0", "1e-320", "1e-12", "0.1", "0.5", "0.999", "1"])
@pytest.mark.parametrize("n", [1, 30])
def test_the_distribution_is_binomial(api, p, n):
    found, chance = api.get(PATH, p=p, n=n), Fraction(p)
    exact = [float(comb(n, k) * chance**k * (1 - chance) ** (n - k)) for k in range(n + 1)]
    answer = [found["expected_errors"], found["probability_of_no_error"], *found["distribution"]]
    assert answer == pytest.approx([float(n * chance), exact[0], *exact], rel=1e-9, abs=1e-300)


@pytest.mark.parametrize("p", [0, 1e-9, 0.5, 1])
def test_the_most_trials_still_sum_to_one(api, p):
    distribution = api.get(PATH, p=p, n=10_000)["distribution"]
    assert (len(distribution), sum(distribution)) == (10_001, pytest.approx(1))


@pytest.mark.parametrize(
    ("field", "values"), [("p", ["-0.1", "1.1", "nan", "inf", "10%", ""]), ("n", ["0", "10001", "2.5", ""])]
)
def test_a_bad_or_missing_value_is_named(api, field, values):
    others = {"n": 10} if field == "p" else {"p": 0.1}
    for query in (others, *(others | {field: value} for value in values)):
        problem(api.client.get(PATH, params=query), 422, loc=[field])
