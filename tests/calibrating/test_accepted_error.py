"""Calibrations that bound the error among accepted answers."""

import numpy as np
import pytest

from tests.support.accepted import BOUND, SURE, UNSURE, from_pairs, two_hundred
from tests.support.api import warning_codes
from tests.support.data import named, nine_pets, nine_residuals, with_column
from tests.support.files import assert_as_json, saved
from tests.support.replies import ok, problem

one_database = pytest.mark.one_database


def answers(predictor, *outputs):
    return [(p["set"], p["condition"], p["action"]) for p in predictor.predict(*outputs)]


def test_the_surest_answers_are_accepted_and_the_others_are_empty(api):
    predictor = api.deploy(two_hundred(), policy={"on_empty": "review"})
    made = predictor.calibration
    bound = pytest.approx(1 - 0.002 ** (1 / 160))
    assert made["accepted"] == {"count": 160, "errors": 0, "share": 0.8, "error_at_most": bound}
    assert (made["confidence"], made["threshold"]) == (0.95, pytest.approx(0.161 - 2e-7, abs=1e-12))
    assert "95% confidence" in made["guarantee"]["statement"]
    assert "at most 5% of the accepted answers are wrong" in made["guarantee"]["statement"]
    assert api.get(f"/v1/calibrations/{made['id']}") == made
    assert answers(predictor, SURE, [0, 0.1, 0.9], UNSURE) == [
        (["cat"], "ok", "accept"),
        (["fox"], "ok", "accept"),
        ([], "empty", "review"),
    ]
    assert all(api.get(f"/v1/predictions/{r['id']}/replay")["matches"] for r in predictor.records())


@one_database
def test_no_spelling_of_the_doubt_at_the_cut_is_accepted(api):
    spellings = [0.839, float(np.float32(0.839)), float(np.nextafter(np.float32(0.839), 1))]
    found = answers(api.deploy(two_hundred()), *([p, 1 - p, 0] for p in [*spellings, 0.83901]))
    assert [condition for _, condition, _ in found] == ["empty", "empty", "empty", "ok"]


@one_database
def test_an_infinite_cut_accepts_every_item_but_a_tie(api):
    predictor = api.deploy(from_pairs([(SURE, "cat")] * 200, **BOUND))
    assert (predictor.calibration["threshold"], predictor.calibration["warnings"]) == ("Infinity", [])
    found = answers(predictor, [0.34, 0.33, 0.33], [0.5, 0.5, 0], [0.50000006, 0.49999997, 0])
    assert [each[:2] for each in found] == [(["cat"], "ok"), ([], "empty"), ([], "empty")]


@one_database
def test_an_unreachable_target_accepts_nothing_and_says_what_is_within_reach(api):
    predictor = api.deploy(two_hundred(alpha=0.03))
    (warning,) = predictor.calibration["warnings"]
    assert warning["code"] == "target_unreachable"
    assert warning_codes(api.get(predictor.path)) == ["target_unreachable"]
    assert "0.0381" in warning["message"]
    assert "More examples could help" in warning["message"]
    assert predictor.calibration["accepted"] == {"count": 0, "errors": 0, "share": 0, "error_at_most": None}
    assert answers(predictor, [1, 0, 0])[0][:2] == ([], "empty")
    guessing = api.calibrate(from_pairs([(SURE, "cat"), (SURE, "dog")] * 100, **BOUND))
    assert "unlikely to help" in guessing["warnings"][0]["message"]


@one_database
def test_only_gives_a_precision_target(api):
    rows = [([0.6, 0.4, 0], "dog")] * 150 + [([0.9, 0.1, 0], "cat")] * 50
    predictor = api.deploy(from_pairs(rows, **BOUND, only=["dog"]))
    assert (predictor.calibration["only"], predictor.calibration["accepted"]["count"]) == (["dog"], 150)
    assert [each[0] for each in answers(predictor, [0.6, 0.4, 0], SURE)] == [["dog"], []]


