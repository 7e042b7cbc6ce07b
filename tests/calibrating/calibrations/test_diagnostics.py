"""What a threshold does on its own examples, against counts made by hand."""

import pytest
from scipy.stats import binomtest

from tests.support.data import classification, nine_pets, nine_residuals, with_column
from tests.support.replies import problem

pytestmark = pytest.mark.one_database


def shares(slices):
    return {s["name"]: (s["count"], s["coverage"] and s["coverage"]["estimate"]) for s in slices}


def test_sets_are_broken_down_by_class_group_and_size(api):
    # Examples 1 to 8 get their own label alone; the ninth, a cat, gets nothing.
    diagnostics = api.calibrate(with_column(nine_pets(), "group", "aaaaaabbb"))["diagnostics"]
    assert (diagnostics["mean_size"], diagnostics["empty_rate"]) == (8 / 9, 1 / 9)
    assert shares(diagnostics["by_class"]) == {"cat": (5, 0.8), "dog": (4, 1), "fox": (0, None)}
    assert shares(diagnostics["by_group"]) == {"a": (6, 1), "b": (3, 2 / 3)}
    assert shares(diagnostics["by_size"]) == {0: (1, 0), 1: (8, 1)}
    lower, upper = binomtest(8, 9).proportion_ci()
    assert diagnostics["coverage"] == pytest.approx({"estimate": 8 / 9, "lower": lower, "upper": upper})


@pytest.mark.parametrize(("alpha", "width", "covered"), [(0.3, 14, 7 / 9), (0.05, "Infinity", 1)])
def test_intervals_are_described_by_their_width(api, alpha, width, covered):
    diagnostics = api.calibrate(nine_residuals(alpha=alpha))["diagnostics"]
    assert (diagnostics["mean_width"], diagnostics["empty_rate"]) == (width, 0)
    assert diagnostics["coverage"]["estimate"] == covered
    assert diagnostics["by_class"] == diagnostics["by_group"] == []


def test_a_coverage_sent_as_alpha_is_pointed_out(api):
    warnings = {w["code"]: w["message"] for w in api.calibrate(nine_pets(alpha=0.9))["warnings"]}
    assert "send 0.1" in warnings["large_alpha"]


def test_indicators_are_not_taken_for_a_list_of_classes(api):
    body = classification(
        [{"probabilities": [0.9, 0.1, 0.8], "label": [1, 0, 1]}], [0, 1, 2], score="multilabel"
    )
    problem(api.try_calibrate(body), 422, mentions=["0 or 1"], loc=["examples", 0, "label"])
