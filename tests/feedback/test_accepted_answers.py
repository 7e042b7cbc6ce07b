"""Reports, spot checks, alarms and recalibration where the promise is about accepted answers."""

import io

import pandas as pd
import pytest

from tests.support.accepted import SURE, UNSURE, two_hundred
from tests.support.api import ids, outcomes_of
from tests.support.data import nine_pets, nine_residuals
from tests.support.replies import ok, problem
from tests.support.trail import archive, verify


def decide(api, predictions, label):
    for prediction in predictions:
        ok(api.try_review(prediction, label), 201)


def test_the_report_and_the_alarm_concern_accepted_answers_alone(api):
    predictor = api.deploy(two_hundred())
    predictor.label(predictor.predict(*[SURE] * 100, *[UNSURE] * 300), ["dog"] * 2 + ["cat"] * 398)
    report = predictor.report()
    assert (report["coverage"]["estimate"], report["accepted_share"], report["labelled"]) == (0.98, 0.25, 400)
    assert (report["drift"]["status"], report["drift"]["false_alarm_rate"]) == ("ok", 0.06)
    wrong = outcomes_of(predictor.predict(*[SURE] * 30), ["owl"] * 30)
    ok(predictor.try_outcomes(wrong, on_new_label="miss"))
    (alarm,) = predictor.report()["open_alarms"]
    assert (alarm["cause"], alarm["coverage"], alarm["target"]) == ("outcomes", 0, 0.95)


def test_a_share_of_accepted_answers_joins_the_review_queue(api):
    predictor = api.deploy(two_hundred(), policy={"spot_check": 0.25})
    made = predictor.predict(*[SURE, UNSURE] * 400)
    checked = [prediction for prediction in made if prediction.get("spot_check")]
    assert 50 < len(checked) < 150
    assert {prediction["action"] for prediction in checked} == {"accept"}
    assert api.record(checked[0])["draws"]["spot_check"] < 0.25
    assert api.get(f"/v1/predictions/{checked[0]['id']}/replay")["matches"]
    queued = checked + [prediction for prediction in made if prediction["action"] == "review"]
    assert sorted(ids(api.all("/v1/reviews", predictor=predictor.name, limit=1000))) == sorted(ids(queued))
    problem(api.try_review(next(p for p in made[::2] if p not in checked), "cat"), 409)
    decide(api, checked[:3], "cat")
    decide(api, checked[3:4], "dog")
    assert ids(api.all("/v1/reviews", predictor=predictor.name, status="resolved")) == ids(checked[3::-1])
    report = predictor.report()
    found = report["spot_checks"]
    assert (found["count"], found["decided"], found["errors"]) == (len(checked), 4, 1)
    assert (found["error_rate"]["estimate"], report["labelled"]) == (0.25, 0)
    exported = api.client.get("/v1/predictions/export", params={"predictor": predictor.name, "format": "csv"})
    assert pd.read_csv(io.BytesIO(exported.content))["spot_check"].sum() == len(checked)


@pytest.mark.parametrize(("body", "causes"), [(two_hundred, ["spot_checks"]), (nine_pets, [])])
def test_spot_checks_feed_an_alarm_only_under_the_bound(api, body, causes):
    predictor = api.deploy(body(), policy={"spot_check": 1})
    decide(api, predictor.predict(*[SURE] * 25), "dog")
    report = predictor.report()
    assert report["spot_checks"]["errors"] == 25
    assert [alarm["cause"] for alarm in report["open_alarms"]] == causes


@pytest.mark.one_database
def test_intervals_can_be_spot_checked(api):
    predictor = api.deploy(nine_residuals(), policy={"spot_check": 1})
    for prediction, label in zip(predictor.predict(0, 0), [1, 100], strict=True):
        decide(api, [prediction], label)
    assert predictor.report()["spot_checks"]["errors"] == 1


@pytest.mark.parametrize("labelled", [slice(300), slice(310), slice(290, None)])
def test_recalibration_refuses_labels_that_follow_what_was_accepted(api, labelled):
    predictor = api.deploy(two_hundred())
    made = predictor.predict(*[SURE] * 300, *[UNSURE] * 300)
    predictor.label(made[labelled], (["cat"] * 300 + ["dog"] * 300)[labelled])
    refused = predictor.try_recalibrate(assume_missing_at_random=True)
    problem(refused, 409, mentions=["whether they were accepted or not"])


def test_recalibration_takes_a_random_sample_of_all_and_no_spot_checks(api):
    predictor = api.deploy(two_hundred(), policy={"spot_check": 1})
    made = predictor.predict(*[SURE] * 300, *[UNSURE] * 300)
    decide(api, made[1:10:2], "dog")
    predictor.label(made[::2], ["cat"] * 150 + ["dog"] * 150)
    new = ok(predictor.try_recalibrate(assume_missing_at_random=True), 201)
    assert (new["control"], new["n"], new["accepted"]["count"]) == ("accepted_error", 300, 150)


def test_everything_verifies_and_an_alarm_from_spot_checks_outlives_their_archiving(own, database, tmp_path):
    predictor = own.deploy(two_hundred(only=["cat", "dog"]), policy={"spot_check": 1})
    decide(own, predictor.predict(*[SURE] * 25), "dog")
    assert verify(database, replay=True).calibrations == 1
    archive(database, tmp_path)
    assert verify(database, replay=True, folder=tmp_path).archived_predictions == 25
    assert [alarm["cause"] for alarm in predictor.report()["open_alarms"]] == ["spot_checks"]
