"""A value means the same in every format, as it would to the person who saved it."""

import numpy as np
import pytest

from tests.support.data import classification, regression
from tests.support.files import assert_as_json, npz, predict_form, send_form, upload
from tests.support.replies import ok, problem
from tests.support.tables import FIRST, LABELS, PAIRS, SECOND, WORDS, binary, csv, jsonl, pq

FORMATS = [csv, jsonl, pq]


def grouped(*groups):
    """The first group's interval around 0 ends at 8, and the second's at 80."""
    examples = [
        {"prediction": 0, "label": i * 10**place, "group": group}
        for place, group in enumerate(groups)
        for i in range(1, 10)
    ]
    return regression(examples, condition_on="group")


def columns_of(body):
    return {field: [example[field] for example in body["examples"]] for field in body["examples"][0]}


def uppers(predictions):
    return [prediction["interval"]["upper"] for prediction in predictions]


@pytest.mark.parametrize("save", FORMATS)
@pytest.mark.parametrize(("groups", "names"), [((True, False), ["false", "true"]), ((1.0, 2.0), ["1", "2"])])
def test_a_group_is_the_same_in_every_format(api, save, groups, names):
    body = grouped(*groups)
    assert [part["name"] for part in assert_as_json(api, body, *save(columns_of(body)))["strata"]] == names
    predictor = api.deploy(body)
    assert uppers(predictor.predict(*({"prediction": 0, "group": group} for group in groups))) == [8, 80]
    for ask in FORMATS:
        made = ok(predict_form(predictor, *ask({"prediction": [0, 0], "group": list(groups)})))["predictions"]
        assert uppers(made) == [8, 80]
    assert {record["input"]["group"] for record in predictor.records()} == set(names)
    # A string is only ever itself.
    assert uppers(predictor.predict({"prediction": 0, "group": str(groups[0])})) == ["Infinity"]
    for typed in (jsonl, pq):
        made = ok(predict_form(predictor, *typed({"prediction": [0], "group": [str(groups[0])]})))
        assert uppers(made["predictions"]) == ["Infinity"]


@pytest.mark.parametrize(
    ("stored", "asked", "upper"),
    [(("1.0", "1"), 1.0, 8), (("1.0", "1"), 1, 80), (("true", "True"), True, 80), (("x", "TRUE"), True, 80)],
)
def test_a_stored_spelling_matches_first(api, stored, asked, upper):
    predictor = api.deploy(grouped(*stored))
    assert uppers(
        ok(predict_form(predictor, *csv({"prediction": [0], "group": [asked]})))["predictions"]
    ) == [upper]


@pytest.mark.parametrize("groups", [("1.0", "1.10"), ("007", "7.0"), ("True", "Maybe")])
def test_text_that_only_resembles_a_value_keeps_its_spelling(api, groups):
    body = grouped(*groups)
    assert_as_json(api, body, *csv(columns_of(body)))


def test_fractions_are_groups_too(api):
    body = grouped(1.0, 0.5)
    predictor = api.deploy(body)
    assert_as_json(api, body, *pq(columns_of(body)))
    for ask in FORMATS:
        made = ok(predict_form(predictor, *ask({"prediction": [0, 0], "group": [1.0, 0.5]})))
        assert uppers(made["predictions"]) == [8, 80]


def test_ids_are_never_respelt(api):
    made = ok(predict_form(api.deploy(grouped(1)), "a.csv", b"id,prediction,group\n1.0,0,1\nTrue,0,1\n"))
    assert [prediction["item_id"] for prediction in made["predictions"]] == ["1.0", "True"]


@pytest.mark.parametrize("save", FORMATS)
@pytest.mark.parametrize(
    ("classes", "kind"), [(("0", "1"), float), (("False", "True"), bool), (("false", "true"), bool)]
)
def test_a_label_finds_the_class_that_means_the_same(api, save, classes, kind):
    labels = [kind(label) for label in LABELS]
    assert_as_json(api, binary(classes), *save({"label": labels, "probabilities": SECOND}))
    predictor = api.deploy(binary(classes))
    made = predictor.predict(*PAIRS)
    file = save({"prediction_id": [p["id"] for p in made], "label": labels})
    assert ok(send_form(api, f"{predictor.path}/outcomes", *file, {}))["recorded"] == 9
    assert predictor.label(made, labels) == 0
    problem(predictor.try_outcomes([{"prediction_id": made[0]["id"], "label": "TRUE"}]), 422)


def test_whole_float_classes_are_integers(api):
    assert api.calibrate(binary((0.0, 1.0)))["classes"] == [0, 1]
    problem(api.try_calibrate(binary((0.0, 1.5))), 422, loc=["classes"])
    for listed in ({}, {"classes": np.array([0.0, 1.0])}):
        file = npz(probabilities=PAIRS, label=np.array(LABELS, float), **listed)
        assert repr(ok(upload(api, classification([], None), "a.npz", file), 201)["classes"]) == "[0, 1]"


@pytest.mark.parametrize(("classes", "labels"), [((1, 0), LABELS), (("yes", "no"), WORDS)])
def test_an_upload_without_classes_follows_its_model(api, classes, labels):
    examples = [
        {"probabilities": pair[::-1], "label": label} for pair, label in zip(PAIRS, labels, strict=True)
    ]
    predictor = api.deploy(classification(examples, classes))
    model = {"model_version": predictor.model}
    api.calibrate(binary(("other", "classes"), **model))
    names = sorted(map(str, classes))
    file = csv({"label": labels, f"p_{names[0]}": FIRST, f"p_{names[1]}": SECOND})
    by_name = [
        {"probabilities": dict(zip(names, p, strict=True)), "label": y}
        for p, y in zip(PAIRS, labels, strict=True)
    ]
    for reply in (
        upload(api, classification([], None, **model), *file),
        api.try_calibrate(classification(by_name, None, **model)),
    ):
        assert ok(reply)["id"] == predictor.calibration["id"]

    predictor.calibration = ok(upload(api, classification([], None, alpha=0.3, **model), *file), 201)
    predictor.put()
    assert predictor.one([1, 0])["set"] == [classes[0]]
    assert ok(upload(api, classification([], None), *file), 201)["classes_declared"] is False