def test_a_point_of_an_ordinary_calibrations_trade_off_can_be_made(api):
    ordinary = api.calibrate(two_hundred(control="coverage", alpha=0.1))
    points = api.get(f"/v1/calibrations/{ordinary['id']}/tradeoff")["points"]
    assert [(p["count"], p["errors"]) for p in points] == [(r, max(r - 160, 0)) for r in range(8, 201, 8)]
    for point in points[19:22]:
        made = api.calibrate({"from": ordinary["id"], **BOUND, "alpha": point["error_at_most"]})
        assert made["accepted"] | {"threshold": made["threshold"]} == point
    back = ok(api.try_calibrate({"from": made["id"], "control": "coverage", "alpha": 0.1}))
    assert back["id"] == ordinary["id"]


@one_database
@pytest.mark.parametrize("body", [nine_residuals(), nine_pets(score="aps")])
def test_other_scores_have_no_trade_off(api, body):
    response = api.client.get(f"/v1/calibrations/{api.calibrate(body)['id']}/tradeoff")
    problem(response, 422, mentions=["lac, margin"])


@one_database
@pytest.mark.parametrize(
    "fields",
    [
        {"score": "aps"},
        {"condition_on": "class"},
        {"tie_rule": "randomized"},
        {"weighted": True},
        {"per_unit": "max"},
        {"only": ["owl"]},
        {"only": []},
        {"only": ["cat"], "control": "coverage"},
    ],
    ids=str,
)
def test_what_has_no_proof_is_refused(api, fields):
    problem(
        api.try_calibrate(two_hundred(**fields)), 422, mentions=[next(iter(fields)).replace("score", "aps")]
    )


@one_database
def test_no_policy_widens_what_is_accepted(api):
    ordinary = api.deploy(two_hundred(control="coverage"), policy={"on_empty": "accept"})
    bounded = api.calibrate({"from": ordinary.calibration["id"], **BOUND})
    problem(api.try_put("widened", bounded, policy={"on_empty": "accept"}), 422, mentions=["on_empty"])
    problem(api.try_put(ordinary.name, bounded), 422, mentions=["on_empty"])


@one_database
def test_one_row_of_each_unit_counts(api):
    body = two_hundred(per_unit="sample")
    body = with_column(body | {"examples": body["examples"] * 2}, "unit", [f"u{i % 200}" for i in range(400)])
    predictor = api.deploy(body)
    assert (predictor.calibration["accepted"]["count"], predictor.calibration["accepted"]["share"]) == (
        160,
        0.8,
    )
    assert "one random row of each new unit" in predictor.calibration["guarantee"]["statement"]
    assert api.get(f"/v1/calibrations/{predictor.calibration['id']}/tradeoff")["n"] == 200
    predictor.label(predictor.predict(SURE), ["dog"])
    assert predictor.report()["drift"]["status"] == "not_applicable"


@one_database
def test_a_file_gives_the_same_calibration(api):
    body = two_hundred(only=["cat"])
    assert_as_json(api, body, "a.csv", saved("a.csv", body["examples"]))


def test_a_comparison_ranks_scores_by_the_share_accepted(api):
    # A close second class marks the errors, which only the margin can see.
    rows = [([0.5, 0.25, 0.25], "cat")] * 400 + [([0.51, 0.49, 0], "dog")] * 200
    results = api.compare(named(from_pairs(rows, **BOUND)), "lac", "margin")["results"]
    assert [(r["score"]["name"], r["coverage"]) for r in results] == [("margin", 1), ("lac", None)]
    assert [r["accepted_share"] for r in results] == [pytest.approx(2 / 3), 0]


@one_database
def test_an_ordinary_calibration_says_how_often_single_classes_are_wrong(api):
    rows = [(SURE, "cat")] * 190 + [(SURE, "dog")] * 10
    predictor = api.deploy(from_pairs(rows, alpha=0.2))
    found = predictor.calibration["diagnostics"]["single_class"]
    assert (found["count"], found["errors"], found["error_rate"]["estimate"]) == (200, 10, 0.05)
    predictor.label(predictor.predict(SURE, SURE, UNSURE), ["cat", "dog", "dog"])
    report = predictor.report()
    assert (report["single_class"]["labelled"], report["single_class"]["errors"]) == (2, 1)
    assert "target_unreachable" not in warning_codes(predictor.calibration)
