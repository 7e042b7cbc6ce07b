"""Alarms as records: when they fire, and what closes them."""

import time
from datetime import datetime, timedelta

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from app.feedback.alarms.watches import Watches
from tests.feedback.reports.test_alarm import calibration_of, noise, observe
from tests.support.api import Predictor, outcomes_of
from tests.support.console import figures, signed_in, text
from tests.support.data import classification, nine_residuals
from tests.support.load import at_once
from tests.support.projects import days_ago, new_team, put_project
from tests.support.replies import ok, problem
from tests.support.system import wait_until
from tests.support.trail import archive, command, verify

HIT, MISS = 0, 5000


def sound(api, name=None, **fields):
    return api.deploy(calibration_of(range(1000), **fields), name)


def alarms(predictor, **filters):
    return predictor.api.all("/v1/alarms", predictor=predictor.name, **filters)


def statuses(predictor):
    return [alarm["status"] for alarm in alarms(predictor)]


def gauges(api, name):
    families = text_string_to_metric_families(api.client.get("/metrics").text)
    samples = (
        sample for family in families for sample in family.samples if sample.name == f"coverset_{name}"
    )
    return {(sample.labels["predictor"], sample.labels["model_version"]): sample.value for sample in samples}


def gauge(predictor, name="drift_alarm"):
    return gauges(predictor.api, name).get((predictor.name, predictor.model))


def test_an_alarm_is_stored_unasked_and_can_be_acknowledged(own, database):
    predictor = sound(own)
    assert (gauge(predictor), gauge(predictor, "last_outcome_timestamp_seconds")) == (0, None)
    observe(predictor, [HIT] * 500)
    began = own.record(observe(predictor, [MISS] * 40)[0])["created_at"]
    wait_until(lambda: database.counts()["alarms"], "the alarm to be stored")
    (alarm,) = alarms(predictor, status="open")
    assert alarm.items() >= {"stratum": None, "coverage": 0, "target": 0.9, "began_at": began}.items()
    assert (alarm["model_version"], alarm["calibration_id"]) == (predictor.model, predictor.calibration["id"])
    assert (predictor.report()["open_alarms"], gauge(predictor)) == ([alarm], 1)
    assert gauge(predictor, "last_outcome_timestamp_seconds") == pytest.approx(time.time(), abs=60)

    path = f"/v1/alarms/{alarm['id']}/acknowledge"
    closed = ok(own.send("POST", path, {"note": "Known"}))
    assert closed.items() >= {"status": "acknowledged", "note": "Known", "closed_by": "admin"}.items()
    assert ok(own.client.post(path)) == closed
    problem(own.send("POST", path, {"note": "Another"}), 409, code="alarm_closed")
    observe(predictor, [MISS] * 40)
    assert (alarms(predictor), alarms(predictor, status="open"), gauge(predictor)) == ([closed], [], 0)
    assert predictor.report()["drift"]["status"] == "alarm"
    assert command(database, "reindex").returncode == 0
    assert alarms(predictor) == [closed]
    verify(database)


def test_corrected_or_late_labels_retract_an_alarm(api):
    corrected, late = sound(api), sound(api)
    made = observe(corrected, [MISS] * 40)
    assert statuses(corrected) == ["open"]
    corrected.label(made, [HIT] * 40)
    assert (statuses(corrected), corrected.report()["drift"]["status"]) == (["retracted"], "ok")
    problem(
        api.client.post(f"/v1/alarms/{alarms(corrected)[0]['id']}/acknowledge"), 409, mentions=["retracted"]
    )
    corrected.label(made, [MISS] * 40)
    assert statuses(corrected) == ["open", "retracted"]

    made = late.predict(*[0] * 500)
    late.label(made[9::10], [MISS] * 50)
    assert statuses(late) == ["open"]
    late.label([each for place, each in enumerate(made) if place % 10 != 9], [HIT] * 450)
    assert statuses(late) == ["retracted"]


