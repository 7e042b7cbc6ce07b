"""Predictors whose thresholds follow their outcomes."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from app.audit.verify.adjustments import check_adjustments
from app.errors import Broken
from app.serving.adjustments.derivation import Derivation
from tests.support.accepted import nine_queries, two_hundred
from tests.support.api import outcomes_of, warning_codes
from tests.support.data import nine_pets, nine_residuals, regression
from tests.support.projects import days_ago, erase, put_project
from tests.support.replies import ok, problem
from tests.support.series import drifting
from tests.support.system import wait_until
from tests.support.trail import archive, no_progress, services_of, verify, without_triggers

one_database = pytest.mark.one_database


def hundred(**fields):
    """Residuals of 1 to 100, so the threshold starts at 91."""
    return (
        regression([{"prediction": 0, "label": y, "group": "old"} for y in range(1, 101)], alpha=0.1) | fields
    )


def adjustments(predictor, **query):
    return predictor.api.all(f"{predictor.path}/adjustments", **query)


def feed(predictor, labels, **item):
    made = predictor.predict(*[{"prediction": 0, **item}] * len(labels))
    predictor.label(made, labels)
    return made


def replays(api, made):
    return all(api.get(f"/v1/predictions/{each['id']}/replay")["matches"] for each in made)


def test_the_threshold_follows_the_outcomes_and_each_adjustment_is_a_record(api):
    predictor = api.deploy(hundred(), adapt=True)
    assert "Whatever the data does" in api.get(predictor.path)["guarantee"]
    reply = predictor.reply(*[0] * 20)
    made = reply["predictions"]
    assert (reply["adaptive"], made[0]["width"], api.record(made[0])["adjustment"]) == (True, 182, 0)
    assert [predictor.label(made, range(201, 221)), predictor.label(made, range(201, 221))] == [20, 0]
    (adjustment,) = adjustments(predictor)
    (step,) = adjustment["strata"]
    assert step["outcomes"][0] == {"prediction_id": made[0]["id"], "score": 201, "missed": [True], "lag": 20}
    # A debt of 18 gives the level 0.0549, and so the 115th of all 120 scores.
    assert step["thresholds"] == [
        {
            "alpha": 0.1,
            "threshold": 215,
            "debt": 18,
            "slack": 30,
            "outcomes": 20,
            "misses": 20,
            "allowed_misses": 172,
        }
    ]
    later = predictor.one(0)
    assert (later["width"], api.record(later)["adjustment"], api.get(predictor.path)["revision"]) == (
        430,
        1,
        1,
    )
    assert replays(api, [made[0], later])
    report = predictor.report()
    assert (report["adaptation"]["misses"], report["adaptation"]["over_time"][0]["threshold"]) == (20, 215)
    assert report["adaptation"]["over_time"][-1]["misses"] == 20
    assert (report["drift"]["status"], "bound_says_nothing" in warning_codes(report)) == (
        "not_applicable",
        True,
    )


def test_a_correction_replaces_its_score_and_moves_the_debt(api):
    predictor = api.deploy(hundred(bounds=[0, None]), adapt=True)
    made = feed(predictor, range(201, 221))
    states = []
    for label in (5, -1, 300):
        predictor.label(made[-1:], [label])
        (track,) = adjustments(predictor)[0]["strata"][0]["thresholds"]
        states.append((track["outcomes"], track["misses"], round(track["debt"], 6), track["threshold"]))
    assert states == [(20, 19, 17, 214), (19, 19, 17, 214), (20, 20, 17.9, 215)]


def test_a_label_that_moves_to_another_class_or_to_none_leaves_its_stratum(own, database):
    predictor = own.deploy(nine_pets(condition_on="class"), adapt=True)
    made = predictor.predict([1, 0, 0], [1, 0, 0])
    assert "uncalibrated" not in made[0]
    for labels in (["cat", "owl"], ["dog", "cat"], ["owl", "cat"]):
        ok(predictor.try_outcomes(outcomes_of(made, labels), on_new_label="miss"))
    counts = [
        {s["stratum"]: s["thresholds"][0]["outcomes"] for s in a["strata"]} for a in adjustments(predictor)
    ]
    assert counts == [{"dog": 0}, {"cat": 1, "dog": 1}, {"cat": 1}]
    assert [a["number"] for a in adjustments(predictor, stratum="cat", up_to=2, limit=1)] == [2, 1]
    assert replays(own, [*made, predictor.one([0.4, 0.3, 0.3])])
    assert verify(database, replay=True).calibrations == 1


def test_a_new_group_starts_from_the_pooled_scores_and_moves_alone(api):
    predictor = api.deploy(hundred(condition_on="group"), adapt=True)
    assert feed(predictor, range(201, 221), group="new")[0]["width"] == 182
    made = predictor.predict(*({"prediction": 0, "group": group} for group in ("old", "new", "newer")))
    assert [each["width"] for each in made] == [182, 430, 182]
    assert [step["stratum"] for step in adjustments(predictor)[0]["strata"]] == ["new"]
    assert predictor.report(stratum="new")["adaptation"]["stratum"] == "new"
    assert replays(api, made)


def test_every_replica_counts_the_outcomes_that_were_answered(server, replica):
    here = server.api.deploy(hundred(), adapt=True)
    there = replace(here, api=replica.api)
    for number in range(1, 11):
        sender, asker = (here, there) if number % 2 else (there, here)
        feed(sender, [100 + number])
        assert server.api.record(asker.one(0))["adjustment"] == number


def test_outcomes_that_race_on_two_replicas_each_count_once(serve, database):
    first, second = serve(database), serve(database)
    here = first.api.deploy(hundred(condition_on="group"), adapt=True)
    made = here.predict(*({"prediction": 0, "group": f"g{at % 3}"} for at in range(30)))
    work = [(sender, each) for each in made for sender in (here, replace(here, api=second.api))]
    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(lambda job: job[0].label([job[1]], [500]), work)) == 30
    numbers = [each["number"] for each in adjustments(here)]
    assert numbers == list(range(len(numbers), 0, -1))  # Uploads that arrive together share one.
    assert here.report()["adaptation"]["outcomes"] == 30
    assert verify(database, replay=True).calibrations == 1


def test_each_alpha_and_side_has_its_own_debt_and_the_answers_nest(own, database):
    body = drifting("signed_residual", 1300)
    predictor, made = (
        own.deploy(body | {"examples": body["examples"][:100]}, adapt=True, extra_alphas=[0.5]),
        [],
    )
    for start in range(100, 1300, 50):
        # The outcomes of one upload may have been answered for different alphas.
        predictor.put(extra_alphas=[0.5] if start % 300 else [0.02, 0.5])
        made += predictor.predict(*(row["prediction"] for row in body["examples"][start : start + 50]))
        if start % 100:
            predictor.label(made, [row["label"] for row in body["examples"][100 : start + 50]])
    for answer in made:
        *wider, narrow = (at["interval"] for at in answer["by_alpha"])
        nested = [*wider, answer["interval"], narrow]
        for end, order in (("lower", 1), ("upper", -1)):
            assert (order * np.diff([float(interval[end]) for interval in nested]) >= -1e-9).all()
    report = predictor.report()
    (half,) = report["adaptation"]["by_alpha"]
    assert half["misses"] == round(1200 * (1 - report["by_alpha"][1]["coverage"]["estimate"]))
    assert half["misses"] == pytest.approx(600, abs=50)
    assert replays(own, made[::97])
    assert verify(database, replay=True).calibrations == 1


def test_a_cold_process_derives_what_a_warm_one_did_also_after_old_corrections(own, database):
    predictor, rng, made = own.deploy(hundred(), adapt=True), np.random.default_rng(0), []
    for turn in range(40):
        made += feed(predictor, rng.uniform(0, 100 + 30 * max(turn - 25, 0), 25).tolist())
        predictor.label([made[rng.integers(len(made))]], [rng.uniform(0, 1000)])
    assert replays(own, made[::50])
    assert verify(database, replay=True).calibrations == 1


def test_an_infinite_threshold_raises_one_alarm_and_the_drift_test_none(api):
    predictor = api.deploy(hundred(condition_on="group"), adapt=True)
    made = [feed(predictor, [10**turn * 1000] * 30, group="old")[0] for turn in range(14)]
    # Five batches of misses overdraw it, and later ones do so again once the debt has been paid down.
    assert [at for at, each in enumerate(made) if each["condition"] == "oversized"][:7] == [
        5,
        6,
        7,
        8,
        9,
        10,
        12,
    ]
    (alarm,) = api.all("/v1/alarms", predictor=predictor.name)
    assert (alarm["cause"], alarm["stratum"], alarm["status"]) == ("infinite_threshold", "old", "open")
    assert alarm["coverage"] == 0
    predictor.put(policy={"on_oversized": "review"})
    assert predictor.report()["open_alarms"] == [alarm]
    predictor.put(adapt=False)
    assert [each["status"] for each in api.all("/v1/alarms", predictor=predictor.name)] == ["superseded"]
    assert predictor.report()["drift"]["status"] == "ok"


@pytest.mark.parametrize(
    ("body", "item", "label", "warning"),
    [
        (hundred(bounds=[0, 200]), 0, 250, "outside_bounds"),
        (nine_pets(), [1, 0, 0], "owl", "new_labels"),
        (nine_pets(condition_on="class"), [1, 0, 0], "owl", "new_labels"),
    ],
)
def test_outcomes_that_no_threshold_can_cover_still_raise_an_alarm(api, body, item, label, warning):
    predictor = api.deploy(body, adapt=True)
    ok(
        predictor.try_outcomes(
            outcomes_of(predictor.predict(*[item] * 200), [label] * 200), on_new_label="miss"
        )
    )
    report = predictor.report()
    assert (len(report["open_alarms"]), report["adaptation"]["outcomes"]) == (1, 0)
    assert warning in warning_codes(report)


def test_the_state_outlives_a_restart_a_policy_archiving_expiry_and_erasure(serve, database, own, tmp_path):
    put_project(own, "default", keep_days=2)
    predictor = own.deploy(hundred(), adapt=True)
    with days_ago(3):
        expiring = predictor.predict(*[0] * 10)
    wait_until(lambda: not predictor.records(), "the predictions to expire")
    problem(predictor.try_outcomes(outcomes_of(expiring, [1] * 10)), 422)
    feed(predictor, range(201, 211))
    archive(database, tmp_path)
    with days_ago(1.999):
        late = predictor.predict(*[{"prediction": 0, "unit": "person"}] * 10)
    erase(own, unit="person")
    predictor.label(late, range(211, 221))
    put_project(own, "default", keep_days=1)
    wait_until(lambda: not predictor.records(), "the labelled predictions to expire")
    assert predictor.put(policy={"max_width": 1})["adapt"] is True
    again = replace(predictor, api=serve(database).api)
    assert again.one(0)["width"] == predictor.one(0)["width"] == 430
    feed(again, [1])
    assert verify(database, replay=True, folder=tmp_path).expired_predictions == 20


@one_database
def test_the_state_belongs_to_a_calibration_under_a_predictor(api):
    predictor = api.deploy(hundred(), adapt=True)
    other = replace(predictor, name=f"{predictor.name}-other")
    other.put(adapt=True)
    waiting = predictor.predict(*[0] * 20)
    predictor.put(adapt=False)
    assert "adaptive" not in predictor.reply(0)
    feed(predictor, [999] * 20)
    predictor.label(waiting, range(201, 221))
    assert predictor.one(0)["width"] == 182
    looser = replace(
        predictor, calibration=api.calibrate({"from": predictor.calibration["id"], "alpha": 0.5})
    )
    looser.put(adapt=True)
    assert [looser.one(0)["width"], other.one(0)["width"]] == [102, 182]
    change = {"calibration_id": predictor.calibration["id"], "policy": {"max_width": 400}}
    preview = ok(api.send("PUT", f"{predictor.path}?dry_run=true", change))
    assert (preview["after"]["adapt"], preview["after"]["actions"]["accept"]) == (True, 0)
    predictor.put()
    assert predictor.one(0)["width"] == 430
    new_model = ok(api.try_put(predictor.name, api.calibrate(nine_residuals())))
    assert (new_model["adapt"], warning_codes(new_model)) == (False, ["not_adaptive"])


@one_database
@pytest.mark.parametrize(
    "body",
    [two_hundred(), nine_queries(), nine_pets(confidence=0.5), nine_pets(tie_rule="randomized")],
    ids=["accepted_error", "candidates", "confidence", "randomized"],
)
def test_what_has_no_proof_is_refused(api, body, request):
    why = request.node.callspec.id
    problem(api.try_put("refused", api.calibrate(body), adapt=True), 422, loc=["adapt"], mentions=[why])


@one_database
def test_there_are_no_p_values(api):
    problem(
        api.deploy(nine_pets(), adapt=True).try_predict([1, 0, 0], include=["p_values"]),
        422,
        mentions=["adapts"],
    )


def test_verify_notices_an_adjustment_that_does_not_follow(own, database):
    predictor = own.deploy(hundred(), adapt=True)
    for label in (500, 1):
        feed(predictor, [label] * 10)
    without_triggers(database).execute(
        "UPDATE adjustments SET tracks = (SELECT tracks FROM adjustments WHERE number = 1)"
    )
    with (
        services_of(database) as services,
        services.database.read() as connection,
        pytest.raises(Broken, match="does not follow"),
    ):
        check_adjustments(connection, Derivation(services.calibrations), no_progress)
