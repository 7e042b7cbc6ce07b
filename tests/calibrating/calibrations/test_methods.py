"""Scores and rules on cases small enough to work out by hand."""

from fractions import Fraction

import numpy as np
import pytest

from tests.support.data import (
    classification,
    nine_pets,
    nine_residuals,
    regression,
    simulated,
    with_column,
    with_example,
)
from tests.support.methods import CLASS_SCORES, RULES, is_allowed, rows
from tests.support.replies import ok, problem


def examples_of(api, calibration):
    return api.all(f"/v1/calibrations/{calibration['id']}/examples")


@pytest.mark.parametrize(
    ("score", "expected"),
    [
        ({"name": "aps", "own_mass": "none"}, [0, 0.75, 0.5, 0.75]),
        ({"name": "aps", "own_mass": "full"}, [0.5, 0.875, 0.75, 0.875]),
        ({"name": "raps", "own_mass": "none", "penalty": 0.25, "free_ranks": 1}, [0, 1.25, 0.75, 1.25]),
        ({"name": "saps", "own_mass": "full", "rank_weight": 0.25}, [0.5, 1, 0.75, 1]),
        ("top_k", [1, 3, 2, 3]),
        ("margin", [-0.25, 0.375, 0.25, 0.375]),
    ],
)
def test_class_scores(api, score, expected):
    examples = [{"probabilities": [0.5, 0.125, 0.25, 0.125], "label": label} for label in range(4)]
    calibration = api.calibrate(classification(examples, range(4), score=score))
    assert [example["score"] for example in examples_of(api, calibration)] == expected


def test_cqr_can_shrink_an_interval_to_nothing(api):
    predictor = api.deploy(regression([{"lower": 0, "upper": 10, "label": 5}] * 9, score="cqr"))
    wide, narrow = predictor.predict({"lower": 0, "upper": 20}, {"lower": 0, "upper": 4})
    assert predictor.calibration["threshold"] == -5
    assert wide["interval"] == {"lower": 5, "upper": 15}
    assert (narrow["interval"], narrow["width"], narrow["condition"]) == (None, 0, "empty")


@pytest.mark.parametrize(
    ("score", "lower", "upper"), [("upper_bound", "-Infinity", 107), ("lower_bound", 94, "Infinity")]
)
def test_a_one_sided_interval_is_not_oversized(api, score, lower, upper):
    found = api.deploy(nine_residuals(score=score)).one(100)
    assert (found["interval"], found["condition"]) == ({"lower": lower, "upper": upper}, "ok")


@pytest.mark.parametrize("scale", [0, -1])
@pytest.mark.one_database
def test_a_scale_must_be_positive(api, scale):
    body = with_column(nine_residuals(score="normalized_residual"), "scale", [1] * 9)
    problem(api.try_calibrate(with_example(body, 3, scale=scale)), 422, loc=["examples", 3, "scale"])
    problem(api.deploy(body).try_predict({"prediction": 1, "scale": scale}), 422, loc=["items", 0, "scale"])


def test_a_new_group_gets_everything_and_a_missing_one_is_refused(api):
    predictor = api.deploy(with_column(nine_residuals(condition_on="group"), "group", "a" * 9))
    known, new = predictor.predict(*({"prediction": 10, "group": group} for group in "ab"))
    assert known["interval"] == {"lower": 2, "upper": 18}
    assert (new["interval"], new["condition"]) == ({"lower": "-Infinity", "upper": "Infinity"}, "oversized")
    problem(predictor.try_predict(10), 422, loc=["items", 0, "group"])


def test_an_uncalibrated_class_alone_is_never_accepted(api):
    predictor = api.deploy(nine_pets(condition_on="class"))
    strata = [(s["name"], s["n"], s["threshold"]) for s in predictor.calibration["strata"]]
    assert strata == [("cat", 5, 0.5625), ("dog", 4, 0.5), ("fox", 0, "Infinity")]
    found = predictor.one([0.4, 0.4, 0.2])
    assert found["set"] == found["uncalibrated"] == ["fox"]
    assert (found["condition"], found["action"]) == ("empty", "abstain")


@pytest.mark.parametrize(("n", "k", "threshold"), [(100, 96, 96), (29, 29, 29), (28, 29, "Infinity")])
def test_confidence_raises_k(api, n, k, threshold):
    examples = [{"prediction": 0, "label": i + 1} for i in range(n)]
    found = api.calibrate(regression(examples, alpha=0.1, confidence=0.95))
    assert (found["k"], found["threshold"], found["guarantee"]["min_n"]) == (k, threshold, 29)


@pytest.mark.parametrize("weight", [1, 0.1, 1e-320, 1e307])
@pytest.mark.parametrize(("alpha", "usual"), [(0.2, 8), (0.7, 3)])
def test_equal_weights_give_the_usual_threshold(api, weight, alpha, usual):
    predictor = api.deploy(with_column(nine_residuals(weighted=True, alpha=alpha), "weight", [weight] * 9))
    equal, heavy = predictor.predict(*({"prediction": 0, "weight": w * weight} for w in (1, 3)))
    assert api.record(equal)["threshold"] == usual
    assert api.record(heavy)["threshold"] == {0.2: "Infinity", 0.7: 4}[alpha]


@pytest.mark.one_database
def test_a_weight_needs_weighted(api):
    problem(api.try_calibrate(with_column(nine_residuals(), "weight", [1] * 9)), 422, mentions=["weighted"])


