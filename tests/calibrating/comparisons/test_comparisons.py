"""Comparing scores, and keeping the labels that chose one out of calibration."""

import numpy as np
import pytest

from tests.support.api import warning_codes
from tests.support.data import (
    PETS,
    classification,
    named,
    nine_pets,
    nine_residuals,
    regression,
    simulated,
    unique,
    with_column,
)
from tests.support.files import WRITERS, saved, send_form, upload
from tests.support.replies import ok, problem

REUSED = "development_data_reused"


def float32_pets(spell=float, **fields):
    rows = np.random.default_rng(0).dirichlet([1, 1, 1], 30).astype(np.float32)
    examples = [{"probabilities": list(map(spell, row)), "label": PETS[row.argmax()]} for row in rows]
    return named(classification(examples, **fields))


def test_a_comparison_gives_each_score_its_coverage_sizes_and_misses(api):
    body = named(simulated("lac", {"alpha": 0.2}, np.random.default_rng(0), 400))
    body = with_column(body, "group", ["north", "south"] * 200)
    found = api.compare(body, "lac", "aps")
    assert [result["score"]["name"] for result in found["results"]] == ["lac", "aps"]
    for result in found["results"]:
        assert result["coverage"] == pytest.approx(0.8, abs=0.04)
        assert 0 <= result["empty_rate"] <= 1 - result["coverage"] + 1e-9
        sizes = sum(part["name"] * part["count"] for part in result["by_size"])
        assert result["mean_size"] == pytest.approx(sizes / 400, abs=0.03)
        assert sum(part["count"] for part in result["by_class"]) == 400
        assert [(p["name"], p["count"]) for p in result["by_group"]] == [("north", 200), ("south", 200)]
    path = f"/v1/comparisons/{found['id']}"
    assert [found] == [api.get(path)] == api.all("/v1/comparisons", model_version=body["model_version"])
    for method in ("PUT", "PATCH", "DELETE"):
        problem(api.send(method, path, {}), 405)
    problem(api.client.get("/v1/comparisons/cmp_nothing"), 404)


def test_a_comparison_of_numbers_gives_widths(api):
    (result,) = api.compare(named(regression([{"prediction": 0, "label": 3}] * 20)))["results"]
    assert (result["coverage"], result["mean_width"], result["empty_rate"]) == (1, 6, 0)
    few = api.compare(named(nine_residuals(alpha=0.1)))
    assert (few["results"][0]["mean_width"], warning_codes(few)) == ("Infinity", ["too_few_examples"])


def test_a_refused_comparison_spends_no_data(api):
    body = named(nine_pets())
    problem(api.try_compare(nine_pets()), 422, loc=["examples", 0, "id"])
    problem(api.try_compare(with_column(body, "id", [None, *"abcdefgh"])), 422, loc=["examples", 0, "id"])
    problem(api.try_compare(body, "lac", "absolute_residual"), 422, loc=["scores"])
    problem(api.try_compare(body, "nonsense"), 422, loc=["scores"])
    problem(api.try_compare(body | {"examples": body["examples"][:1]}), 422, loc=["examples"])
    api.calibrate(body)


def test_development_data_is_recognised_however_it_is_written(api):
    body = float32_pets()
    compared = api.compare(body, "lac", "aps")
    turned = [e | {"probabilities": e["probabilities"][::-1]} for e in body["examples"]]
    for response in [
        api.try_calibrate(body | {"score": "aps", "alpha": 0.1}),
        api.try_calibrate(body | {"classes": PETS[::-1], "examples": turned[::-1]}),
        api.try_calibrate(float32_pets(lambda p: float(str(p)), model_version=body["model_version"])),
        *(upload(api, body, name, saved(name, body["examples"])) for name in WRITERS),
    ]:
        problem(response, 409, code=REUSED, mentions=[compared["id"]])
    assert api.all("/v1/calibrations", model_version=body["model_version"]) == []


@pytest.mark.parametrize("score", ["lac", "absolute_residual", "cqr", "multilabel"])
def test_one_development_example_among_fresh_ones_is_named(api, score):
    body = named(simulated(score, {}, np.random.default_rng(0)))
    api.compare(body | {"examples": body["examples"][:21]})
    fresh = body["examples"][21:]
    response = api.try_calibrate(body | {"examples": [*fresh[:3], body["examples"][20], *fresh[3:]]})
    problem(response, 409, code=REUSED, mentions=["e20"], loc=["examples", 3, "id"])
    api.calibrate(body | {"examples": fresh})


def test_only_the_same_model_id_outputs_and_label_count(api):
    body = named(nine_residuals())
    fields = {"model_version": body["model_version"], "alpha": 0.2, "scores": ["absolute_residual"]}
    ok(send_form(api, "/v1/comparisons", "a.csv", saved("a.csv", body["examples"]), fields), 201)
    problem(api.try_calibrate(body), 409, code=REUSED)
    api.calibrate(body | {"model_version": unique("model")})
    api.calibrate(nine_residuals(model_version=body["model_version"]))
    for field, values in [("id", "abcdefghi"), ("label", range(100, 109)), ("prediction", range(9))]:
        api.calibrate(with_column(body, field, values))


def test_a_unit_of_the_development_data_is_refused_even_with_other_examples(api):
    body = with_column(named(nine_residuals()), "unit", "abcdefghi")
    api.compare(body)
    other = with_column(nine_residuals(model_version=body["model_version"]), "label", range(9))
    response = api.try_calibrate(with_column(other, "unit", "stuvwxyzc"))
    problem(response, 409, code=REUSED, loc=["examples", 8, "unit"])
    api.calibrate(with_column(other, "unit", "rstuvwxyz"))


def test_labels_that_calibrated_before_bring_a_warning_under_another_score(api):
    body = float32_pets()
    first = api.calibrate(body)
    assert "labels_reused" not in warning_codes(first) + warning_codes(api.calibrate(body | {"alpha": 0.3}))
    short = float32_pets(lambda p: float(str(p)), model_version=body["model_version"], score="aps")
    for later in (ok(upload(api, short, "a.csv", saved("a.csv", short["examples"])), 201), api.compare(body)):
        (warning,) = [w for w in later["warnings"] if w["code"] == "labels_reused"]
        assert first["id"] in warning["message"]
    problem(api.try_calibrate({"from": first["id"], "alpha": 0.4}), 409, code=REUSED)


def test_names_given_by_position_count_for_nothing(api):
    body = nine_pets()
    first = api.calibrate(body)
    assert "labels_reused" not in warning_codes(api.calibrate(body | {"score": "aps"}))
    assert "labels_reused" not in warning_codes(api.compare(with_column(body, "id", map(str, range(9)))))
    api.calibrate(body | {"alpha": 0.3})
    api.calibrate({"from": first["id"], "alpha": 0.4})
