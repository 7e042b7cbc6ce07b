"""Answers at several alphas from one request."""

import numpy as np
import pytest

from tests.support.accepted import nine_queries, two_hundred
from tests.support.data import nine_pets, nine_residuals, simulated
from tests.support.methods import SCORES, allowed_rules, rows
from tests.support.replies import ok, problem
from tests.support.trail import archive, verify


def test_one_record_and_one_outcome_serve_every_alpha(own, database, tmp_path):
    policy = {"max_width": 10, "on_oversized": "review"}
    predictor = own.deploy(nine_residuals(), extra_alphas=[0.5, 0.05, 0.5], policy=policy)
    made = predictor.predict(0, 0, 0, 0)
    assert (made[0]["width"], made[0]["action"]) == (16, "review")
    assert (
        made[0]["by_alpha"]
        == own.record(made[0])["by_alpha"]
        == [
            {"alpha": 0.05, "interval": {"lower": "-Infinity", "upper": "Infinity"}, "width": "Infinity"},
            {"alpha": 0.5, "interval": {"lower": -5, "upper": 5}, "width": 10},
        ]
    )
    ok(own.try_review(made[1], 0), 201)
    predictor.label(made, [0, 6, 20, 20])
    predictor.label(made[3:], [1])
    ok(own.try_review(made[2], 0), 201)
    assert predictor.put(policy={})["extra_alphas"] == [0.05, 0.5]
    predictor.put(extra_alphas=[0.5, 0.8])
    predictor.label(predictor.predict(0), [3])
    found = [
        (at["alpha"], at["labelled"], at["coverage"]["estimate"]) for at in predictor.report()["by_alpha"]
    ]
    assert found == [(0.05, 4, 1), (0.5, 5, 0.6), (0.8, 1, 0)]
    assert len(own.all("/v1/reviews", status="resolved")) == 2
    predictor.put(extra_alphas=[])
    assert "by_alpha" not in predictor.one(0)
    assert verify(database, replay=True).calibrations == 1
    archive(database, tmp_path)
    assert verify(database, folder=tmp_path).archived_predictions == 6


@pytest.mark.one_database
@pytest.mark.parametrize("score", [score for score in SCORES if score != "multilabel"])
def test_answers_nest_under_every_rule(api, score):
    rng = np.random.default_rng(0)
    for rule in allowed_rules(score)[SCORES.index(score) % 4 :: 4]:
        predictor = api.deploy(simulated(score, rule, rng), extra_alphas=[0.1, 0.2, 0.6])
        made = predictor.predict(*rows(score, rule, rng, 10, labelled=False))
        assert api.get(f"/v1/predictions/{made[0]['id']}/replay")["matches"]
        for answer in made:
            wide, same, narrow = answer["by_alpha"]
            assert all(answer[k] == same[k] for k in same if k != "alpha")
            if "set" in answer:
                assert set(wide["set"]) >= set(same["set"]) >= set(narrow["set"])
            else:
                assert float(wide["width"]) >= float(same["width"]) >= float(narrow["width"])


@pytest.mark.one_database
def test_candidates_nest_too(api):
    predictor = api.deploy(nine_queries(), extra_alphas=[0.5])
    answer = predictor.one({"candidates": {"a": 7, "b": 3}})
    assert (answer["set"], answer["by_alpha"][0]["set"]) == (["a", "b"], ["a"])
    predictor.label([answer], ["b"])
    assert predictor.report()["by_alpha"][0]["coverage"]["estimate"] == 0


@pytest.mark.one_database
@pytest.mark.parametrize(
    ("body", "alphas"),
    [
        (nine_pets, [0.01 * n for n in range(1, 12)]),
        (nine_pets, [1]),
        (nine_pets, ["0.1"]),
        (two_hundred, [0.1]),
    ],
)
def test_senseless_alphas_are_refused(api, body, alphas):
    problem(api.try_put("refused", api.calibrate(body()), extra_alphas=alphas), 422, loc=["extra_alphas"])
