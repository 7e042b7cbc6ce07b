"""An Idempotency-Key on requests other than predictions."""

import json

import pytest

from tests.support.api import outcomes_of
from tests.support.data import named, nine_pets, nine_residuals, unique
from tests.support.keys import bearer, new_key
from tests.support.load import at_once
from tests.support.replies import ok, problem
from tests.support.trail import archive

RECEIPTS = "SELECT receipt FROM receipts"


def outcomes(api):
    predictor = api.deploy(nine_residuals())
    predictions = predictor.predict(1)
    body = {"outcomes": outcomes_of(predictions, [1]), "on_unknown": "skip"}
    return "POST", f"{predictor.path}/outcomes", body, lambda: predictor.label(predictions, [2])


def unchanged_outcomes(api):
    *request, correct = outcomes(api)
    ok(api.send(*request))
    return *request, correct


def calibration(api):
    return "POST", "/v1/calibrations", nine_residuals(), lambda: None


def comparison(api):
    body = named(nine_pets())
    body["scores"] = [body.pop("score")]
    return "POST", "/v1/comparisons", body, lambda: None


def recalibration(api):
    predictor = api.deploy(nine_residuals())
    predictor.label(predictor.predict(*range(9)), range(9))
    return "POST", f"{predictor.path}/recalibrate", {}, lambda: predictor.label(predictor.predict(1), [5])


def review(api):
    prediction = api.deploy(nine_pets(), policy={"max_size": 1, "on_oversized": "review"}).one([0.5, 0.5, 0])
    return "POST", f"/v1/reviews/{prediction['id']}", {"label": "cat", "note": "private"}, lambda: None


def revision(api):
    name, body = unique("predictor"), {"calibration_id": api.calibrate(nine_residuals())["id"]}
    path = f"/v1/predictors/{name}"
    return "PUT", path, body, lambda: (api.deploy(nine_residuals(), name), api.client.delete(path))


def unchanged_revision(api):
    *request, change = revision(api)
    ok(api.send(*request), 201)
    return *request, change


def retirement(api):
    predictor = api.deploy(nine_residuals())
    return "DELETE", predictor.path, None, predictor.put


def revocation(api):
    return "DELETE", f"/v1/keys/{new_key(api, 'audit')['id']}", None, lambda: None


# Each gives a request, and what may happen between it and its retry.
REQUESTS = [
    *(outcomes, unchanged_outcomes, calibration, comparison, recalibration),
    *(review, revision, unchanged_revision, retirement, revocation),
]


def seen(reply):
    return reply.status_code, reply.content, reply.headers.get("location"), reply.headers.get("etag")


@pytest.mark.parametrize("make", REQUESTS)
def test_a_retry_gets_the_first_reply_and_undoes_nothing(server, api, replica, make):
    *request, meanwhile = make(api)
    key = unique("key")
    racing = at_once(lambda each: each.api.send(*request, {"Idempotency-Key": key}), [server, replica] * 3)
    (first,) = [reply for reply in racing if "idempotent-replayed" not in reply.headers]
    assert first.is_success, first.text
    meanwhile()
    before = server.database.counts()
    late = replica.api.send(*request, {"Idempotency-Key": f'"{key}"'})
    assert late.headers["idempotent-replayed"] == "true"
    assert {seen(reply) for reply in (*racing, late)} == {seen(first)}

    method, path, body = request
    if body is not None:
        other = api.send(method, path, json.dumps(body) + " ", {"Idempotency-Key": key})
        problem(other, 422, code="idempotency_key_reused")
    assert server.database.counts() == before
    assert not any(b"private" in row[0] for row in server.database.execute(RECEIPTS))


def test_every_route_that_stores_without_handling_a_secret_takes_a_key(shared_server):
    paths = shared_server().api.get("/openapi.json")["paths"]
    without = {
        f"{method} {path}"
        for path, operations in paths.items()
        for method, operation in operations.items()
        if method != "get" and "idempotency-key" not in [p["name"] for p in operation.get("parameters", ())]
    }
    assert without == {f"post /v1/{name}" for name in ("keys", "splits", "backtests", "erasures", "webhooks")}


def test_a_key_belongs_to_one_caller_and_one_path_and_covers_the_query(api):
    retry = {"Idempotency-Key": unique("key")}
    first, second = api.deploy(nine_residuals()), api.deploy(nine_residuals())
    other_caller = bearer(new_key(api, "calibrate"))
    for path, headers in [(first.path, retry), (second.path, retry), (first.path, retry | other_caller)]:
        reply = api.client.delete(path, headers=headers)
        assert (reply.status_code, "idempotent-replayed" in reply.headers) == (204, False)
    reply = api.client.delete(first.path, params={"model_version": first.model}, headers=retry)
    problem(reply, 422, code="idempotency_key_reused")


def test_a_refusal_does_not_use_up_the_key_and_a_retry_passes_if_match(api):
    predictor = api.deploy(nine_residuals())
    newer, retry = api.calibrate(nine_residuals()), {"Idempotency-Key": "k"}
    problem(api.try_put(predictor.name, newer, retry | {"If-Match": '"7"'}), 412)
    replies = [ok(api.try_put(predictor.name, newer, retry | {"If-Match": '"1"'})) for _ in range(2)]
    assert [reply["revision"] for reply in replies] == [2, 2]
    problem(api.try_put(predictor.name, newer, {"Idempotency-Key": '""'}), 422, loc=["Idempotency-Key"])


def test_a_retry_is_known_after_its_predictions_were_archived(serve, database, tmp_path):
    server = serve(database)
    requests = [make(server.api)[:3] for make in (outcomes, review, recalibration)]
    firsts = [seen(server.api.send(*request, {"Idempotency-Key": "k"})) for request in requests]
    assert archive(database, tmp_path)
    assert [seen(server.api.send(*request, {"Idempotency-Key": "k"})) for request in requests] == firsts
    server.verify()
