"""A list in a form may be one field of JSON text, or the same field once for each element."""

import json

import numpy as np
import pytest

from app.inputs.multipart import MAX_PARTS
from app.inputs.request_body import MAX_FIELD_BYTES, MAX_FIELDS
from tests.support.data import unique
from tests.support.files import npz
from tests.support.replies import ok, problem


def calibrate(api, labels, width=2, **fields):
    """A field whose value is a list is sent once for each element."""
    content = npz(probabilities=np.eye(len(labels), width), label=labels)
    form = {"model_version": unique("model"), "score": "lac", "alpha": "0.4"} | fields
    return api.client.post("/v1/calibrations", data=form, files={"file": ("a.npz", content)})


@pytest.mark.parametrize(
    ("sent", "classes"),
    [
        (["dog", "cat"], ["dog", "cat"]),
        (["1", "-2"], [1, -2]),
        (["false", "True"], [False, True]),
        (["1", "cat"], ["1", "cat"]),
        (["01", "2"], ["01", "2"]),
        (["1.0", "2.0"], [1, 2]),
        (["1.0", "2.5"], ["1.0", "2.5"]),
        (["null", "[1]"], ["null", "[1]"]),
        (['["1", "2"]'], ["1", "2"]),
    ],
)
def test_the_classes_decide_their_type_together(api, sent, classes):
    assert repr(ok(calibrate(api, classes, classes=sent), 201)["classes"]) == repr(classes)


def test_null_stands_for_no_classes(api):
    assert ok(calibrate(api, [0, 1], classes="null"), 201)["classes"] == [0, 1]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"classes": ["0"]}, "at least two"),
        ({"classes": ["0", "1", "0"]}, "more than once"),
        ({"classes": ["a" * MAX_FIELD_BYTES, "b"]}, "as the part `file`"),
        ({"alpha": ["0.1", "0.2"]}, "given more than once"),
        ({"score": ["lac", "aps"]}, "given more than once"),
    ],
)
def test_a_bad_repeat_is_refused(api, fields, words):
    problem(calibrate(api, [0, 1], **fields), 422, mentions=[words], loc=[*fields])


def test_a_list_too_long_for_parts_can_come_as_json(api):
    many, too_many = list(range(MAX_PARTS - 10)), list(range(MAX_PARTS))
    assert ok(calibrate(api, [0, 1], len(many), classes=many), 201)["classes"] == many
    problem(calibrate(api, [0, 1], MAX_PARTS, classes=too_many), 413, mentions=["JSON text"])
    assert ok(calibrate(api, [0, 1], MAX_PARTS, classes=json.dumps(too_many)), 201)["classes"] == too_many


def test_too_many_different_fields_are_refused(api):
    problem(calibrate(api, [0, 1], **{f"field{i}": "1" for i in range(MAX_FIELDS)}), 413)
