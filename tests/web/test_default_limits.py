"""Input just past each default limit is refused by a server whose memory is capped."""

import gzip
import json
import resource
from pathlib import Path

import pytest

from tests.support.data import classification, nine_residuals
from tests.support.files import upload
from tests.support.replies import problem
from tests.support.server import Server

MIB = 1 << 20
pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="The memory cap needs Linux.")


def status_bytes(server, field):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) * 1024


@pytest.fixture(scope="module")
def capped():
    with Server(cold=True) as server:
        server.api.deploy(nine_residuals(model_version="m"), "p").one(1)
        # Room for the largest body that is allowed, but not for two copies of it.
        cap = status_bytes(server, "VmData") + 900 * MIB
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))
        yield server
        assert "Unexpected error" not in server.logs()
        assert server.api.deploy(nine_residuals()).one(1)["id"]


def spaces(size):
    for start in range(0, size, MIB):
        yield b" " * min(MIB, size - start)


@pytest.mark.parametrize("chunked", [False, True], ids=["declared", "chunked"])
@pytest.mark.parametrize(
    ("path", "kind", "mebibytes"),
    [
        ("/v1/keys", "application/json", 1),
        ("/v1/predictors/p/predict", "application/json", 64),
        ("/v1/predictors/p/outcomes", "application/json", 128),
        ("/v1/calibrations", "application/json", 128),
        ("/v1/calibrations", "multipart/form-data; boundary=b", 512),
    ],
)
def test_bytes(capped, path, kind, mebibytes, chunked):
    size = mebibytes * MIB + 1
    headers = {"Content-Type": kind} | ({} if chunked else {"Content-Length": str(size)})
    problem(capped.api.send("POST", path, spaces(size), headers), 413, code="too_large")


@pytest.mark.parametrize("chunked", [False, True], ids=["declared", "chunked"])
@pytest.mark.parametrize(
    ("path", "fields", "noun", "row", "limit"),
    [
        ("/v1/predictors/p/predict", {"model_version": "m"}, "items", {"prediction": 1}, 10_000),
        ("/v1/predictors/p/outcomes", {}, "outcomes", {"item_id": "a", "label": 1}, 1_000_000),
        (
            "/v1/calibrations",
            nine_residuals(model_version="m"),
            "examples",
            {"prediction": 1, "label": 1},
            2_000_000,
        ),
    ],
    ids=["items", "outcomes", "examples"],
)
def test_rows(capped, path, fields, noun, row, limit, chunked):
    rows = ",".join([json.dumps(row)] * (limit + 1))
    body = json.dumps(fields | {noun: ["ROWS"]}).replace('"ROWS"', rows).encode()
    response = capped.api.send("POST", path, iter([body]) if chunked else body)
    problem(response, 413, mentions=[f"COVERSET_MAX_{noun}"])


def test_a_body_full_of_empty_items(capped):
    body = b'{"model_version": "m", "items": [' + b"{}," * (21 * MIB) + b"{}]}"
    problem(capped.api.send("POST", "/v1/predictors/p/predict", body), 413, mentions=["COVERSET_MAX_ITEMS"])


def test_a_body_full_of_empty_examples_or_of_units(capped):
    head = b'{"model_version": "m", "score": "absolute_residual", "alpha": 0.1, "examples": ['
    problem(capped.api.try_calibrate(head + b"{}," * (21 * MIB) + b"{}]}"), 413)
    body = b'{"fractions": {"a": 0.5, "b": 0.5}, "units": [' + b"1," * (21 * MIB) + b"1]}"
    problem(capped.api.send("POST", "/v1/splits", body), 413)


def test_classes(capped):
    body = classification([{"probabilities": [1] + [0] * 50_000, "label": 0}], range(50_001))
    problem(capped.api.try_calibrate(body), 413, mentions=["COVERSET_MAX_CLASSES"])


def test_rows_of_a_file(capped):
    content = gzip.compress(b"prediction,label\n" + b"1,2\n" * 2_000_001, 1)
    problem(
        upload(capped.api, nine_residuals(), "a.csv.gz", content), 413, mentions=["COVERSET_MAX_EXAMPLES"]
    )


def test_expanded_bytes_of_a_file(capped):
    content = gzip.compress(b"prediction,label\n1,2") + gzip.compress(b"\n" * MIB) * 512
    problem(
        upload(capped.api, nine_residuals(), "a.csv.gz", content), 413, mentions=["COVERSET_MAX_FILE_BYTES"]
    )
