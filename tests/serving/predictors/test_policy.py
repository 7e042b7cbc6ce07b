"""A policy picks the action, and never touches the set."""

import json

import pytest

from tests.support.data import PETS, classification, nine_pets, nine_residuals, unique
from tests.support.replies import problem

ACTIONS = ["accept", "abstain", "review", "best_guess"]


def verdict(prediction):
    return prediction["condition"], prediction["action"]


@pytest.mark.parametrize(("count", "max_size"), [(2, 1), (3, 2), (10, 5), (19, 10), (21, 10), (100, 10)])
def test_by_default_more_than_half_of_the_classes_or_than_ten_is_oversized(api, count, max_size):
    body = classification([{"probabilities": [1 / count] * count, "label": 0}], range(count))
    policy = api.deploy(body).put()["policy"]
    assert policy.items() >= {"on_empty": "abstain", "on_oversized": "abstain", "max_size": max_size}.items()


def test_a_stored_limit_above_ten_stays_when_a_later_put_leaves_the_policy_out(api):
    body = classification([{"probabilities": [0.01] * 100, "label": 0}], range(100))
    predictor = api.deploy(body, policy={"max_size": 50})
    assert api.deploy(body | {"alpha": 0.3}, predictor.name).put()["policy"]["max_size"] == 50


def test_by_default_an_empty_set_abstains_and_hints_at_no_class(api):
    predictor = api.deploy(nine_pets(alpha=0.5))
    reply = predictor.reply([0.4, 0.3, 0.3])
    (prediction,) = reply["predictions"]
    assert predictor.calibration["threshold"] == 0.3125
    assert (prediction["set"], prediction["size"], verdict(prediction)) == ([], 0, ("empty", "abstain"))
    assert '"cat"' not in json.dumps(reply)


@pytest.mark.parametrize("action", ACTIONS)
def test_the_action_for_an_empty_set_leaves_it_empty(api, action):
    predictor = api.deploy(nine_pets(alpha=0.5), policy={"on_empty": action})
    empty, fine = predictor.predict([0.4, 0.3, 0.3], [0, 1, 0])
    assert (empty["set"], verdict(empty)) == ([], ("empty", action))
    assert empty.get("best_guess", "absent") == ("cat" if action == "best_guess" else "absent")
    assert (verdict(fine), "best_guess" in fine) == (("ok", "accept"), False)
    assert ("best_guess" in api.record(empty)) == (action == "best_guess")


@pytest.mark.parametrize("action", ACTIONS)
def test_the_action_for_an_oversized_set_leaves_it_whole(api, action):
    prediction = api.deploy(nine_pets(), policy={"max_size": 1, "on_oversized": action}).one([0.5, 0.52, 0])
    assert (prediction["set"], verdict(prediction)) == (["cat", "dog"], ("oversized", action))
    assert prediction.get("best_guess", "absent") == ("dog" if action == "best_guess" else "absent")


@pytest.mark.parametrize(("max_width", "condition"), [(None, "ok"), (16, "ok"), (15.999, "oversized")])
def test_an_interval_wider_than_the_limit_is_oversized(api, max_width, condition):
    predictor = api.deploy(nine_residuals(), policy={"max_width": max_width, "on_oversized": "best_guess"})
    exact, rounded = predictor.predict(100, 0.1)
    assert exact["interval"] == {"lower": 92, "upper": 108}
    assert exact["condition"] == rounded["condition"] == condition
    assert rounded.get("best_guess") == (0.1 if condition == "oversized" else None)


def test_a_null_limit_means_none(api):
    body = classification([{"probabilities": [0.25, 0.75, 0], "label": "cat"}] * 9)
    predictor = api.deploy(body)
    assert predictor.one([0.3, 0.3, 0.4])["condition"] == "oversized"
    assert predictor.put(policy={"max_size": None})["policy"]["max_size"] is None
    prediction = predictor.one([0.3, 0.3, 0.4])
    assert (prediction["set"], prediction["condition"]) == (PETS, "ok")


def test_an_infinite_threshold_is_oversized_even_with_no_limit(api):
    prediction = api.deploy(nine_pets(alpha=0.05), policy={"max_size": None}).one([1, 0, 0])
    assert (prediction["set"], verdict(prediction)) == (PETS, ("oversized", "abstain"))


def test_a_policy_that_is_sent_replaces_the_last_one_whole(api):
    predictor = api.deploy(nine_pets(), policy={"on_empty": "review", "max_size": 1})
    policy = predictor.put(policy={"on_oversized": "review"})["policy"]
    assert (policy["on_empty"], policy["max_size"], policy["on_oversized"]) == ("abstain", 2, "review")


@pytest.mark.parametrize("build", [nine_pets, nine_residuals])
def test_the_policy_in_a_reply_can_be_sent_back_and_changes_nothing(api, build):
    predictor = api.deploy(build())
    assert predictor.put(policy=predictor.put()["policy"])["revision"] == 1


def test_a_policy_left_out_is_that_models_last_or_else_the_newest(api):
    old = api.deploy(nine_residuals(), policy={"max_width": 1})
    api.deploy(nine_residuals(), old.name, policy={"max_width": 2})
    for body, max_width in [(nine_residuals(), 2), (nine_residuals(model_version=old.model, alpha=0.3), 1)]:
        api.deploy(body, old.name)
        assert api.get(old.path)["policy"]["max_width"] == max_width


@pytest.mark.parametrize(
    ("build", "field", "value"),
    [
        (nine_pets, "max_width", 3),
        (nine_residuals, "max_size", 2),
        (nine_pets, "max_size", 0),
        (nine_pets, "max_size", 1.5),
        (nine_pets, "max_size", True),
        (nine_residuals, "max_width", -1),
        (nine_pets, "on_empty", "guess"),
        (nine_pets, "on_emtpy", "review"),
    ],
)
@pytest.mark.one_database
def test_a_policy_that_cannot_apply_is_refused(api, build, field, value):
    response = api.try_put(unique("predictor"), api.calibrate(build()), policy={field: value})
    problem(response, 422, mentions=[field])
