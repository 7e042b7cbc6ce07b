"""Limits hold for what a file expands to, however small it is when sent."""

import gzip

import numpy as np
import pyarrow as pa
import pytest

from tests.support.data import classification, nine_residuals
from tests.support.files import (
    WRITERS,
    arrow,
    npy,
    npz,
    parquet,
    predict_form,
    predict_raw,
    saved,
    upload,
    with_part,
)
from tests.support.replies import ok, problem

LIMITS = {
    "max_file_bytes": 40_000,
    "max_predict_bytes": 20_000,
    "max_examples": 12,
    "max_items": 5,
    "max_classes": 4,
}


@pytest.fixture
def api(in_process):
    return in_process(**LIMITS).api


def swelling(size):
    """Files of one row that expand to over `size` bytes."""
    row = {"prediction": [1.0], "label": [2.0]}
    return [
        ("a.csv.gz", gzip.compress(b"prediction,label\n1,2" + b"\n" * size)),
        ("a.jsonl.gz", gzip.compress(b'{"prediction": 1, "label": 2}' + b"\n" * size)),
        ("a.json.gz", gzip.compress(b'[{"prediction": 1, "label": 2}' + b" " * size + b"]")),
        (
            "a.xlsx",
            with_part(saved("a.xlsx", [{"prediction": 1}]), "xl/theme/theme1.xml", lambda _: b" " * size),
        ),
        ("a.feather", arrow(row | {"id": ["a" * size]}, compression="zstd")),
        ("a.arrows", arrow(row | {"id": ["a" * size]}, pa.ipc.new_stream, compression="lz4")),
        ("a.npz", npz(np.savez_compressed, **row, id=np.array(["a"], f"U{size // 4}"))),
        ("a.parquet", parquet(row | {"id": ["a" * size]}, compression="zstd")),
        ("a.parquet", parquet(row | {"prediction": [[0.0] * (size // 8 + 1)]})),
    ]


def test_expanded_bytes_of_examples(api):
    for name, content in [*swelling(40_000), ("a.csv", b"prediction,label\n1,2" + b"\n" * 40_000)]:
        assert len(content) < 5000 or name == "a.csv"
        problem(upload(api, nine_residuals(), name, content), 413, mentions=["COVERSET_MAX_FILE_BYTES"])
    ok(
        upload(
            api, nine_residuals(), "a.csv.gz", gzip.compress(b"prediction,label\n1,2".ljust(40_000, b"\n"))
        ),
        201,
    )


@pytest.mark.parametrize("send", [predict_form, predict_raw])
def test_expanded_bytes_of_items(api, send):
    predictor = api.deploy(nine_residuals())
    for name, content in swelling(20_000):
        problem(send(predictor, name, content), 413, mentions=["COVERSET_MAX_PREDICT_BYTES"])
    problem(send(predictor, "a.npy", npy(np.zeros(6))), 413, mentions=["COVERSET_MAX_ITEMS"])


@pytest.mark.parametrize("name", WRITERS)
def test_rows(api, name):
    predictor, row = api.deploy(nine_residuals()), {"prediction": 1, "label": 2}
    assert ok(upload(api, nine_residuals(), name, saved(name, [row] * 12)), 201)["n"] == 12
    problem(
        upload(api, nine_residuals(), name, saved(name, [row] * 13)), 413, mentions=["COVERSET_MAX_EXAMPLES"]
    )
    assert len(ok(predict_raw(predictor, name, saved(name, [row] * 5)))["predictions"]) == 5
    problem(predict_raw(predictor, name, saved(name, [row] * 6)), 413, mentions=["COVERSET_MAX_ITEMS"])


@pytest.mark.parametrize("name", ["a.csv.gz", "wide.parquet", "compressed.npz"])
def test_classes_that_the_file_names(api, name):
    def send(count):
        rows = [{"probabilities": [1 / count] * count, "label": 0}]
        return upload(api, classification(rows, None), name, saved(name, rows, range(count)))

    ok(send(4), 201)
    problem(send(5), 413, mentions=["COVERSET_MAX_CLASSES"])
