"""Two-sided residuals, bounds, and backtests."""

import numpy as np
import pytest

from tests.support.api import warning_codes
from tests.support.data import named, nine_pets, nine_residuals, regression, with_column
from tests.support.files import npz, refused_at, saved, send_form, upload
from tests.support.replies import ok, problem
from tests.support.series import drifting
from tests.support.trail import verify

one_database = pytest.mark.one_database


def skewed(**fields):
    """Residuals of -2 to 16: at alpha 0.2, each side leaves out one of the nineteen."""
    return (
        regression([{"prediction": 10, "label": y} for y in range(8, 27)], score="signed_residual") | fields
    )


def ends(prediction):
    return prediction["interval"] and (prediction["interval"]["lower"], prediction["interval"]["upper"])


def test_each_side_has_its_own_threshold_at_half_of_alpha(api):
    predictor = api.deploy(skewed())
    made = predictor.calibration
    assert (made["k"], made["threshold"], made["lower_threshold"], made["guarantee"]["min_n"]) == (
        18,
        15,
        1,
        9,
    )
    # Two tails of two gaps each are missed, as under the 16th of 19 scores.
    plain = api.get("/v1/plan", alpha=0.2, n=19)
    assert made["guarantee"]["realised_coverage_90"] == plain["realised_coverage_90"]
    answer = predictor.one(100)
    assert (ends(answer), answer["width"], api.record(answer)["lower_threshold"]) == ((99, 115), 16, 1)
    assert api.get(f"/v1/predictions/{answer['id']}/replay")["matches"]


@one_database
def test_the_sides_share_the_confidence_and_each_group_has_its_own(api):
    examples = [{"prediction": 0, "label": y, "group": "a"} for y in range(100)]
    predictor = api.deploy(skewed(examples=examples, confidence=0.9, condition_on="group"))
    assert (
        predictor.calibration["strata"][0]["k"] == api.get("/v1/plan", alpha=0.1, n=100, confidence=0.95)["k"]
    )
    known, new = predictor.predict({"prediction": 0, "group": "a"}, {"prediction": 0, "group": "b"})
    assert (ends(known), ends(new), new["condition"]) == ((4, 95), ("-Infinity", "Infinity"), "oversized")


@one_database
@pytest.mark.parametrize(
    "fields", [{"tie_rule": "randomized"}, {"weighted": True}, {"per_unit": "max"}], ids=str
)
def test_options_for_one_score_an_example_are_refused(api, fields):
    problem(api.try_calibrate(skewed(**fields)), 422, mentions=["signed_residual"])


@one_database
def test_intervals_are_cut_to_the_bounds(api):
    predictor = api.deploy(nine_residuals(bounds=[0, 100]))
    made = predictor.predict(50, 3, 99.5, -8, -9)
    assert [(ends(each), each["width"]) for each in made] == [
        ((42, 58), 16),
        ((0, 11), 11),
        ((91.5, 100), 8.5),
        ((0, 0), 0),
        (None, 0),
    ]
    predictor.put(policy={"on_empty": "best_guess"})
    assert predictor.one(-9)["best_guess"] == 0
    endless = api.deploy(nine_residuals(bounds=[0, None], alpha=0.01)).one(5)
    assert (ends(endless), endless["condition"]) == ((0, "Infinity"), "oversized")


@one_database
def test_a_bound_belongs_to_an_interval_that_is_otherwise_open(api):
    predictor = api.deploy(nine_residuals(bounds=[0, None], tie_rule="randomized"))
    predictor.label(predictor.predict(*[3] * 100), [0] * 100)
    assert predictor.report()["coverage"]["estimate"] == 1


@one_database
def test_examples_outside_the_bounds_and_senseless_bounds_are_refused(api):
    body = nine_residuals(bounds=[3, None])
    problem(api.try_calibrate(body), 422, loc=["examples", 7, "label"], mentions=["outside the bounds"])
    problem(api.try_compare(named(body)), 422, mentions=["outside the bounds"])
    refused_at(upload(api, body, "a.csv", saved("a.csv", body["examples"])), 9, "label")
    problem(api.try_calibrate({"from": api.calibrate(nine_residuals())["id"], "bounds": [3, None]}), 422)
    for bounds in ([1, 1], [0], [0, "high"], [True, 5]):
        problem(api.try_calibrate(nine_residuals(bounds=bounds)), 422, loc=["bounds"])
    problem(api.try_calibrate(nine_pets(bounds=[0, 1])), 422, mentions=["bounds"])