def test_a_later_calibration_supersedes_only_once_it_has_proved_sound(api):
    first = sound(api)
    observe(first, [MISS] * 40)
    observe(sound(api, first.name), [HIT] * 500)  # Another model's.
    second = api.deploy(calibration_of(range(2000), model_version=first.model) | {"alpha": 0.05}, first.name)
    observe(second, [HIT] * 399)
    assert (statuses(first), gauge(first)) == (["open"], 1)
    observe(second, [HIT])
    assert (statuses(first), gauge(first)) == (["superseded"], 0)
    first.put()  # A rollback.
    assert (statuses(first), gauge(first)) == (["open", "superseded"], 1)
    assert api.client.delete(first.path, params={"model_version": first.model}).status_code == 204
    assert (statuses(first), gauge(first)) == (["superseded"] * 2, None)


def test_daily_recalibration_does_not_hide_growing_errors(shared_server):
    server, rng = shared_server(), np.random.default_rng(0)
    predictor, yesterday = server.api.deploy(calibration_of(noise(rng, 1000))), None
    for day in range(6):
        today = predictor.predict(*[0] * 500)
        if yesterday:
            predictor.label(yesterday, noise(rng, 500, 1.25**day))
            until = server.api.record(today[0])["created_at"]
            predictor.calibration = ok(predictor.try_recalibrate(until=until), 201)
            predictor.put()
        yesterday = today
    assert (predictor.report()["drift"]["status"], gauge(predictor)) == ("alarm", 1)
    visitor = signed_in(server)
    its_page = visitor.see(f"/console/predictors/{predictor.name}")
    assert "Open alarm" in text(its_page)
    assert "Open alarm" in text(visitor.see("/").find(string=predictor.name).find_parent("section"))


def test_a_change_of_policy_keeps_the_figures(shared_server):
    server = shared_server()
    predictor = sound(server.api)
    observe(predictor, [HIT] * 19 + [MISS])
    predictor.put(policy={"max_width": 5})
    assert (gauge(predictor, "coverage"), gauge(predictor, "labelled_predictions")) == (0.95, 20)
    visitor = signed_in(server)
    assert figures(visitor.see(f"/console/predictors/{predictor.name}"))["Coverage"] == "95%"
    assert "95%" in text(visitor.see("/").find(string=predictor.name).find_parent("section"))


@pytest.mark.parametrize("condition_on", ["class", "group"])
def test_a_rare_stratum_has_an_alarm_that_only_its_own_outcomes_supersede(api, condition_on):
    def rows(label, count, is_covered=True):
        outputs = {"cat": [0.9, 0.1, 0], "dog": [0.1, 0.9, 0]}[label] if is_covered else [0, 0, 1]
        return [{"probabilities": outputs, "group": label}] * count

    def serve(predictor, label, count, is_covered=True):
        predictor.label(predictor.predict(*rows(label, count, is_covered)), [label] * count)

    examples = [row | {"label": label} for label, n in (("cat", 4920), ("dog", 80)) for row in rows(label, n)]
    predictor = api.deploy(classification(examples, alpha=0.1, condition_on=condition_on))
    for _ in range(12):
        serve(predictor, "cat", 60)
        serve(predictor, "dog", 1, is_covered=False)
    drift = predictor.report()["drift"]
    assert ([alarm["stratum"] for alarm in alarms(predictor)], drift["status"]) == (["dog"], "alarm")
    assert f"{condition_on} 'dog'" in drift["message"]

    later = Predictor(
        api, predictor.name, api.calibrate({"from": predictor.calibration["id"], "condition_on": None})
    )
    later.put()
    serve(later, "cat", 1000)
    serve(later, "dog", 199)
    assert statuses(predictor) == ["open"]
    serve(later, "dog", 1)
    assert statuses(predictor) == ["superseded"]


@pytest.mark.parametrize("removal", ["archive", "expiry"])
def test_removing_the_predictions_that_tipped_an_alarm_leaves_it_open(own, database, tmp_path, removal):
    predictor = sound(own)
    with days_ago(2):
        old = predictor.predict(*[0] * 40)
    kept = predictor.predict(*[0] * 3)
    predictor.label(old + kept[1:], [MISS] * 40 + [HIT] * 2)
    before = predictor.report()["drift"]
    if removal == "archive":
        archive(database, tmp_path, datetime.fromisoformat(own.record(kept[0])["created_at"]))
    else:
        put_project(own, "default", keep_days=1)
    wait_until(lambda: len(predictor.records()) == 3, "the old predictions to go")
    assert (predictor.report()["drift"], gauge(predictor, "labelled_predictions")) == (before, 2)
    predictor.label(kept[:1], [HIT])  # This reruns the test.
    assert command(database, "reindex").returncode == 0
    assert (predictor.report()["drift"], statuses(predictor)) == (before | {"outcomes": 43}, ["open"])


