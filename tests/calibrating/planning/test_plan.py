"""The planner, against known values and a plain search."""

import numpy as np
import pytest
from scipy.stats import beta

from tests.support.replies import problem


@pytest.fixture
def api(in_process):
    return in_process().api


@pytest.mark.parametrize(("tolerance", "n"), [(0.05, 90), (0.01, 2429)])
def test_known_sample_sizes(api, tolerance, n):
    assert api.get("/v1/plan", alpha=0.1, confidence=0.9, tolerance=tolerance)["n"] == n


@pytest.mark.parametrize("percent", [1, 5, 13, 50, 90])
def test_n_is_the_first_that_suffices(api, percent):
    n = np.arange(-(-100 // percent) - 1, 20_000)
    k, target = -(-(n + 1) * (100 - percent) // 100), 1 - percent / 100
    for tolerance, confidence in [(0.2, 0.5), (0.03, 0.8), (0.01, 0.95)]:
        low, high = beta.cdf([[target - tolerance], [target + tolerance]], k, n + 1 - k)
        plan = api.get("/v1/plan", alpha=percent / 100, tolerance=tolerance, confidence=confidence)
        assert plan["n"] == n[high - low >= confidence][0]


def test_what_n_examples_give(api):
    plan = api.get("/v1/plan", alpha=0.1, n=100)
    assert (plan["k"], plan["min_n"], plan["expected_coverage"]) == (91, 9, 91 / 101)
    assert plan["realised_coverage_90"] == pytest.approx(beta.ppf([0.05, 0.95], 91, 10))
    assert api.get("/v1/plan", alpha="1e-12", n=10**9)["min_n"] == 10**12 - 1
    assert api.get("/v1/plan", alpha="1e-12", n=10**9, confidence="0." + "9" * 12)["k"] == 10**9 + 1


@pytest.mark.parametrize(
    "query",
    [
        "alpha=0.1",
        "alpha=nan&n=5",
        "alpha=0.1&n=0",
        "alpha=0.1&tolerance=0.1",
        "alpha=0.1&n=5&tolerance=0.1&confidence=0.9",
        "alpha=0.1&tolerance=1e-30&confidence=0.9",
        "alpha=1e-12&tolerance=0.1&confidence=0.9",
    ],
)
def test_a_question_without_an_answer_is_refused(api, query):
    problem(api.client.get(f"/v1/plan?{query}"), 422)
