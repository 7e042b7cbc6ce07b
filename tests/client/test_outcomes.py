"""A few outcomes travel as JSON and many as a file, and the way makes no difference to what is recorded."""

import gc
from datetime import UTC, datetime
from uuid import uuid4

import numpy as np
import pandas as pd
import pytest

from coverset_client import CoversetError
from coverset_client.modelling import FEW_VALUES

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # The calibrations are tiny.

OUTPUTS = np.array([[0.8, 0.2], [0.3, 0.7]])
CASES = {
    "names": (["cat", "dog"], np.array(["dog", "cat"]), ["dog", "cat"]),
    "whole floats": ([0, 1], np.array([1.0, 0.0]), [1, 0]),
    "integers for texts": (["0", "1"], [1, 0], ["1", "0"]),
    "booleans": ([False, True], np.array([True, False]), [True, False]),
    "categories": (["cat", "dog"], pd.Series(["dog", "cat"], dtype="category"), ["dog", "cat"]),
    "numbers": (None, np.float32([0.1, 2]), [float(np.float32(0.1)), 2]),
    "spaces": (["cat", "dog"], ["dog ", "cat"], ["dog", "cat"]),
    "numbers as texts": (None, ["1.5", "2"], [1.5, 2]),
    "lists as texts": (["cat", "dog"], ['["dog"]', "[]"], [["dog"], []]),
    "lists": (["cat", "dog"], [["dog"], []], [["dog"], []]),
    "flags": (["cat", "dog"], np.array([[0, 1], [1, 1]]), [["dog"], ["cat", "dog"]]),
}


@pytest.fixture(params=["as it comes", "as a file"], autouse=True)
def way(request, monkeypatch):
    if request.param == "as a file":
        monkeypatch.setitem(FEW_VALUES, "outcomes", 0)
    return request.param


def answered(client, name, classes=None, labels=(0.5, 1.5)):
    """Gives a new predictor's name, once it has answered the items 7 and 8."""
    rows, options = {"prediction": [0.0, 1.0]}, {"score": "absolute_residual"}
    if classes:
        rows = {"probabilities": OUTPUTS}
        options = {"classes": classes, "score": "multilabel" if isinstance(labels[0], list) else "lac"}
    many = {field: np.concatenate([column] * 10) for field, column in rows.items()}
    calibration = client.calibrate(model_version="m", alpha=0.4, label=[*labels] * 10, **many, **options)
    client.publish(name, calibration)
    client.predict(name, model_version="m", id=[7, 8], **rows)
    return name


@pytest.fixture
def name():
    return f"labelled-{uuid4().hex}"


def labels_of(client, name):
    return [each.outcome and each.outcome.label for each in client.predictions(predictor=name)][::-1]


@pytest.mark.parametrize(("classes", "sent", "expected"), CASES.values(), ids=CASES)
def test_labels_of_every_kind(client, name, classes, sent, expected):
    answered(client, name, classes, expected)
    assert client.send_outcomes(name, item_id=[7, 8], label=sent).recorded == 2
    assert labels_of(client, name) == expected


@pytest.mark.parametrize(
    "ids", [np.array([7.0, 8.0]), ["7", "8"], pd.Series([7, 8], dtype="Int64"), [7.0, 8.0]]
)
def test_item_ids_of_every_kind(client, name, ids):
    since = datetime(2020, 1, 1, tzinfo=UTC)
    assert client.send_outcomes(answered(client, name), item_id=ids, label=[1, 2], since=since).recorded == 2


@pytest.mark.parametrize(
    ("ids", "labels", "place"),
    [
        ([7, 8], [1, np.nan], r"label\[1\]"),
        ([7, 9], [1, 2], r"item_id\[1\]"),
        ([7, 8], [1, None], r"label\[1\]"),
    ],
)
def test_a_bad_value_is_named_by_its_index(client, name, ids, labels, place):
    with pytest.raises(CoversetError, match=place):
        client.send_outcomes(answered(client, name), item_id=ids, label=labels)
    assert labels_of(client, name) == [None, None]


def test_an_empty_id_is_none_however_many_rows_there_are(client, name):
    answered(client, name)
    for count in (1, 2000):
        answers = client.predict(name, model_version="m", prediction=np.zeros(count), id=[""] * count)
        assert set(answers.item_ids) == {None}


def test_a_few_go_as_json_so_that_they_can_share_a_commit(client, wire, name, way):
    client.send_outcomes(answered(client, name), item_id=[7], label=[1])
    assert (wire.sent[-1].headers["Content-Type"] == "application/json") == (way == "as it comes")
    assert gc.isenabled()
