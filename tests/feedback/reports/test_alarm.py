"""The drift alarm over HTTP, and the way back from it."""

import numpy as np
import pytest

from tests.support.data import classification, nine_residuals, regression, simulated, with_column
from tests.support.replies import ok, problem


def observe(predictor, labels, item=0):
    made = predictor.predict(*[item] * len(labels))
    predictor.label(made, list(labels))
    return made


def noise(rng, n, scale=1):
    return rng.normal(0, scale, n).tolist()


def calibration_of(labels, **fields):
    return regression([{"prediction": 0, "label": label} for label in labels], alpha=0.1, **fields)


def test_quiet_then_alarm_then_recalibrate_and_promote(api):
    rng = np.random.default_rng(0)
    predictor = api.deploy(calibration_of(noise(rng, 1000)))
    observe(predictor, noise(rng, 1000))
    assert predictor.report()["drift"]["status"] == "ok"
    since = api.record(observe(predictor, noise(rng, 300, 3))[0])["created_at"]
    drift = predictor.report()["drift"]
    assert (drift["status"], drift["alarm_at"], drift["outcomes"]) == ("alarm", since, 1300)
    assert 1000 < drift["alarm_after_outcomes"] <= 1300
    assert predictor.report(since=since)["drift"] == drift
    assert predictor.report(until=since)["drift"]["status"] == "ok"

    fresh = ok(predictor.try_recalibrate(since=since), 201)
    assert (fresh["n"], predictor.reply(0)["calibration_id"]) == (300, predictor.calibration["id"])
    revision = ok(api.try_put(predictor.name, fresh), 200, 201)["revision"]
    assert predictor.report()["drift"] == drift
    assert predictor.report(revision=revision)["drift"]["status"] == "no_outcomes"
    observe(predictor, noise(rng, 1000, 3))
    report = predictor.report(revision=revision)
    assert (report["drift"]["status"], report["coverage"]["estimate"]) == ("ok", pytest.approx(0.9, abs=0.05))


def test_outcomes_are_read_in_the_order_of_the_predictions(api):
    predictor = api.deploy(calibration_of(range(1000)))
    made = predictor.predict(*[0] * 500)
    predictor.label(made[9::10], [5000] * 50)
    predictor.put(policy={"max_width": 5})
    hits = [p for i, p in enumerate(made) if i % 10 != 9]
    predictor.label(hits, [0] * 450)
    drift = predictor.report()["drift"]
    assert (drift["status"], drift["outcomes"]) == ("ok", 500)


def test_the_alarm_leaves_predictions_younger_than_the_label_delay_alone(api):
    predictor = api.deploy(calibration_of(range(100)))
    assert predictor.put()["label_delay_seconds"] == 0
    predictor.put(label_delay_seconds=3600)
    observe(predictor, [500] * 50)
    assert predictor.put(policy={"max_width": 5})["label_delay_seconds"] == 3600
    report = predictor.report()
    assert (report["labelled"], report["drift"]["status"]) == (50, "no_outcomes")
    predictor.put(label_delay_seconds=0)
    assert predictor.report()["drift"]["status"] == "alarm"
    for delay in (-1, "soon", 10**30):
        response = api.try_put(predictor.name, predictor.calibration, label_delay_seconds=delay)
        problem(response, 422, loc=["label_delay_seconds"])


@pytest.mark.parametrize(("stratum", "status"), [("cat", "alarm"), ("dog", "ok")])
@pytest.mark.parametrize("condition_on", ["class", "group"])
def test_each_stratum_is_held_to_its_own_bound(api, condition_on, stratum, status):
    """Missing one in three is chance for a threshold from 10 examples, and drift for one from 1,000."""
    labels = ["dog"] * 10 + ["cat"] * 1000
    examples = [{"probabilities": [0.5, 0.5, 0], "label": label, "group": label} for label in labels]
    predictor = api.deploy(classification(examples, alpha=0.1, condition_on=condition_on))
    outputs = [[0.5, 0.5, 0], [0.5, 0.5, 0], [0, 0, 1]] * 100
    made = predictor.predict(*({"probabilities": output, "group": stratum} for output in outputs))
    predictor.label(made, [stratum] * 300)
    observe(predictor, ["fox"] * 5, {"probabilities": [1, 0, 0], "group": "unseen"})
    assert predictor.report()["drift"]["status"] == status


def test_a_rule_without_a_known_bound_has_no_alarm(api):
    for body in (
        with_column(nine_residuals(weighted=True), "weight", [1] * 9),
        with_column(nine_residuals(per_unit="max"), "unit", "abcdefghi"),
        simulated("multilabel", {}, np.random.default_rng(0)),
    ):
        assert api.deploy(body).report()["drift"]["status"] == "not_applicable"
