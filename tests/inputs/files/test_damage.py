"""A damaged file is refused, or is by chance another valid file. It never breaks the server."""

import random

import pytest

from tests.support.data import nine_pets, with_column
from tests.support.files import npy, predict_raw, saved, upload
from tests.support.replies import ok, problem

NAMES = ["a.csv", "a.csv.gz", "a.jsonl", "wide.parquet", "lists.parquet", "a.npz", "compressed.npz"]
NAMES += ["a.json", "a.xlsx", "a.feather", "a.arrow", "a.arrows"]
CHECKSUMMED = ("a.csv.gz", "a.xlsx", "a.npz", "compressed.npz")


def flipped(content, count=200):
    rng = random.Random(0)
    for _ in range(count):
        damaged = bytearray(content)
        for _ in range(rng.choice([1, 1, 3])):
            damaged[rng.randrange(len(damaged))] ^= rng.choice([1 << rng.randrange(8), rng.randrange(1, 256)])
        yield bytes(damaged)


def cut(content):
    return [content[:size] for size in (*range(0, len(content), len(content) // 20), len(content) - 1)]


def is_refused(response):
    return response.is_error and problem(response, 400, 413, 415, 422)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_damaged_examples(api, name):
    body = with_column(nine_pets(), "id", list("abcdefghi"))
    content = saved(name, body["examples"])
    whole = ok(upload(api, body, name, content), 201)
    for damaged in cut(content):
        # Plain text that is cut at the end of a number is a shorter, valid file.
        assert is_refused(upload(api, body, name, damaged)) or name in ("a.csv", "a.jsonl")
    for damaged in flipped(content, 40 if name == "a.xlsx" else 200):  # Each workbook starts a process.
        if not is_refused(response := upload(api, body, name, damaged)):
            calibration = ok(response, 200, 201)
            assert calibration["n"] == 9 or name not in CHECKSUMMED
            assert calibration["threshold"] == whole["threshold"] or name not in CHECKSUMMED


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_text_cut_inside_a_row(api, name):
    content = saved(name, nine_pets()["examples"])
    assert is_refused(upload(api, nine_pets(), name, content[: content.rindex(b",")]))


def test_a_damaged_npy(api):
    predictor, content = api.deploy(nine_pets()), npy([[0.5, 0.25, 0.25]] * 3)
    for damaged in cut(content):
        assert is_refused(predict_raw(predictor, "a.npy", damaged))
    for damaged in flipped(content):
        if not is_refused(response := predict_raw(predictor, "a.npy", damaged)):
            assert len(ok(response)["predictions"]) == 3


def test_a_form_that_is_cut_short(api):
    request = api.client.build_request("POST", "/", files={"file": ("a.csv", "prediction,label\n1,2\n")})
    headers = {"Content-Type": request.headers["Content-Type"]}
    problem(api.send("POST", "/v1/calibrations", request.read()[:-20], headers), 400, mentions=["cut short"])
