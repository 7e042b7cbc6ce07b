"""The Open Inference Protocol, in plain JSON and bytes."""

import json
import struct

import numpy as np
import pytest

from tests.support.data import nine_pets, nine_residuals
from tests.support.keys import bearer, new_key, revoke
from tests.support.projects import erase, new_team
from tests.support.replies import ok, problem

LENGTH = "Inference-Header-Content-Length"


def tensor(name, values, datatype="FP64", **changes):
    array = np.array(values, object)
    return {
        "name": name,
        "shape": array.shape,
        "datatype": datatype,
        "data": array.ravel().tolist(),
    } | changes


def path_of(predictor):
    return f"/v2/models/{predictor.name}/versions/{predictor.model}"


def infer(predictor, body, headers=None):
    return predictor.api.send("POST", f"{path_of(predictor)}/infer", body, headers)


def outputs(reply):
    return {output["name"]: output["data"] for output in ok(reply)["outputs"]}


def binary(*parts):
    """Gives a body and its headers, from descriptions with their bytes."""
    inputs = [described | {"parameters": {"binary_data_size": len(data)}} for described, data in parts]
    text = json.dumps({"inputs": inputs}).encode()
    return b"".join([text, *(data for _, data in parts)]), {LENGTH: str(len(text))}


ROW = tensor("probabilities", [[0.5, 0.5, 0]])
BINARY_ROW = {"name": "probabilities", "shape": [1, 3], "datatype": "FP32"}, struct.pack("<3f", 0.5, 0.5, 0)
BINARY_ID = {"name": "id", "shape": [1], "datatype": "BYTES"}


def test_an_answer_is_recorded_once_and_can_be_labelled_replayed_and_erased(api):
    team = new_team(api)
    predictor, retry = team.deploy(nine_pets(model_version="org/pets 1")), {"Idempotency-Key": "k"}
    texts = [tensor("id", ["007"], "BYTES"), tensor("unit", [[17]], "INT64")]
    body = {"id": "call-1", "inputs": [ROW, *texts, tensor("metadata", ['{"a": 1}'], "BYTES")]}
    first, again = (infer(predictor, body, retry) for _ in range(2))
    (record,) = predictor.records()
    assert outputs(first) == {
        "set": [True, True, False],
        "condition": ["ok"],
        "action": ["accept"],
        "id": [record["id"]],
    }
    assert (again.content, again.headers["Idempotent-Replayed"]) == (first.content, "true")
    assert ok(first) | {"outputs": None} == {
        "model_name": predictor.name,
        "model_version": "org/pets 1",
        "id": "call-1",
        "parameters": {
            "revision": 1,
            "calibration_id": predictor.calibration["id"],
            "alpha": 0.2,
            "classes": '["cat","dog","fox"]',
        },
        "outputs": None,
    }
    assert (record["item_id"], record["input"]["metadata"], record["created_by"]) == (
        "007",
        {"a": 1},
        team.key["name"],
    )
    assert ok(predictor.try_outcomes([{"item_id": "007", "label": "cat"}]))["recorded"] == 1
    assert team.get(f"/v1/predictions/{record['id']}/replay")["matches"]
    problem(infer(predictor, {"inputs": [ROW]}, retry), 422, code="idempotency_key_reused")

    for method, ending in (("GET", ""), ("GET", "/ready"), ("POST", "/infer")):
        problem(api.send(method, path_of(predictor) + ending, body), 404)
    team.client.delete(predictor.path)
    assert infer(predictor, body, retry).content == first.content
    problem(infer(predictor, body), 410, code="retired")
    problem(team.client.get(f"/v2/models/{predictor.name}/ready"), 410, code="retired")
    assert erase(team, unit="17")["predictions"] == 1
    problem(infer(predictor, body, retry), 410, code="erased")


