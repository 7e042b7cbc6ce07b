"""Each limit admits its own value, and refuses one more with a 413."""

import json
import socket

import pytest

from tests.support.data import classification, nine_pets, nine_residuals, regression
from tests.support.replies import ok, problem

LIMITS = {
    "max_calibration_bytes": 4000,
    "max_examples": 12,
    "max_predict_bytes": 1000,
    "max_items": 5,
    "max_classes": 4,
}


@pytest.fixture
def limited(shared_server):
    return shared_server(**LIMITS)


def padded(body, size, chunked):
    content = json.dumps(body).encode().ljust(size)
    return (content[i : i + 300] for i in range(0, size, 300)) if chunked else content


@pytest.mark.parametrize("chunked", [False, True])
def test_bytes_in_a_calibration(limited, chunked):
    ok(limited.api.try_calibrate(padded(nine_residuals(), 4000, chunked)), 201)
    problem(limited.api.try_calibrate(padded(nine_residuals(), 4001, chunked)), 413)


@pytest.mark.parametrize("chunked", [False, True])
def test_bytes_in_a_prediction_request(limited, chunked):
    predictor = limited.api.deploy(nine_residuals())
    ok(predictor.send(padded(predictor.body(1), 1000, chunked)))
    problem(predictor.send(padded(predictor.body(1), 1001, chunked)), 413)
    assert len(predictor.records()) == 1


def test_examples(limited):
    example = {"prediction": 0, "label": 1}
    assert limited.api.calibrate(regression([example] * 12))["n"] == 12
    problem(limited.api.try_calibrate(regression([example] * 13)), 413, mentions=["12"])


def test_items(limited):
    predictor = limited.api.deploy(nine_pets())
    assert len(predictor.predict(*[[1, 0, 0]] * 5)) == 5
    problem(predictor.try_predict(*[[1, 0, 0]] * 6), 413, mentions=["5"])


@pytest.mark.parametrize("declared", [True, False])
def test_classes(limited, declared):
    def body(names):
        example = {"probabilities": dict.fromkeys(names, 1 / len(names)), "label": "a"}
        return classification([example], names if declared else None)

    limited.api.calibrate(body("abcd"))
    problem(limited.api.try_calibrate(body("abcde")), 413, mentions=["4"])


def test_by_default_a_request_holds_10_000_items(api):
    predictor = api.deploy(nine_residuals())
    last = predictor.predict(*range(10_000))[-1]
    assert api.record(last)["input"]["prediction"] == 9999
    problem(predictor.try_predict(*range(10_001)), 413)


@pytest.mark.parametrize(
    ("target", "framing", "start"),
    [
        ("POST /v1/calibrations", "Content-Length: 4001", ""),
        ("POST /v1/predictors/a/predict", "Content-Length: 1001", ""),
        ("PUT /v1/predictors/a", f"Content-Length: {2**30}", ""),
        ("POST /v1/calibrations", "Transfer-Encoding: chunked", f"1000\r\n{' ' * 0x1000}\r\n"),
        ("POST /v1/predictors/a/predict", "Transfer-Encoding: chunked", f"1000\r\n{' ' * 0x1000}\r\n"),
    ],
    ids=["calibration", "prediction", "revision", "chunked calibration", "chunked prediction"],
)
def test_the_refusal_does_not_wait_for_the_rest_of_the_body(limited, target, framing, start):
    head = [
        f"{target} HTTP/1.1",
        "Host: localhost",
        f"Authorization: Bearer {limited.admin_key}",
        "Content-Type: application/json",
        framing,
    ]
    with socket.create_connection(("127.0.0.1", limited.port), timeout=30) as connection:
        connection.sendall("\r\n".join([*head, "", start]).encode())
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")
