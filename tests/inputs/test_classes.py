"""Classes keep their order, spelling and type."""

import json

import pytest

from tests.support.data import classification, nine_pets, with_column, with_example
from tests.support.replies import problem

pytestmark = pytest.mark.one_database


def same(left, right):
    """Equality that tells 1 from 1.0 and from true."""
    return json.dumps(left) == json.dumps(right)


@pytest.mark.parametrize(
    "classes", [[10, 2, 33], ["01", "1", "NA"], ["é", "猫", 'a "b"\\'], [-1, 0, 2**53 + 1]]
)
def test_declared_classes_are_neither_sorted_nor_retyped(api, classes):
    predictor = api.deploy(nine_pets(classes), policy={"on_empty": "best_guess"})
    tied, last, none = predictor.predict([0.5, 0.5, 0], [0, 0, 1], [0.3, 0.4, 0.3])
    assert same(predictor.calibration["classes"], classes)
    assert predictor.calibration["threshold"] == 0.5
    assert same([tied["set"], last["set"], none["best_guess"]], [classes[:2], classes[2:], classes[1]])
    assert same(api.record(tied)["set"], classes[:2])


def test_boolean_classes_take_one_number_as_the_second_class(api):
    examples = [{"probabilities": 1 - i / 16, "label": True} for i in range(1, 10)]
    predictor = api.deploy(classification(examples, [False, True]))
    predictions = predictor.predict(*({"probabilities": p} for p in (0.75, 0.25, 0.5, 1)))
    assert same([p["set"] for p in predictions], [[True], [False], [False, True], [True]])
    assert api.record(predictions[0])["input"]["probabilities"] == [0.25, 0.75]


@pytest.mark.parametrize(
    ("classes", "labels"),
    [(["01", "1", "NA"], ["01", 1]), ([10, 2, 33], ["10", "2"]), ([10, 2, 33], [10.0, 2.0])],
)
def test_a_label_matches_by_its_text(api, classes, labels):
    calibration = api.calibrate(with_column(nine_pets(classes), "label", (labels * 5)[:9]))
    examples = api.all(f"/v1/calibrations/{calibration['id']}/examples")
    assert [example["score"] for example in examples] == [i / 16 for i in range(1, 10)]
    assert same([example["label"] for example in examples[:2]], classes[:2])


@pytest.mark.parametrize(
    ("classes", "label"),
    [(["cat", "dog", "fox"], "Cat"), ([1, 2, 3], "01"), ([1, 2, 3], 1.5), ([1, 2, 3], True)],
)
def test_a_label_that_is_no_class_is_named(api, classes, label):
    response = api.try_calibrate(with_example(nine_pets(classes), 3, label=label))
    problem(response, 422, mentions=[str(label)], loc=["examples", 3, "label"])


@pytest.mark.parametrize(
    "classes",
    [["a", 1, 2], ["a", "b", "a"], [0.5, 1.5, 2.5], [True, False, 2], [True, False, True], ["a", "b", None]],
)
def test_classes_must_be_distinct_and_of_one_type(api, classes):
    problem(api.try_calibrate(nine_pets(classes)), 422, loc=["classes"])


def test_named_outputs_give_sorted_classes_that_cannot_be_addressed_by_position(api):
    examples = [{"probabilities": {"fox": 0, "dog": 0.25, "cat": 0.75}, "label": "cat"}] * 9
    predictor = api.deploy(classification(examples, classes=None))
    assert predictor.calibration["classes"] == ["cat", "dog", "fox"]
    assert predictor.one({"probabilities": {"fox": 1, "cat": 0, "dog": 0}})["set"] == ["fox"]
    problem(predictor.try_predict([1, 0, 0]), 422, loc=["items", 0])


def test_one_number_is_a_position_too(api):
    examples = [{"probabilities": {"yes": 0.75, "no": 0.25}, "label": "yes"}] * 9
    predictor = api.deploy(classification(examples, classes=None))
    problem(predictor.try_predict({"probabilities": 0.9}), 422, loc=["items", 0])


def test_outputs_by_position_need_declared_classes(api):
    body = classification(nine_pets()["examples"], classes=None)
    problem(api.try_calibrate(body), 422, mentions=["classes"])