@pytest.mark.one_database
def test_a_version_is_never_guessed(api):
    old = api.deploy(nine_residuals())
    new = api.deploy(nine_residuals(alpha=0.5), old.name)
    body, path = {"inputs": [tensor("prediction", [0])]}, f"/v2/models/{old.name}"
    assert [outputs(infer(each, body))["upper"] for each in (old, new)] == [[8], [5]]
    problem(api.send("POST", f"{path}/infer", body), 422, mentions=["model_version is required"])
    assert outputs(api.send("POST", f"{path}/infer", body | {"model_version": old.model}))["upper"] == [8]
    problem(api.send("POST", f"{path}/versions/1/infer", body), 409, mentions=[old.model, new.model])
    assert api.get(path)["versions"] == [new.model, old.model]


@pytest.mark.one_database
def test_keys_paths_and_methods_fail_in_the_protocols_form(api):
    predictor, key = api.deploy(nine_pets()), new_key(api, "predict")
    ok(infer(predictor, {"inputs": [ROW]}, bearer(key)))
    revoke(api, key)
    problem(infer(predictor, {"inputs": [ROW]}, bearer(key)), 401)
    problem(api.client.get("/v2/repository/index"), 404)
    problem(api.client.get(f"{path_of(predictor)}/infer"), 405)
    problem(api.client.post("/v2/health/live"), 405)


@pytest.mark.one_database
@pytest.mark.parametrize(
    ("body", "said"),
    [
        ({}, "inputs is required"),
        ({"inputs": [ROW, ROW]}, "probabilities is given more than once"),
        ({"inputs": [ROW, tensor("units", ["a"], "BYTES")]}, "'units', which is none of"),
        ({"inputs": [tensor("prediction", [1])]}, "needs a tensor called probabilities"),
        ({"inputs": [ROW | {"shape": [2, 3]}]}, "must have the 6 values"),
        ({"inputs": [ROW | {"data": [[0.5], [0.5, 0]]}]}, "must have the 3 values"),
        ({"inputs": [ROW | {"shape": [-1, 3]}]}, "inputs[0].shape[0]"),
        ({"inputs": [ROW | {"shape": [0, 3], "data": []}]}, "no rows"),
        ({"inputs": [ROW | {"shape": [1, 1, 3]}]}, "one entry a row"),
        ({"inputs": [ROW | {"shape": []}]}, "one entry a row"),
        ({"inputs": [ROW | {"datatype": "BF16"}]}, "send one of BOOL"),
        ({"inputs": [ROW | {"datatype": "INT8", "data": [300, 0, 0]}]}, "INT8 cannot hold"),
        ({"inputs": [ROW | {"data": [0.5, "x", 0]}]}, "probabilities[1]"),
        ({"inputs": [ROW | {"data": [float("nan"), 0.5, 0]}]}, "finite"),
        ({"inputs": [ROW | {"datatype": "FP16", "data": [1e9, 0.5, 0]}]}, "finite"),
        ({"inputs": [tensor("probabilities", [[1, 0, 0], [2, 0, 0]])]}, "items[1].probabilities"),
        ({"inputs": [tensor("probabilities", [[1, 0, 0]] * 999 + [[2, 0, 0]])]}, "items[999].probabilities"),
        ({"inputs": [tensor("probabilities", [[0.5, 0.5]])]}, "items[0].probabilities"),
        ({"inputs": [ROW, tensor("id", ["a", "b"], "BYTES")]}, "id has 2 rows"),
        ({"inputs": [ROW, tensor("classes", ["dog", "cat", "fox"], "BYTES")]}, "in their order"),
        ({"inputs": [ROW], "outputs": [{"name": "lower"}]}, "'lower', which is none of set"),
        ({"inputs": [ROW], "outputs": [{"name": "set", "parameters": {"classification": 1}}]}, "extensions"),
        ({"outputs": [tensor("predict", [[1]], "INT64")]}, "holds labels"),
        ({"outputs": [tensor("predict", [[1, 0, 0]], "INT64")]}, "holds labels"),
        ({"outputs": [tensor("predict", [0.5, 0.5, 0])]}, "a column for each of the 3 classes"),
        ({"outputs": [ROW | {"name": "a"}, ROW | {"name": "b"}]}, "'a' [1, 3], 'b' [1, 3]"),
    ],
)
def test_a_bad_request_is_refused_by_name_and_records_nothing(api, body, said):
    predictor = api.deploy(nine_pets())
    assert "file" not in problem(infer(predictor, body), 422, mentions=[said])["error"]
    assert predictor.records() == []


