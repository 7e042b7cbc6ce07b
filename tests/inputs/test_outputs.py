"""Model outputs, which an example and an item carry alike."""

import json
import math

import pytest

from tests.support.data import nine_pets, nine_residuals, with_column, with_example
from tests.support.replies import problem

pytestmark = pytest.mark.one_database
GOOD = [0.7, 0.2, 0.1]


def pairs(**scores):
    return [{"label": label, "score": score} for label, score in scores.items()]


def test_every_form_of_probabilities_reads_the_same_even_in_one_request(api):
    forms = [GOOD, {"fox": 0.1, "cat": 0.7, "dog": 0.2}, pairs(dog=0.2, fox=0.1, cat=0.7)]
    predictions = api.deploy(nine_pets()).predict(*({"probabilities": form} for form in forms))
    assert [prediction["set"] for prediction in predictions] == [["cat"]] * 3
    assert [api.record(prediction)["input"]["probabilities"] for prediction in predictions] == [GOOD] * 3


def test_integer_classes_are_named_by_their_text(api):
    predictor = api.deploy(nine_pets([10, 2, 33]))
    assert predictor.one({"probabilities": {"2": 0.9, "33": 0, "10": 0.1}})["set"] == [2]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ([0.3333, 0.3333, 0.3333], []),
        ([1.00001, 0.00001, 0], ["cat"]),
        ([1.001, -0.001, 0], ["cat"]),
        # Renormalising would turn each of these sets into the other.
        ([0.49, 0.43, 0], []),
        ([0.51, 0.28, 0.28], ["cat"]),
    ],
)
def test_rounded_probabilities_are_used_as_sent(api, row, expected):
    prediction = api.deploy(nine_pets()).one(row)
    assert prediction["set"] == expected
    assert api.record(prediction)["input"]["probabilities"] == row


BAD_PROBABILITIES = {
    "logits": ([2.1, -0.3, 0.4], ["logit"]),
    "percentages": ([70, 20, 10], ["percent"]),
    "too few": ([0.5, 0.5], ["2", "3"]),
    "too many": ([0.25] * 4, ["4", "3"]),
    "none": ([], []),
    "one number for three classes": (0.5, []),
    "a sum too small": ([0.5, 0.2, 0.1], ["sum"]),
    "a sum too large": ([0.5, 0.5, 0.2], ["sum"]),
    "just above one": ([1.002, 0, 0], []),
    "just below zero": ([1, -0.002, 0], []),
    "only the top class": (pairs(cat=0.9), ["dog", "fox"]),
    "a missing class": ({"cat": 0.9, "dog": 0.1}, ["fox"]),
    "an unknown class": ({"cat": 0.9, "dog": 0.1, "fox": 0, "owl": 0}, ["owl"]),
    "a class twice": (pairs(cat=0.5, dog=0.5, fox=0) + pairs(dog=0.5), ["dog"]),
    "numbers and pairs": ([0.5, *pairs(dog=0.5, fox=0)], []),
    "NaN": ([math.nan, 0.5, 0.5], []),
    "infinity": ([math.inf, 0, 0], []),
    "a null": ([None, 0.5, 0.5], []),
    "null": (None, []),
    "a boolean": ([True, 0, 0], []),
    "a named boolean": ({"cat": True, "dog": 0, "fox": 0}, []),
    "text": (["0.5", 0.5, 0], []),
    "nested": ([GOOD], []),
}


@pytest.mark.parametrize(("bad", "mentions"), BAD_PROBABILITIES.values(), ids=BAD_PROBABILITIES)
def test_bad_probabilities_are_refused_with_their_row_and_cause(api, bad, mentions):
    response = api.try_calibrate(with_example(nine_pets(), 5, probabilities=bad))
    problem(response, 422, mentions=mentions, loc=["examples", 5, "probabilities"])

    predictor = api.deploy(nine_pets())
    response = predictor.try_predict(GOOD, {"probabilities": bad}, GOOD)
    problem(response, 422, mentions=mentions, loc=["items", 1, "probabilities"])
    assert predictor.records() == []


@pytest.mark.parametrize("text", ["NaN", "Infinity", "-Infinity", "1e999", "null", "true", '"1"', "[1]"])
def test_what_is_no_finite_number_is_refused_with_its_place(api, text):
    def spliced(body):
        return json.dumps(body).replace('"HERE"', text)

    for field in ("prediction", "label"):
        response = api.try_calibrate(spliced(with_example(nine_residuals(), 2, **{field: "HERE"})))
        problem(response, 422, loc=["examples", 2, field])
    predictor = api.deploy(nine_residuals())
    problem(predictor.send(spliced(predictor.body(1, "HERE"))), 422, loc=["items", 1, "prediction"])


@pytest.mark.parametrize(
    ("build", "field"),
    [(nine_pets, "probabilities"), (nine_residuals, "prediction"), (nine_residuals, "label")],
)
def test_a_missing_field_is_named(api, build, field):
    body = build()
    del body["examples"][6][field]
    problem(api.try_calibrate(body), 422, mentions=[field], loc=["examples", 6])


@pytest.mark.parametrize("number", [-1e300, 0, math.nan, math.inf])
def test_an_output_that_the_score_does_not_use_is_ignored_whatever_number_it_holds(api, number):
    classes = api.deploy(with_column(nine_pets(), "prediction", [number] * 9))
    prediction = classes.one({"probabilities": GOOD, "prediction": number})
    assert prediction["set"] == api.record(prediction)["set"] == ["cat"]
    numbers = api.deploy(nine_residuals())
    assert numbers.one({"prediction": 10, "probabilities": [number, 7]})["width"] == 16


def test_errors_list_the_first_twenty_bad_rows(api):
    body = nine_pets(examples=[{"probabilities": GOOD, "label": "owl"}] * 50)
    errors = problem(api.try_calibrate(body), 422)["errors"]
    assert [error["loc"] for error in errors] == [["examples", row, "label"] for row in range(20)]


def test_a_label_belongs_to_examples_and_metadata_to_items(api):
    problem(
        api.try_calibrate(with_example(nine_residuals(), 0, metadata={"a": 1})), 422, mentions=["metadata"]
    )
    problem(api.deploy(nine_residuals()).try_predict({"prediction": 1, "label": 1}), 422, mentions=["label"])


@pytest.mark.parametrize("bad", [1.5, True, ["a"], {"a": 1}])
def test_an_id_is_a_string_or_an_integer(api, bad):
    problem(
        api.deploy(nine_residuals()).try_predict({"prediction": 1, "id": bad}), 422, loc=["items", 0, "id"]
    )


@pytest.mark.parametrize("bad", ["text", [1], 3, {"a": math.nan}, {"a": "x" * 4096}, {"a": "é" * 2100}])
def test_metadata_is_a_json_object_of_at_most_4_kib(api, bad):
    predictor = api.deploy(nine_residuals())
    fits = {"a": "x" * 4080}
    assert api.record(predictor.one({"prediction": 1, "metadata": fits}))["input"]["metadata"] == fits
    problem(predictor.try_predict({"prediction": 1, "metadata": bad}), 413, 422, mentions=["metadata"])
