"""The protocol with Triton's client, and behind real model servers."""

import json
import os
import re
import signal
import subprocess
from contextlib import ExitStack, contextmanager

import httpx
import joblib
import numpy as np
import pytest
import tritonclient.http as triton
from sklearn import datasets, linear_model
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.support.data import classification, regression
from tests.support.environments import program
from tests.support.kinds import KINDS, by_field, deploy_kind, ends_of
from tests.support.manual import BLOCK, Reader
from tests.support.replies import ok
from tests.support.system import ROOT, free_port, wait_for_port, wait_until


def inputs_of(items, is_binary):
    for name, values in by_field(items).items():
        array = np.array([*map(json.dumps, values)] if name == "candidates" else values)
        array = array.astype(object) if array.dtype.kind == "U" else array
        tensor = triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
        yield tensor.set_data_from_numpy(array, binary_data=is_binary)


def texts(array):
    return [text.decode() if isinstance(text, bytes) else text for text in array]


def regions_of(answers, classes):
    if "interval" in answers[0]:
        lower, upper = zip(*(ends_of(answer, [np.inf, -np.inf]) for answer in answers), strict=True)
        return {"lower": list(lower), "upper": list(upper)}
    if classes is None:
        return {"set": [json.dumps(answer["set"], separators=(",", ":")) for answer in answers]}
    return {"set": [[name in answer["set"] for name in classes] for answer in answers]}


@pytest.mark.parametrize(("is_binary", "count"), [(False, 30), (True, 30), (True, 1100)])
@pytest.mark.parametrize("kind", KINDS)
def test_tritons_client_gets_what_was_recorded_in_the_shapes_that_metadata_gives(
    shared_server, kind, is_binary, count
):
    server = shared_server()
    (predictor, items), key = (
        deploy_kind(server.api, kind, count),
        {"Authorization": f"Bearer {server.admin_key}"},
    )
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        about = client.get_model_metadata(predictor.name, predictor.model, headers=key)
        asked = [
            triton.InferRequestedOutput(output["name"], binary_data=False) for output in about["outputs"]
        ]
        inputs = [*inputs_of(items, is_binary)]
        result = client.infer(
            predictor.name, inputs, predictor.model, None if is_binary else asked, headers=key
        )

    def described(tensors):
        return [(tensor["name"], tensor["datatype"], tensor["shape"][1:]) for tensor in tensors]

    assert described(result.get_response()["outputs"]) == described(about["outputs"])
    sent = described({"name": t.name(), "datatype": t.datatype(), "shape": list(t.shape())} for t in inputs)
    assert all(tensor in sent for tensor in described(about["inputs"]))

    records, classes = predictor.records(limit=1000)[::-1], predictor.calibration["classes"]
    for name in ("id", "condition", "action"):
        assert texts(result.as_numpy(name)) == [record[name] for record in records]
    for name, expected in regions_of(predictor.predict(*items), classes).items():
        assert texts(result.as_numpy(name).tolist()) == expected
        for level in range(len(records[0].get("by_alpha", ()))):
            at_alpha = regions_of([record["by_alpha"][level] for record in records], classes)
            assert texts(result.as_numpy(f"{name}_by_alpha")[:, level].tolist()) == at_alpha[name]
    if "best_guess" in KINDS[kind][2].get("policy", {}).values():
        guesses = [str(record.get("best_guess", "")) for record in records]
        assert [*map(str, texts(result.as_numpy("best_guess").tolist()))] == guesses
        assert result.as_numpy("spot_check").tolist() == ["spot_check" in record for record in records]


def test_tritons_client_reads_health_p_values_and_errors(shared_server):
    server = shared_server()
    (predictor, items), key = deploy_kind(server.api, "sets"), {"Authorization": f"Bearer {server.admin_key}"}
    inputs = [*inputs_of(items, is_binary=True)]
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        assert (client.is_server_live(), client.is_server_ready()) == (True, True)
        assert client.get_server_metadata(headers=key)["extensions"] == ["binary_tensor_data"]
        ready = [
            client.is_model_ready(predictor.name, model, headers=key) for model in ("", predictor.model, "x")
        ]
        assert ready == [True, True, False]
        asked = [triton.InferRequestedOutput("p_values"), triton.InferRequestedOutput("item_id", False)]
        result = client.infer(predictor.name, inputs, predictor.model, asked, headers=key)
        with pytest.raises(InferenceServerException, match=r"^\[401\] This needs a key"):
            client.infer(predictor.name, inputs, predictor.model)
    records = predictor.records()[::-1]
    assert result.as_numpy("p_values").tolist() == [record["p_values"] for record in records]
    assert texts(result.as_numpy("item_id")) == [item["id"] for item in items]


