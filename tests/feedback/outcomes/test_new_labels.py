"""Labels that are none of a calibration's classes."""

import numpy as np
import pytest

from tests.support import methods
from tests.support.api import outcomes_of, warning_codes
from tests.support.console import sent_to, signed_in
from tests.support.data import classification, nine_pets, simulated
from tests.support.replies import ok, problem
from tests.support.trail import verify

REVIEW = {"max_size": 1, "on_oversized": "review"}


def send(predictor, predictions, labels):
    return ok(predictor.try_outcomes(outcomes_of(predictions, labels), on_new_label="miss"))["recorded"]


def test_a_new_label_is_refused_by_default_and_can_be_recorded_as_a_miss(api):
    predictor = api.deploy(nine_pets())
    made = predictor.predict(*[[1, 0, 0]] * 3, [0, 0, 1])
    labels = ["cat", "cat", "cat", "owl"]
    problem(predictor.try_outcomes(outcomes_of(made, labels)), 422, mentions=['"on_new_label": "miss"'])
    assert [send(predictor, made, labels), send(predictor, made, labels)] == [4, 0]
    assert (
        api.record(made[3])["outcome"].items()
        >= {"label": "owl", "covered": False, "new_label": True}.items()
    )
    report = predictor.report()
    assert (report["coverage"]["estimate"], report["new_labels"], warning_codes(report)) == (
        0.75,
        1,
        ["new_labels"],
    )
    assert predictor.label(made[3:], ["fox"]) == 1
    assert predictor.report()["new_labels"] == 0


@pytest.mark.one_database
@pytest.mark.parametrize("label", ["", " ", 1.5, ["owl"], None])
def test_what_cannot_be_a_class_is_still_refused(api, label):
    predictor = api.deploy(nine_pets())
    problem(
        predictor.try_outcomes(outcomes_of(predictor.predict([1, 0, 0]), [label]), on_new_label="miss"), 422
    )


@pytest.mark.one_database
@pytest.mark.parametrize(
    ("classes", "cell", "stored"), [(["cat", "dog", "fox"], " owl", "owl"), ([0, 1, 2], "7.0", 7)]
)
def test_a_file_can_bring_new_labels(api, classes, cell, stored):
    predictor = api.deploy(nine_pets(classes))
    made = predictor.predict([1, 0, 0], [1, 0, 0])

    def post(last, **query):
        content = f"prediction_id,label\n{made[0]['id']},{classes[0]}\n{made[1]['id']},{last}\n"
        return api.client.post(
            f"{predictor.path}/outcomes", params=query, content=content, headers={"Content-Type": "text/csv"}
        )

    problem(post(cell), 422, mentions=["Line 3", "on_new_label"])
    for missing in ("", "NA"):
        problem(post(missing, on_new_label="miss"), 422, mentions=["Line 3"])
    ok(post(cell, on_new_label="miss"))
    assert [api.record(each)["outcome"]["label"] for each in made] == [classes[0], stored]
    assert send(predictor, made[1:], [stored]) == 0


@pytest.mark.one_database
def test_too_many_different_new_labels_look_like_the_wrong_field(api):
    predictor = api.deploy(nine_pets())
    outcomes = outcomes_of(predictor.predict(*[[1, 0, 0]] * 1001), [f"ticket-{n}" for n in range(1001)])
    problem(predictor.try_outcomes(outcomes, on_new_label="miss"), 422, mentions=["1,000 different"])


@pytest.mark.one_database
def test_a_new_label_among_several_is_a_missed_share(api):
    examples = [{"probabilities": [0.9, 0.1, 0.1], "label": ["cat"]}] * 20
    predictor = api.deploy(classification(examples, score="multilabel"))
    made = predictor.predict([1, 0, 0], [1, 0, 0])
    send(predictor, made, [["owl", "cat"], ["cat"]])
    found = [api.record(each)["outcome"] for each in made]
    assert [(each["label"], each["covered_share"]) for each in found] == [(["cat", "owl"], 0.5), (["cat"], 1)]
    problem(predictor.try_recalibrate(), 422, mentions=["multilabel"])


@pytest.mark.parametrize(("new", "says"), [(3, "allows for"), (15, "lucky"), (30, "infinite")])
def test_recalibration_gives_a_new_label_an_infinite_score(shared_server, new, says):
    server = shared_server()
    predictor = server.api.deploy(nine_pets() | {"alpha": 0.1})
    # The scores are 0.005 to 1, and the new labels take the places of the lowest.
    made = predictor.predict(*([1 - i / 200, i / 200, 0] for i in range(1, 201)))
    send(predictor, made, ["owl"] * new + ["cat"] * (200 - new))
    found = ok(predictor.try_recalibrate(), 201)
    assert (found["n"], found["k"]) == (200, 181)
    assert found["threshold"] == (pytest.approx((181 + new) / 200) if new < 20 else "Infinity")
    (warning,) = (each for each in found["warnings"] if each["code"] in ("new_labels", "too_few_examples"))
    assert (says in warning["message"], "infinite threshold" in found["guarantee"]["statement"]) == (
        True,
        True,
    )
    example = server.api.get(f"/v1/calibrations/{found['id']}/examples")["items"][0]
    assert (example["label"], example["score"]) == (None, "Infinity")
    signed_in(server).see(f"/console/calibrations/{found['id']}")

    predictor.calibration = found
    assert ("infinite_thresholds" in warning_codes(predictor.put())) == (new > 20)
    ok(predictor.try_predict([1, 0, 0], include=["p_values"]))
    send(predictor, predictor.predict(*[[1, 0, 0]] * 100), ["owl"] * 100)
    assert predictor.report()["drift"]["status"] == ("ok" if new > 20 else "alarm")


@pytest.mark.parametrize("score", ["lac", "aps"])
def test_new_labels_recalibrate_and_verify_under_every_rule(own, database, score):
    rng = np.random.default_rng(0)
    for rule in methods.allowed_rules(score):
        if len(rule) <= 2:
            predictor = own.deploy(simulated(score, rule, rng))
            items = methods.rows(score, rule, rng, 80)
            labels = [item.pop("label") for item in items]
            send(predictor, predictor.predict(*items), [99, 99, *labels[2:]])
            predictor.calibration = ok(predictor.try_recalibrate(), 201)
            assert "new_labels" in warning_codes(predictor.calibration)
            assert (
                ok(own.try_calibrate({"from": predictor.calibration["id"]}))["id"]
                == predictor.calibration["id"]
            )
    verify(database, replay=True)


def test_a_review_can_decide_on_a_new_label(shared_server):
    server = shared_server()
    predictor = server.api.deploy(nine_pets(), policy=REVIEW)
    first, second = predictor.predict([0.5, 0.5, 0], [0.5, 0.5, 0])
    problem(server.api.try_review(first, "owl"), 422, mentions=["on_new_label"])
    assert ok(server.api.try_review(first, "owl", on_new_label="miss"), 201)["label"] == "owl"
    sent_to(signed_in(server).post(f"/console/reviews/{second['id']}", label="new", new=" yak "))
    assert server.api.record(second)["review"]["label"] == "yak"