@pytest.mark.one_database
@pytest.mark.parametrize(
    "sent",
    [
        [tensor("predict", [[2]], "INT64"), ROW | {"name": "predict_proba"}],
        [ROW | {"name": "dense_1"}, tensor("id", ["a"], "BYTES")],
        [tensor("label", [1], "INT64"), ROW | {"data": [[0.5, 0.5, 0]]}],
        [tensor("logits", [[3, 3, -1000]], "FP32")],
    ],
)
def test_a_classifiers_reply_is_a_request(api, sent):
    reply = {"model_name": "pets", "model_version": "v1", "id": None, "parameters": None, "outputs": sent}
    assert outputs(infer(api.deploy(nine_pets()), reply))["set"] == [True, True, False]


@pytest.mark.one_database
def test_a_regressors_reply_is_a_request(api):
    predictor, other = api.deploy(nine_residuals()), tensor("other", [[0.0]])
    for sent in ([other, tensor("predict", [[10]])], [tensor("output-1", [10], "FP32")]):
        assert outputs(infer(predictor, {"outputs": sent}))["lower"] == [2]
    problem(infer(predictor, {"outputs": [other, tensor("more", [1])]}), 422, mentions=["`predict`"])
    problem(
        infer(predictor, {"outputs": [tensor("predict", [[1, 2]])]}), 422, mentions=["items[0].prediction"]
    )


@pytest.mark.one_database
def test_bytes_that_do_not_fit_their_description_are_refused(api):
    predictor = api.deploy(nine_pets())
    body, headers = binary(BINARY_ROW, (BINARY_ID, b"\2\0\0\0\xc3\xa9"))
    ok(infer(predictor, body, headers))
    for sent in (body[:-1], headers), (body + b"\0", headers), (body, {}), (body, {LENGTH: "-1"}):
        problem(infer(predictor, *sent), 400)
    for data, said in (
        (b"\3\0\0\0a", "1 values"),
        (b"\1\0", "1 values"),
        (b"\1\0\0\0\xe9", "id[0] must be UTF-8"),
    ):
        problem(infer(predictor, *binary(BINARY_ROW, (BINARY_ID, data))), 422, mentions=[said])
    problem(infer(predictor, *binary((BINARY_ROW[0], b"\0" * 11))), 422, mentions=["3 values"])
    assert [record["item_id"] for record in predictor.records()] == ["é"]
    for broken in (body[:at] + bytes([body[at] ^ 1]) + body[at + 1 :] for at in range(len(body))):
        assert infer(predictor, broken, headers).status_code in (200, 400, 413, 422), broken


def test_the_limits_hold_before_any_data_is_read(in_process):
    predictor = in_process(max_items=5).api.deploy(nine_pets())
    problem(
        infer(predictor, {"inputs": [ROW | {"shape": [10**12, 3]}]}), 413, mentions=["COVERSET_MAX_ITEMS"]
    )
    problem(infer(predictor, {"inputs": [ROW | {"shape": [1, 10**12]}]}), 413)
    problem(infer(predictor, {"inputs": [{}] * 2_000_000}), 413, mentions=["100 tensors"])
    problem(infer(predictor, {"inputs": [ROW | {"shape": [1] * 200_000}]}), 413)
    problem(infer(predictor, {"inputs": [ROW | {"data": [0] * 2_000_000}]}), 422, mentions=["3 values"])