def test_outcomes_are_tested_unasked_once_they_are_older_than_the_delay(own, database):
    predictor = sound(own)
    predictor.put(label_delay_seconds=3600)
    with days_ago((3600 - 2) / 86_400):
        made = predictor.predict(*[0] * 40)
    predictor.label(made, [MISS] * 40)
    wait_until(lambda: database.counts()["alarms"], "the alarm to be stored")
    (alarm,) = alarms(predictor)
    assert datetime.fromisoformat(alarm["fired_at"]) - datetime.fromisoformat(alarm["tipped_at"]) > timedelta(
        hours=1
    )
    predictor.put(label_delay_seconds=7200)
    predictor.label(made[-1:], [HIT])
    assert statuses(predictor) == ["open"]


def test_the_cost_follows_new_outcomes_and_any_order_gives_the_same_result(own, database, monkeypatch):
    rng, read, counts = np.random.default_rng(0), Watches._read, []

    def counting(*arguments):
        for end, scanned in read(*arguments):
            counts.append(scanned)
            yield end, scanned

    monkeypatch.setattr(Watches, "_read", counting)
    ordered, shuffled = sound(own), sound(own)
    labels = np.where(rng.random((30, 2500)) < np.linspace(0.08, 0.16, 30)[:, None], MISS, HIT).tolist()
    for batch in labels:
        counts.clear()
        observe(ordered, batch)
        expected = ordered.report()["drift"]
    assert 0 < max(counts) <= 3 * 2500 > sum(counts) / 3
    made = [shuffled.predict(*[0] * 2500) for _ in labels]
    for number in rng.permutation(30):
        shuffled.label(made[number], labels[number])
        found = shuffled.report()["drift"]
    for name in ("status", "outcomes", "alarm_after_outcomes"):
        assert found[name] == expected[name]
    assert (expected["status"], statuses(shuffled).count("open")) == ("alarm", 1)
    assert database.execute("SELECT count(*) FROM watch_states")[0][0] <= 2 * 12


def test_replicas_store_each_alarm_once(server, replica):
    team = new_team(server.api)
    for _ in range(10):
        observe(sound(team), [MISS] * 40)
    headers = team.client.headers
    pages = at_once(lambda each: ok(each.client.get("/v1/alarms", headers=headers)), [server, replica] * 4)
    assert [len(page["items"]) for page in pages] == [10] * 8


@pytest.mark.slow
@pytest.mark.one_database
def test_every_predictor_in_service_has_its_gauges(api):
    team = new_team(api)
    calibration = team.calibrate(nine_residuals())
    for number in range(1005):
        predictor = Predictor(team, f"p{number}", calibration)
        predictor.put()
        if number < 3 or number > 1000:
            observe(predictor, [0])
    team.client.delete("/v1/predictors/p0")
    assert (len(gauges(team, "drift_alarm")), len(gauges(team, "coverage"))) == (1004, 6)


def test_old_outcomes_and_infinite_thresholds_prove_nothing(api):
    first = sound(api)
    observe(first, [HIT] * 500)
    observe(api.deploy(calibration_of(range(900), model_version=first.model), first.name), [MISS] * 40)
    observe(api.deploy(calibration_of(range(5), model_version=first.model), first.name), [HIT] * 300)
    first.put()
    observe(first, [HIT] * 199)
    assert statuses(first) == ["open"]
    observe(first, [HIT])
    assert statuses(first) == ["superseded"]


def test_an_alarm_says_if_new_labels_are_its_cause(api):
    examples = [{"probabilities": [1, 0, 0], "label": "cat"}] * 1000
    predictor = api.deploy(classification(examples, condition_on="class"))
    outcomes = outcomes_of(predictor.predict(*[[1, 0, 0]] * 400), ["cat"] * 390 + ["owl"] * 10)
    ok(predictor.try_outcomes(outcomes, on_new_label="miss"))
    assert [(alarm["cause"], alarm["stratum"]) for alarm in alarms(predictor)] == [("new_labels", None)]
    assert "none of the classes" in predictor.report()["drift"]["message"]