@contextmanager
def running(command, port, folder):
    programs = program("model-servers", "python").parent
    variables = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "DO_NOT_TRACK": "true"}
    with subprocess.Popen(command, cwd=folder, env=variables, start_new_session=True) as process:
        try:
            wait_for_port(process, port)
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
                yield client
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.slow
@pytest.mark.one_database
def test_mlservers_replies_pass_straight_through(api, tmp_path):
    X, y = datasets.load_iris(return_X_y=True)
    models = {
        "kind": linear_model.LogisticRegression(max_iter=1000).fit(X[::2], y[::2]),
        "size": linear_model.LinearRegression().fit(X[::2], y[::2] + X[::2, 0] ** 2),
    }
    for name, model in models.items():
        (folder := tmp_path / name).mkdir()
        joblib.dump(model, folder / "model.joblib")
        settings = {"name": name, "implementation": "mlserver_sklearn.SKLearnModel"}
        (folder / "model-settings.json").write_text(json.dumps(settings))
    port = free_port()
    settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port(), "metrics_endpoint": None}
    (tmp_path / "settings.json").write_text(json.dumps(settings | {"parallel_workers": 0}))

    held, new = X[1::2], X[::15]
    outputs = zip(models["kind"].predict_proba(held).tolist(), y[1::2].tolist(), strict=True)
    kind = api.deploy(
        classification([{"probabilities": p, "label": label} for p, label in outputs], range(3))
    )
    outputs = zip(models["size"].predict(held), y[1::2] + held[:, 0] ** 2, strict=True)
    size = api.deploy(regression([{"prediction": p, "label": label} for p, label in outputs]))

    with running(["mlserver", "start", "."], port, tmp_path) as mlserver:

        def through(name, predictor, *asked):
            wait_until(lambda: mlserver.get(f"/v2/models/{name}/ready").is_success, "the model to load")
            body = {"inputs": [{"name": "x", "shape": new.shape, "datatype": "FP64", "data": new.tolist()}]}
            body |= {"outputs": [{"name": output} for output in asked]} if asked else {}
            reply = mlserver.post(f"/v2/models/{name}/infer", json=body).raise_for_status()
            return api.send(
                "POST", f"/v2/models/{predictor.name}/versions/{predictor.model}/infer", reply.content
            )

        refused, sets = through("kind", kind), ok(through("kind", kind, "predict", "predict_proba"))
        intervals = ok(through("size", size))

    assert (refused.status_code, "holds labels" in refused.json()["error"]) == (422, True)
    expected = regions_of(kind.predict(*models["kind"].predict_proba(new).tolist()), range(3))
    assert sets["outputs"][0]["data"] == np.ravel(expected["set"]).tolist()
    expected = regions_of(size.predict(*models["size"].predict(new)), None)
    assert [output["data"] for output in intervals["outputs"][:2]] == [*map(pytest.approx, expected.values())]


@pytest.mark.slow
def test_the_manuals_recipes_run_against_mlserver_and_mlflow(serve, new_database, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reader = Reader(serve(new_database("sqlite"), admin_key=None))
    blocks = [*BLOCK.finditer((ROOT / "docs/model-servers.md").read_text())]
    reader.run(blocks[0], "the calibration")
    recipes = [block for block in blocks if block["marker"]]
    ports = {"8080": free_port(), "8081": free_port(), "5001": free_port()}

    def code_of(block):
        return re.sub("|".join(ports), lambda found: str(ports[found[0]]), block["code"])

    with ExitStack() as stack:
        for block in recipes:
            if block["language"] == "sh":
                port = ports["5001" if "mlflow" in block["code"] else "8080"]
                server = stack.enter_context(running(["bash", "-ec", code_of(block)], port, tmp_path))
                ready = "/ping" if port == ports["5001"] else "/v2/models/iris/ready"
                wait_until(lambda: server.get(ready).is_success, "the model to load")  # noqa: B023
            else:
                reader.check({**block.groupdict(), "code": code_of(block)}, "a recipe")
    assert [block["language"] for block in recipes] == ["sh", "python"] * 2
