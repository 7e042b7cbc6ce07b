"""Calibrations as stored records: identity, examples, listing, immutability."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.data import PETS, nine_pets, nine_residuals, regression, unique, with_column, with_example
from tests.support.replies import ok, problem


def examples_of(api, calibration, **query):
    return api.all(f"/v1/calibrations/{calibration['id']}/examples", **query)


def by_name(body):
    named = [dict(zip(PETS, example["probabilities"], strict=True)) for example in body["examples"]]
    return with_column(body, "probabilities", named)


def as_pairs(body):
    named = [example["probabilities"] for example in by_name(body)["examples"]]
    pairs = [[{"label": name, "score": p} for name, p in reversed(row.items())] for row in named]
    return with_column(body, "probabilities", pairs)


SAME_CONTENT = {
    "a retry": lambda body: body,
    "another description": lambda body: body | {"description": "second try"},
    "fields reordered": lambda body: dict(reversed(body.items())),
    "the score as an object": lambda body: body | {"score": {"name": "lac"}},
    "outputs by name": by_name,
    "outputs as pairs": as_pairs,
    "an unused output": lambda body: with_column(body, "prediction", range(9)),
}
OTHER_CONTENT = {
    "alpha": lambda body: body | {"alpha": 0.21},
    "model": lambda body: body | {"model_version": unique("model")},
    "label": lambda body: with_example(body, 0, label="dog"),
    "last bit": lambda body: with_example(body, 0, probabilities=[0.9375, 0.03125, 0.03125000000000001]),
    "ids": lambda body: with_column(body, "id", "abcdefghi"),
    "groups": lambda body: with_column(body, "group", "aaaabbbbb"),
    "units": lambda body: with_column(body, "unit", "abcdefghi"),
    "class order": lambda body: body | {"classes": ["dog", "cat", "fox"]},
}


@pytest.mark.parametrize("change", SAME_CONTENT.values(), ids=SAME_CONTENT)
def test_the_same_content_returns_the_existing_record(api, change):
    body = nine_pets()
    first = api.calibrate(body)
    assert ok(api.try_calibrate(change(body)), 200) == first
    assert api.all("/v1/calibrations", model_version=body["model_version"]) == [first]


def test_declaring_the_classes_makes_another_calibration_which_later_uploads_follow(api):
    body = nine_pets()
    undeclared = {field: value for field, value in by_name(body).items() if field != "classes"}
    first, second = api.calibrate(undeclared), api.calibrate(body)
    assert first["digest"] != second["digest"]
    assert ok(api.try_calibrate(undeclared), 200) == second


@pytest.mark.parametrize("change", OTHER_CONTENT.values(), ids=OTHER_CONTENT)
def test_other_content_is_another_calibration(api, change):
    body = nine_pets()
    first, second = api.calibrate(body), api.calibrate(change(body))
    assert re.fullmatch(r"sha256:[0-9a-f]{64}", second["digest"])
    assert first["digest"] != second["digest"]
    assert first["id"] != second["id"]


def test_the_digest_sees_where_one_id_ends_and_the_next_begins(api):
    body = regression([{"prediction": 0, "label": 1}] * 2)
    first, second = (api.calibrate(with_column(body, "id", ids)) for ids in (["ab", "c"], ["a", "bc"]))
    assert first["digest"] != second["digest"]


def test_the_digest_is_the_same_on_every_installation(in_process, postgres):
    body = nine_pets()
    digests = {in_process(kind).api.calibrate(body)["digest"] for kind in ("sqlite", "postgresql")}
    assert len(digests) == 1


def test_racing_retries_store_one_calibration(api):
    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(api.try_calibrate, [nine_pets()] * 8))
    assert sorted(response.status_code for response in responses) == [200] * 7 + [201]
    assert len({response.json()["id"] for response in responses}) == 1


def test_examples_come_back_whole_with_their_scores(api):
    body = with_column(nine_pets(), "id", range(90, 81, -1))
    body = with_column(with_column(body, "group", "aaaabbbbb"), "unit", "rstuvwxyz")
    stored = examples_of(api, api.calibrate(body))
    for i, (sent, example) in enumerate(zip(body["examples"], stored, strict=True), start=1):
        assert example.items() >= (sent | {"id": str(sent["id"]), "score": i / 16}).items()


def test_examples_without_ids_are_named_by_position(api):
    stored = examples_of(api, api.calibrate(nine_residuals()), limit=4)
    assert [(example["id"], example["score"]) for example in stored] == [(str(i), i + 1) for i in range(9)]


def test_a_large_calibration_pages_in_upload_order(api):
    labels = [i * 7919 % 20_011 for i in range(20_011)]
    calibration = api.calibrate(regression([{"prediction": 0, "label": label} for label in labels]))
    assert calibration["threshold"] == calibration["k"] - 1
    assert [example["label"] for example in examples_of(api, calibration, limit=997)] == labels


@pytest.mark.one_database
def test_ids_on_only_some_examples_are_refused(api):
    problem(api.try_calibrate(with_example(nine_residuals(), 4, id="lonely")), 422, mentions=["id"])


@pytest.mark.parametrize(("field", "code"), [("id", "duplicate_id"), ("unit", "repeated_unit")])
@pytest.mark.parametrize("twice", [("patient-7", "patient-7"), (4711, "4711")])
@pytest.mark.one_database
def test_a_repeated_id_or_unit_is_named(api, field, code, twice):
    body = with_column(nine_residuals(), field, [twice[0], *"abcdefg", twice[1]])
    problem(api.try_calibrate(body), 422, code=code, mentions=[twice[1]])
    assert api.all("/v1/calibrations", model_version=body["model_version"]) == []


@pytest.mark.parametrize("method", ["PUT", "PATCH", "DELETE"])
def test_a_calibration_cannot_be_changed_or_deleted(api, method):
    calibration = api.calibrate(nine_residuals())
    path = f"/v1/calibrations/{calibration['id']}"
    response = api.send(method, path, {"alpha": 0.5})
    problem(response, 405)
    assert "GET" in response.headers["allow"]
    assert api.get(path) == calibration


@pytest.mark.parametrize("path", ["cal_missing", "cal_missing/examples"])
def test_an_unknown_calibration_is_not_found(api, path):
    problem(api.client.get(f"/v1/calibrations/{path}"), 404, mentions=["cal_missing"])
