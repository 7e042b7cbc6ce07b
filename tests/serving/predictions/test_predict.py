"""Sets and intervals, as a caller receives them."""

import numpy as np
import pytest

from tests.support.data import classification, nine_pets, nine_residuals, regression
from tests.support.replies import problem


def test_the_reply_holds_the_set_with_ties_in_and_names_what_served_it(api):
    predictor = api.deploy(nine_pets())
    reply = predictor.reply({"id": "order-17", "probabilities": [0.5, 0.5, 0.0]})
    assert reply["predictions"][0].pop("id").startswith("pred_")
    assert reply == {
        "predictor": predictor.name,
        "revision": 1,
        "calibration_id": predictor.calibration["id"],
        "alpha": 0.2,
        "predictions": [
            {"item_id": "order-17", "set": ["cat", "dog"], "size": 2, "condition": "ok", "action": "accept"}
        ],
    }


def test_a_class_that_was_never_a_label_is_still_a_candidate(api):
    assert api.deploy(nine_pets()).one([0.1, 0.1, 0.8])["set"] == ["fox"]


def test_a_set_is_in_the_order_of_the_classes_not_of_their_probabilities(api):
    assert api.deploy(nine_pets()).one([0.5, 0, 0.55])["set"] == ["cat", "fox"]


def test_exact_arithmetic_gives_exact_intervals(api):
    predictions = api.deploy(nine_residuals(alpha=0.25)).predict(100, 10, 8)
    ends = [(p["interval"]["lower"], p["interval"]["upper"], p["width"]) for p in predictions]
    assert ends == [(92, 108, 16), (2, 18, 16), (0, 16, 16)]
    assert predictions[0].keys() == {"id", "item_id", "interval", "width", "condition", "action"}


def test_a_perfect_model_gives_a_point_which_is_not_empty(api):
    prediction = api.deploy(regression([{"prediction": 3, "label": 3}] * 9)).one(5)
    assert (prediction["interval"], prediction["condition"]) == ({"lower": 5, "upper": 5}, "ok")


@pytest.mark.parametrize(
    ("in_examples", "in_item"),
    [(0.3, 0.3), (0.30000001192092896, 0.3), (0.3, 0.30000001192092896), (0.1, 0.1)],
)
def test_a_tie_survives_rounding_and_the_trip_from_float32(api, in_examples, in_item):
    examples = [{"probabilities": [in_examples, 1 - in_examples, 0], "label": "cat"}] * 9
    predictor = api.deploy(classification(examples))
    tied, below = predictor.predict([in_item, 1 - in_item, 0], [in_item - 1e-6, 1 - in_item, 0])
    assert (tied["set"], below["set"]) == (["cat", "dog"], ["dog"])
    assert api.get(f"/v1/predictions/{tied['id']}/replay")["matches"]


def test_without_ties_there_is_no_tolerance(api):
    assert api.deploy(nine_pets()).one([0.5 - 1e-9, 0.5, 0])["set"] == ["dog"]


@pytest.mark.parametrize(("prediction", "label"), [(0.2, 0.9), (0, 0.7)])
def test_rounding_never_cuts_a_tie_off_an_interval(api, prediction, label):
    without_tolerance = {"name": "absolute_residual", "version": 1}
    examples = [{"prediction": prediction, "label": label}] * 9
    predictor = api.deploy(regression(examples, score=without_tolerance))
    up, down = predictor.predict(0.2, -0.2)
    assert 0.9 <= up["interval"]["upper"] < 0.9 + 1e-12
    assert -0.9 >= down["interval"]["lower"] > -0.9 - 1e-12
    # The width is taken before the ends move outward.
    assert up["width"] == 2 * predictor.calibration["threshold"]


def test_an_item_gets_the_same_answer_alone_and_in_any_batch(api):
    rng = np.random.default_rng(0)
    for body, outputs, field in [
        (nine_pets(), rng.multinomial(8, [0.4, 0.4, 0.2], 12) / 8, "set"),
        (nine_residuals(), rng.normal(size=12) * 10.0 ** rng.integers(-3, 12, 12), "interval"),
    ]:
        predictor, rows = api.deploy(body), outputs.tolist()
        alone = [predictor.one(row)[field] for row in rows]
        for order in (range(12), rng.integers(0, 12, 300)):
            batch = predictor.predict(*(rows[i] for i in order))
            assert [prediction[field] for prediction in batch] == [alone[i] for i in order]


def test_item_ids_are_optional_may_repeat_and_come_back_as_text(api):
    items = [{"prediction": 1, "id": 7}, {"prediction": 1}, {"prediction": 1, "id": "7"}]
    predictions = api.deploy(nine_residuals()).predict(*items)
    assert [prediction["item_id"] for prediction in predictions] == ["7", None, "7"]
    assert len({prediction["id"] for prediction in predictions}) == 3


@pytest.mark.one_database
def test_a_request_names_its_model_and_has_items(api):
    predictor = api.deploy(nine_residuals())
    problem(predictor.send({"items": [{"prediction": 1}]}), 422, mentions=["model_version"])
    problem(predictor.try_predict(), 422, mentions=["item"])


def test_a_predictor_is_not_found_until_it_exists(api):
    existing = api.deploy(nine_residuals())
    name = f"{existing.name}-later"
    problem(api.send("POST", f"/v1/predictors/{name}/predict", existing.body(1)), 404, mentions=[name])
    assert api.deploy(nine_residuals(), name).one(1)["width"] == 16