def test_an_outcome_outside_the_bounds_is_a_miss_and_recalibrates_as_infinity(own, database):
    predictor = own.deploy(skewed(bounds=[0, None]))
    predictor.label(predictor.predict(*[0] * 19), [-0.5, *range(18)])
    assert predictor.report()["coverage"]["estimate"] == 16 / 19
    new = ok(predictor.try_recalibrate(), 201)
    assert (new["bounds"], new["threshold"], new["lower_threshold"]) == ([0, None], 17, 0)
    assert "outside_bounds" in warning_codes(new)
    assert own.calibrate({"from": new["id"], "alpha": 0.1})["threshold"] == "Infinity"
    assert verify(database, replay=True).calibrations == 3


@one_database
@pytest.mark.parametrize(
    ("score", "fields", "every", "delay"),
    [
        ("signed_residual", {"bounds": [0, None]}, 20, 30),
        ("absolute_residual", {"condition_on": "group"}, 25, 0),
        ("lac", {"condition_on": "class"}, 30, 45),
        ("lac", {}, 50, 50),
    ],
    ids=str,
)
def test_a_backtest_gives_the_figures_of_a_live_run(api, score, fields, every, delay):
    body = drifting(score, 900, **fields)
    rows = body["examples"][100:]
    found = ok(
        api.send("POST", "/v1/backtests", body | {"calibrate_on": 100, "every": every, "delay": delay})
    )
    for name, adapt in (("fixed", False), ("adaptive", True)):
        predictor, made, known = api.deploy(body | {"examples": body["examples"][:100]}, adapt=adapt), [], 0
        for start in range(0, len(rows), every):
            if start - delay > known:
                predictor.label(
                    made[known : start - delay], [row["label"] for row in rows[known : start - delay]]
                )
                known = start - delay
            made += predictor.predict(
                *({k: v for k, v in r.items() if k != "label"} for r in rows[start : start + every])
            )
        predictor.label(made, [row["label"] for row in rows])
        assert found[name]["coverage"] == predictor.report()["coverage"]["estimate"]
        if score == "lac":
            assert found[name]["mean_size"] == np.mean([each["size"] for each in made])
        else:
            assert float(found[name]["median_width"]) == np.median([float(each["width"]) for each in made])
        assert sum(period["rows"] for period in found[name]["over_time"]) == found["predictions"] == len(rows)
    assert abs(found["adaptive"]["coverage"] - 0.9) < abs(found["fixed"]["coverage"] - 0.9)


@one_database
def test_a_backtest_that_would_sort_long_windows_at_every_row_is_refused(api):
    content = npz(prediction=np.zeros(60_000), label=np.ones(60_000))
    fields = {"model_version": "m", "score": "absolute_residual", "alpha": "0.001", "calibrate_on": "1000"}
    problem(send_form(api, "/v1/backtests", "a.npz", content, fields), 413, mentions=["every"])


def test_a_backtest_reads_a_file_and_stores_nothing(own, database):
    body = drifting("absolute_residual", 300) | {"calibrate_on": 100}
    before, fields = (
        database.counts(),
        {name: str(value) for name, value in body.items() if name != "examples"},
    )
    from_a_file = ok(send_form(own, "/v1/backtests", "a.csv", saved("a.csv", body["examples"]), fields))
    assert from_a_file == ok(own.send("POST", "/v1/backtests", body))
    assert database.counts() == before


@one_database
@pytest.mark.parametrize(
    "fields",
    [{"calibrate_on": 9}, {"every": 0}, {"delay": -1}, {"confidence": 0.9}, {"per_unit": "max"}],
    ids=str,
)
def test_a_senseless_backtest_is_refused(api, fields):
    body = with_column(nine_residuals(calibrate_on=5), "unit", "abcdefghi") | fields
    problem(api.send("POST", "/v1/backtests", body), 422, mentions=[*fields])
