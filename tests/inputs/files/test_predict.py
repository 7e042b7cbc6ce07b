"""Items in a file get the answers that JSON gets, one for each row and in order."""

import numpy as np
import pytest

from tests.support.api import Predictor
from tests.support.data import PETS, nine_pets, nine_residuals, unique
from tests.support.files import (
    WRITERS,
    assert_as_json,
    npy,
    npz,
    predict_form,
    predict_raw,
    refused_at,
    saved,
)
from tests.support.replies import ok, problem

ROWS = [[0.5, 0.5, 0.0], [0.1, 0.1, 0.8], [0.3, 0.3, 0.4], [0.9, 0.1, 0.0], [0.2, 0.7, 0.1]]
ITEMS = [{"id": i, "probabilities": p} for i, p in zip(["01", "1", "NA", "null", "1e3"], ROWS, strict=True)]


def answers(response):
    return [prediction | {"id": None} for prediction in ok(response)["predictions"]]


@pytest.mark.parametrize("send", [predict_form, predict_raw])
@pytest.mark.parametrize(
    ("body", "items"), [(nine_pets, ITEMS), (nine_residuals, [{"prediction": x} for x in (0.1, -3.0, 1e9)])]
)
def test_every_format_gives_the_answers_of_json(api, send, body, items):
    predictor = api.deploy(body())
    expected = answers(predictor.try_predict(*items))
    for name in WRITERS:
        assert answers(send(predictor, name, saved(name, items))) == expected, name
    outputs = [item.get("probabilities", item.get("prediction")) for item in items]
    assert answers(send(predictor, "a.npy", npy(outputs))) == answers(predictor.try_predict(*outputs))


def test_from_file_to_record_on_each_database(server):
    body = nine_pets()
    calibration = assert_as_json(server.api, body, "a.parquet", saved("wide.parquet", body["examples"]))
    predictor = Predictor(server.api, unique("predictor"), calibration)
    predictor.put()
    reply = ok(predict_raw(predictor, "a.csv", saved("a.csv", ITEMS)))
    for item, prediction in zip(ITEMS, reply["predictions"], strict=True):
        assert server.api.record(prediction)["input"]["probabilities"] == item["probabilities"]
        assert server.api.get(f"/v1/predictions/{prediction['id']}/replay")["matches"]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "lists.parquet"])
def test_metadata_is_recorded_and_a_label_is_ignored(api, name):
    predictor = api.deploy(nine_residuals())
    item = {"prediction": 1.5, "metadata": {"shop": "Zoë's", "tags": [1, 2], "new": True}}
    (got,) = ok(predict_form(predictor, name, saved(name, [item | {"label": "?"}])))["predictions"]
    records = [api.record(prediction) for prediction in (got, predictor.one(item))]
    assert "Zoë's" in str(records[0])
    assert [records[0].get(key) for key in ("input", "metadata")] == [
        records[1].get(key) for key in ("input", "metadata")
    ]


def test_fields_beside_the_file(api):
    predictor = api.deploy(nine_pets())
    fields = {"include": ["p_values"]}
    response = predict_form(predictor, "a.npz", npz(out=ROWS), columns={"probabilities": "out"}, **fields)
    assert answers(response) == answers(predictor.try_predict(*ROWS, **fields))


@pytest.mark.parametrize(
    "text",
    ["prediction\n1\n\n3\n", 'prediction\n1\n""\n', "prediction\r\n1\r\n \r\n3", "id,prediction\na,1\nb,\n"],
)
def test_a_blank_value_never_shifts_the_answers(api, text):
    predictor = api.deploy(nine_residuals())
    refused_at(predict_raw(predictor, "a.csv", text), 3, "prediction", mentions=["empty"])
    assert predictor.records() == []


@pytest.mark.parametrize(
    ("body", "text"),
    [
        (nine_residuals, "1\n2\n3\n"),
        (nine_residuals, "1\n2\nprediction\n3\n"),
        (nine_residuals, "a,1\nb,2\nid,prediction\nc,3\n"),
        (nine_residuals, "prediction\n1,5\n2,5\n"),
        (nine_residuals, "prediction\n"),
        (nine_residuals, ""),
        (nine_pets, "0.5,0.3,0.2\n0.1,0.1,0.8\n"),
    ],
)
def test_without_a_fitting_header_nothing_is_answered(api, body, text):
    problem(predict_raw(api.deploy(body()), "a.csv", text), 400, 422)


def test_arrays_appended_to_an_npy_are_not_dropped(api):
    problem(predict_raw(api.deploy(nine_pets()), "a.npy", npy(ROWS) * 2), 400, mentions=["more data"])


def test_an_npz_with_another_order_of_classes_is_refused(api):
    content = npz(probabilities=np.fliplr(ROWS), classes=PETS[::-1])
    problem(predict_raw(api.deploy(nine_pets()), "a.npz", content), 422, mentions=["order"])


def test_a_raw_workbook_is_unsupported(api):
    response = api.deploy(nine_residuals()).send(b"PK\x03\x04", {"Content-Type": "application/vnd.ms-excel"})
    problem(response, 415, mentions=["CSV"])