def test_per_unit_counts_units(api):
    worst = api.calibrate(with_column(nine_residuals(per_unit="max", alpha=0.5), "unit", "aaabbbccc"))
    assert (worst["n"], worst["threshold"], worst["guarantee"]["target"]) == (3, 6, "unit")
    sampled = api.calibrate(with_column(nine_residuals(per_unit="sample", alpha=0.5), "unit", "aaabbbccc"))
    drawn = [example for example in examples_of(api, sampled) if example["draws"]["sampled"]]
    assert [example["unit"] for example in drawn] == list("abc")
    assert (sampled["n"], sampled["threshold"]) == (3, drawn[1]["score"])
    problem(api.try_calibrate(nine_residuals(per_unit="max")), 422, loc=["examples", 0, "unit"])


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("alpha", ["0.02", "0.1", "0.25", "0.9"])
def test_multilabel_against_its_definition(api, alpha, tied):
    body = simulated("multilabel", {"alpha": float(alpha)}, np.random.default_rng(0), 39, tied)
    scores = [[1 - e["probabilities"][label] for label in e["label"]] for e in body["examples"]]

    def risk(q):
        return (1 + sum(Fraction(sum(s > q for s in own), len(own) or 1) for own in scores)) / 40

    expected = min((q for own in scores for q in own if risk(q) <= Fraction(alpha)), default="Infinity")
    found = api.calibrate(body)
    assert (found["threshold"], found["k"], found["guarantee"]["target"]) == (expected, None, "labels")


@pytest.mark.parametrize("score", ["lac", "multilabel", "cqr"])
@pytest.mark.one_database
def test_a_combination_without_a_proof_is_refused_with_the_reason(api, score):
    for rule in RULES:
        if not is_allowed(score, rule):
            refusal = problem(api.try_calibrate(simulated(score, rule, np.random.default_rng(0), 4)), 422)
            assert any(why in refusal["detail"] for why in ("cannot be combined", "needs classes")), refusal
            assert any(option in refusal["detail"] for option in rule), refusal


def test_p_values(api):
    reply = ok(api.deploy(nine_pets()).try_predict([0.75, 0.25, 0], include=["p_values"]))
    assert reply["predictions"][0]["p_values"] == [0.7, 0.1, 0.1]
    for body, item in [
        (nine_residuals(), 1),
        (nine_pets(tie_rule="randomized"), [1, 0, 0]),
        (nine_pets(confidence=0.5), [1, 0, 0]),
    ]:
        problem(api.deploy(body).try_predict(item, include=["p_values"]), 422, mentions=["plain rule"])


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("score", CLASS_SCORES)
def test_a_class_is_in_the_set_exactly_when_its_p_value_is_above_alpha(api, score, tied):
    rng = np.random.default_rng(0)
    predictor = api.deploy(simulated(score, {"alpha": 0.7}, rng, 29, tied))
    items = rows(score, {}, rng, 60, tied, labelled=False)
    for item in items[::2]:
        field = "scores" if score == "precomputed" else "probabilities"
        item[field] = (item[field] + rng.uniform(-3e-7, 3e-7, 4)).tolist()
    predictions = ok(predictor.try_predict(*items, include=["p_values"]))["predictions"]
    for found in predictions:
        assert found["set"] == [label for label, p in enumerate(found["p_values"]) if p > 0.7]
    assert api.record(found)["p_values"] == found["p_values"]
    assert api.get(f"/v1/predictions/{found['id']}/replay")["matches"]


def test_from_keeps_the_draws_and_all_that_is_not_sent(api):
    rule = {"tie_rule": "randomized", "per_unit": "sample", "condition_on": "group", "confidence": 0.8}
    body = simulated("aps", rule, np.random.default_rng(0)) | {"description": "first"}
    source = api.calibrate(body)
    derived = api.calibrate({"from": source["id"], "alpha": 0.4})
    assert derived["alpha"] == 0.4
    assert all(derived[f] == source[f] for f in [*rule, "score", "model_version", "classes", "description"])
    assert examples_of(api, derived) == examples_of(api, source)
    assert ok(api.try_calibrate(body | {"alpha": 0.4})) == derived
    assert ok(api.try_calibrate({"from": derived["id"], "alpha": 0.2})) == source
    assert api.calibrate({"from": source["id"], "condition_on": None})["strata"] is None


def test_from_refuses_what_the_stored_examples_cannot_give(api):
    source = api.calibrate(nine_pets())
    for change in [
        {"from": "cal_0"},
        {"from": None},
        {"alhpa": 0.1},
        {"alpha": 2},
        {"score": "cqr"},
        {"score": "multilabel"},
        {"classes": ["dog", "cat", "fox"]},
        {"examples": []},
        {"weighted": True},
        {"condition_on": "group"},
        {"per_unit": "max"},
    ]:
        problem(api.try_calibrate({"from": source["id"]} | change), 422, mentions=change)


@pytest.mark.parametrize(
    ("score", "policy"),
    [
        ("upper_bound", {"max_width": 1}),
        ("lower_bound", {"max_width": 1}),
        ("cqr", {"on_empty": "best_guess"}),
        ("cqr", {"on_oversized": "best_guess"}),
        ("multilabel", {"max_width": 1}),
    ],
)
@pytest.mark.one_database
def test_a_policy_that_cannot_apply_is_refused(api, score, policy):
    calibration = api.calibrate(simulated(score, {}, np.random.default_rng(0)))
    problem(api.try_put(calibration["model_version"], calibration, policy=policy), 422, mentions=policy)
