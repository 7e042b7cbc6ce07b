import numpy as np
import pytest

from tests.support.api import ids, warning_codes
from tests.support.data import PETS, nine_pets, nine_residuals, simulated, with_column
from tests.support.replies import ok, problem

INCOMPLETE = "incomplete_outcomes"


def test_a_recalibration_has_the_newest_settings_and_the_newest_labels(api):
    predictor = api.deploy(nine_residuals())
    made = predictor.predict(*[0] * 6)
    api.deploy(nine_residuals(model_version=predictor.model, alpha=0.5), predictor.name)
    made += [predictor.one({"prediction": 0, "group": "north"}) for _ in range(3)]
    predictor.label(made, [1] * 9)
    predictor.label(made, range(10, 100, 10))
    found = ok(predictor.try_recalibrate(), 201)
    assert (found["alpha"], found["n"], found["k"], found["threshold"]) == (0.5, 9, 5, 50)
    assert ids(api.all(f"/v1/calibrations/{found['id']}/examples")) == ids(made)
    assert ok(predictor.try_recalibrate())["id"] == found["id"]
    assert predictor.one(0)["width"] == 10
    assert ok(predictor.try_recalibrate(until=api.record(made[6])["created_at"]), 201)["n"] == 6


@pytest.mark.parametrize("score", ["lac", "aps", "cqr"])
def test_a_recalibration_keeps_the_score_and_the_rule(api, score):
    body = simulated(score, {"condition_on": "group"}, np.random.default_rng(0))
    predictor = api.deploy(body)
    items = [{field: value for field, value in e.items() if field != "label"} for e in body["examples"]]
    predictor.label(predictor.predict(*items), [e["label"] for e in body["examples"]])
    found = ok(predictor.try_recalibrate(), 201)
    for field in ("score", "condition_on", "classes", "example_count", *["strata"] * (score != "aps")):
        assert found[field] == predictor.calibration[field], field


def test_missing_labels_stop_a_recalibration_unless_they_are_assumed_random(api):
    predictor = api.deploy(nine_residuals())
    made = predictor.predict(*[0] * 100)
    problem(predictor.try_recalibrate(assume_missing_at_random=True), 409, code=INCOMPLETE)
    predictor.label(made[:50], range(50))
    problem(predictor.try_recalibrate(), 409, code=INCOMPLETE, mentions=["50", "100"])
    assumed = ok(predictor.try_recalibrate(assume_missing_at_random=True), 201)
    assert (assumed["n"], "at random" in str(assumed["guarantee"])) == (50, True)
    predictor.label(made[:98], range(98))
    problem(predictor.try_recalibrate(), 409, code=INCOMPLETE)
    predictor.label(made[:99], range(99))
    complete = ok(predictor.try_recalibrate(), 201)
    assert (complete["n"], "at random" in str(complete["guarantee"])) == (99, False)


def test_an_item_that_was_predicted_twice_is_one_unit(api):
    predictor = api.deploy(nine_residuals())
    made = predictor.predict(*({"id": name, "prediction": 0} for name in "aabbccddee"))
    predictor.label(made, range(10))
    problem(predictor.try_recalibrate(), 422, mentions=["per_unit", made[1]["id"]])
    found = ok(predictor.try_recalibrate(per_unit="max"), 201)
    assert (found["n"], found["example_count"], found["threshold"]) == (5, 10, 9)
    assert "no_drift_test" in warning_codes(found)


def test_a_window_that_begins_before_the_alarm_is_pointed_out(api):
    predictor = api.deploy(nine_residuals(examples=[{"prediction": 0, "label": i} for i in range(100)]))
    predictor.label(predictor.predict(0, 0), [1, 2])
    predictor.label(predictor.predict(*[0] * 100), range(1000, 1100))
    assert "window_spans_drift" in warning_codes(ok(predictor.try_recalibrate(), 201))
    later = predictor.predict(*[0] * 20)
    predictor.label(later, range(20))
    since = api.record(later[0])["created_at"]
    assert warning_codes(ok(predictor.try_recalibrate(since=since), 201)) == []


def test_a_recalibration_takes_one_model(api):
    old = api.deploy(nine_residuals())
    new = api.deploy(nine_residuals(), old.name)
    old.label(old.predict(0, 0) + new.predict(0, 0, 0), range(5))
    for fields, expected in [({}, (new.model, 3)), ({"model_version": old.model}, (old.model, 2))]:
        found = ok(old.try_recalibrate(**fields), 201)
        assert (found["model_version"], found["n"]) == expected
    problem(old.try_recalibrate(model_version="other"), 409, code="model_mismatch")


def test_a_weighted_calibration_recalibrates_without_weights(api):
    predictor = api.deploy(with_column(nine_residuals(weighted=True), "weight", [1] * 9))
    predictor.label(predictor.predict(*[{"prediction": 0, "weight": 2}] * 9), range(9))
    found = ok(predictor.try_recalibrate(), 201)
    assert (found["weighted"], found["threshold"]) == (False, 7)
    assert "weights_dropped" in warning_codes(found)


def test_reviews_stay_out_of_coverage_and_recalibration(api):
    predictor = api.deploy(nine_pets(), policy={"on_empty": "review"})
    ok(api.try_review(predictor.one([0.4, 0.3, 0.3]), PETS[0]), 201)
    assert predictor.report()["labelled"] == 0
    problem(predictor.try_recalibrate(assume_missing_at_random=True), 409, code=INCOMPLETE)
