"""The threshold that an upload gets, and what is promised about it."""

import random

import pytest

from tests.support.data import PETS, classification, nine_pets, nine_residuals, regression, with_column
from tests.support.replies import ok, problem


def warnings(calibration):
    return {warning["code"]: warning["message"] for warning in calibration["warnings"]}


def test_a_calibration_states_its_threshold_and_how_it_was_found(api):
    body = nine_pets(description="first try")
    response = api.try_calibrate(body)
    calibration = ok(response, 201)
    expected = {
        "task": "classification",
        "model_version": body["model_version"],
        "description": "first try",
        "created_by": "admin",
        "score": {"name": "lac", "version": 1},
        "alpha": 0.2,
        "classes": PETS,
        "n": 9,
        "k": 8,
        "threshold": 0.5,
        "tie_rule": "inclusive",
        "tied_at_threshold": 1,
        "tie_tolerance": 0,
        "warnings": [],
    }
    assert {field: calibration[field] for field in expected} == expected
    assert calibration["id"].startswith("cal_")
    assert response.headers["location"].endswith(f"/v1/calibrations/{calibration['id']}")
    assert api.get(response.headers["location"]) == calibration


def test_the_guarantee_claims_marginal_coverage_and_no_more(api):
    guarantee = api.calibrate(nine_pets())["guarantee"]
    assert "exchangeab" in guarantee.pop("statement")
    assert guarantee == {
        "target": "outcome",
        "conditional_on": None,
        "confidence": None,
        "coverage_at_least": 0.8,
        "coverage_at_most": None,
        "realised_coverage_90": pytest.approx([0.571, 0.959], abs=1e-3),
        "min_n": 4,
    }


@pytest.mark.parametrize(("alpha", "k"), [(0.25, 8), (0.7, 3), (0.3, 7), (0.1, 9), (0.999999, 1)])
@pytest.mark.one_database
def test_the_threshold_is_the_kth_smallest_score_with_k_exact(api, alpha, k):
    body = nine_residuals(alpha=alpha)
    random.Random(0).shuffle(body["examples"])
    calibration = api.calibrate(body)
    assert (calibration["task"], calibration["k"], calibration["threshold"]) == ("regression", k, k)
    assert "too_few_examples" not in warnings(calibration)


@pytest.mark.parametrize(("alpha", "needed"), [(0.05, 19), (0.0999, 10), (1e-9, 999_999_999)])
def test_too_few_examples_give_an_infinite_threshold_and_say_how_many_are_needed(api, alpha, needed):
    calibration = api.calibrate(nine_residuals(alpha=alpha))
    assert (calibration["k"], calibration["threshold"]) == (10, "Infinity")
    assert str(needed) in warnings(calibration)["too_few_examples"].replace(",", "")
    assert calibration["guarantee"]["min_n"] == needed
    assert calibration["guarantee"]["realised_coverage_90"] == [1, 1]
    assert api.get(f"/v1/calibrations/{calibration['id']}") == calibration


@pytest.mark.parametrize("alpha", [0, 1, 90, -0.1, True, None, "0.1", [0.1]])
@pytest.mark.one_database
def test_alpha_must_be_a_number_strictly_between_0_and_1(api, alpha):
    problem(api.try_calibrate(nine_residuals(alpha=alpha)), 422, mentions=["alpha"], loc=["alpha"])


@pytest.mark.one_database
def test_no_examples_is_an_error(api):
    problem(api.try_calibrate(nine_residuals(examples=[])), 422, mentions=["example"])


@pytest.mark.one_database
def test_an_unknown_score_is_refused_with_the_known_ones(api):
    problem(api.try_calibrate(nine_pets(score="lca")), 422, mentions=["lca", "lac", "absolute_residual"])


@pytest.mark.one_database
def test_a_score_that_overflows_is_refused(api):
    body = regression([{"prediction": 0, "label": 1}, {"prediction": 1e308, "label": -1e308}])
    problem(api.try_calibrate(body), 422, mentions=["overflow"], loc=["examples", 1])


def test_equal_outputs_under_different_ids_are_ties_with_a_warning(api):
    body = classification([{"probabilities": [0.3, 0.7, 0], "label": "cat"}] * 9)
    calibration = api.calibrate(with_column(body, "id", "abcdefghi"))
    assert (calibration["tied_at_threshold"], calibration["tie_tolerance"]) == (9, 2e-7)
    assert "ties_at_threshold" in warnings(calibration)


def test_tied_residuals_of_whole_numbers_get_no_tolerance(api):
    calibration = api.calibrate(regression([{"prediction": 0, "label": 1}] * 9))
    assert (calibration["tied_at_threshold"], calibration["tie_tolerance"]) == (9, 0)
    assert "ties_at_threshold" in warnings(calibration)


def test_a_rare_class_that_is_always_missed_is_named_with_the_remedy(api):
    stays = [{"probabilities": i / 4000, "label": "stays"} for i in range(950)]
    churns = [{"probabilities": 0.3 + i / 4000, "label": "churns"} for i in range(50)]
    calibration = api.calibrate(classification(stays + churns, ["stays", "churns"], alpha=0.1))
    message = warnings(calibration)["undercovered"]
    assert "churns" in message
    assert "condition_on" in message
    assert "stays" not in message


def test_a_group_that_is_mostly_missed_is_named(api):
    calm = [{"prediction": 0, "label": i, "group": "calm"} for i in range(900)]
    rush = [{"prediction": 0, "label": 1000 + i, "group": "rush"} for i in range(100)]
    message = warnings(api.calibrate(regression(calm + rush, alpha=0.1)))["undercovered"]
    assert "rush" in message
    assert "calm" not in message


def test_groups_that_differ_only_by_chance_bring_no_warning(api):
    rng = random.Random(1)
    examples = [{"prediction": 0, "label": rng.random(), "group": f"g{i % 40}"} for i in range(2000)]
    assert api.calibrate(regression(examples, alpha=0.1))["warnings"] == []


@pytest.mark.parametrize(
    ("example", "prediction", "tie"), [((1.0, 1.5), 0.8, 0.3), ((0, 0.7), 1.0, 0.3), ((0, 8), 8.1, 0.1)]
)
def test_a_decimal_tie_is_inside_even_where_the_subtraction_is_exact(api, example, prediction, tie):
    examples = [{"prediction": example[0], "label": example[1]}] * 9
    without_tolerance = {"name": "absolute_residual", "version": 1}
    interval = api.deploy(regression(examples, score=without_tolerance)).one(prediction)["interval"]
    assert tie - 1e-13 < interval["lower"] <= tie
