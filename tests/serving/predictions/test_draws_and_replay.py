"""Draws are fresh and recorded, and a record decides its answer under every score and rule."""

from itertools import product

import numpy as np
import pytest

from tests.support.data import classification, regression, simulated
from tests.support.methods import NUMBER_FIELDS, SCORES, allowed_rules, rows
from tests.support.replies import ok, problem


def holds(interval, y):
    if interval is None:
        return False
    lower, upper = float(interval["lower"]), float(interval["upper"])
    return lower <= y <= upper if interval.get("closed", True) else lower < y < upper


def replays(api, prediction):
    replay = api.get(f"/v1/predictions/{prediction['id']}/replay")
    return replay["matches"] and prediction.items() <= replay["replayed"].items()


def test_every_score_and_rule_replays_before_and_after_a_restart(serve, database):
    server, rng, predictions = serve(database), np.random.default_rng(0), []
    for score in SCORES:
        # Storage differs by the kind of score, so one of each kind meets the combinations too.
        for rule in allowed_rules(score):
            if len(rule) <= 1 or score in ("aps", "cqr", "multilabel"):
                predictor = server.api.deploy(simulated(score, rule, rng, tied=len(predictions) % 2))
                predictions.append(predictor.predict(*rows(score, rule, rng, 3, True, labelled=False))[-1])
                assert replays(server.api, predictions[-1]), (score, rule)
    server.restart()
    assert all(replays(server.api, prediction) for prediction in predictions)


def test_draws_are_fresh_across_workers_and_restarts(serve, new_database):
    server = serve(new_database("sqlite"), workers=2)
    predictor = server.api.deploy(
        classification([{"probabilities": [1, 0, 0], "label": "cat"}] * 9, score="aps", tie_rule="randomized")
    )
    for restart in (True, False):
        for _ in range(40):
            # A connection each, so that both workers get some.
            ok(predictor.send(predictor.body([1, 0, 0]), {"Connection": "close"}))
        if restart:
            server.restart()
    draws = [draw for record in predictor.records() for draw in record["draws"].values()]
    assert len(set(draws)) == len(draws) == 160
    assert np.mean(draws) == pytest.approx(0.5, abs=0.14)


def test_equal_scores_are_all_covered_unless_ties_are_randomized(in_process):
    api, examples = in_process().api, [{"probabilities": [0.5, 0.5, 0], "label": "cat"}] * 19
    assert all("cat" in p["set"] for p in api.deploy(classification(examples)).predict(*[[0.5, 0.5, 0]] * 50))
    covered = []
    for _ in range(50):
        predictor = api.deploy(classification(examples, tie_rule="randomized"))
        covered += ["cat" in p["set"] for p in predictor.predict(*[[0.5, 0.5, 0]] * 100)]
    assert predictor.calibration["guarantee"]["coverage_at_most"] == 0.8
    # The service's draws cannot be seeded; this is over five standard errors.
    assert np.mean(covered) == pytest.approx(0.8, abs=0.075)


@pytest.mark.parametrize("own_mass", ["random", "full"])
@pytest.mark.parametrize("condition_on", [None, "group", "class"])
def test_a_record_is_enough_to_work_the_set_out(api, condition_on, own_mass):
    rng, rule = np.random.default_rng(0), {"tie_rule": "randomized", "condition_on": condition_on}
    body = simulated("aps", rule, rng, tied=True) | {"score": {"name": "aps", "own_mass": own_mass}}
    predictor = api.deploy(body)
    predictor.predict(*rows("aps", rule, rng, 60, tied=True, labelled=False))
    for record in predictor.records():
        probabilities, draws, expected = record["input"]["probabilities"], record["draws"], []
        for label, p in enumerate(probabilities):
            cutoff = record["strata"][label] if condition_on == "class" else record
            score = sum(q for q in probabilities if q > p) + draws.get("own_mass", 1) * p
            over = score - float(cutoff["threshold"])
            ties = abs(over) <= cutoff["tie_tolerance"]
            if draws["tie"] <= cutoff["threshold_draw"] if ties else over < 0:
                expected.append(label)
        assert record["set"] == expected


@pytest.mark.parametrize(("label", "scale"), [(0.9, 1), (0.9, 0.3), (1.3, 7)])
@pytest.mark.parametrize("version", [1, 2])
def test_ends_under_randomized_ties_agree_with_the_scores_to_the_last_bit(api, label, scale, version):
    examples = [{"prediction": 0.2, "scale": scale, "label": label}] * 39
    named = {"name": "normalized_residual", "version": version}
    predictor = api.deploy(regression(examples, score=named, tie_rule="randomized", alpha=0.5))
    predictor.predict(*({"prediction": i / 10, "scale": scale} for i in range(-50, 50)))
    records = predictor.records()
    assert {record["interval"].get("closed", True) for record in records} == {True, False}
    for record, end, step in product(records, ("lower", "upper"), (-np.inf, None, np.inf)):
        y = record["interval"][end] if step is None else np.nextafter(record["interval"][end], step)
        score = abs(y - record["input"]["prediction"]) / scale
        threshold, tolerance = record["threshold"], record["tie_tolerance"]
        admitted = record["draws"]["tie"] <= record["threshold_draw"]
        inside = score <= threshold + tolerance if admitted else score < threshold - tolerance
        assert holds(record["interval"], y) == inside


@pytest.mark.parametrize("score", NUMBER_FIELDS)
@pytest.mark.slow
def test_extreme_numbers_give_a_number_or_a_refusal(in_process, score):
    api, fields = in_process().api, NUMBER_FIELDS[score]
    values = [5e-324, 1.0, 1.7e308] + ([] if score.endswith(("ed_residual", "ve_residual")) else [-1.7e308])
    items = [dict(zip(fields, output, strict=True)) for output in product(values, repeat=len(fields))]
    for item, label, rule in product(items[::2], (0, -1.7e308, 1.7e308), ("inclusive", "randomized")):
        response = api.try_calibrate(
            body := regression([item | {"label": label}] * 4, score=score, tie_rule=rule)
        )
        if response.status_code != 201:
            problem(response, 422, mentions=["overflows"])
            continue
        assert ok(response, 201)["diagnostics"]["mean_width"] is not None
        predictor = api.deploy(body | {"alpha": 0.5})
        for found in predictor.predict(*items):
            assert float(found["width"]) >= 0
            interval = found["interval"]
            assert float(interval["lower"]) <= float(interval["upper"]) if interval else found["width"] == 0
        assert rule == "randomized" or holds(predictor.one(item)["interval"], label), (item, label)


@pytest.mark.parametrize("score", ["aps", "multilabel", "cqr"])
def test_an_extreme_alpha_gives_everything(in_process, score):
    api, rng = in_process().api, np.random.default_rng(0)
    for rule in allowed_rules(score):
        predictor = api.deploy(simulated(score, rule, rng, 8) | {"alpha": 1e-12})
        found = predictor.one(*rows(score, rule, rng, 1, labelled=False))
        assert predictor.calibration["guarantee"]["min_n"] >= 10**12 - 1
        assert (found.get("size", found.get("width")), found["condition"]) in product(
            (4, "Infinity"), ["oversized"]
        )
