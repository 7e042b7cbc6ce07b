"""A retry gets the first reply and stores nothing."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from app.storage.record_keys import key_at
from tests.support.data import nine_pets, nine_residuals, simulated, unique
from tests.support.keys import bearer, new_key, through
from tests.support.load import at_once
from tests.support.replies import ok, problem
from tests.support.system import wait_until


def keyed(key="order-1"):
    return {"Idempotency-Key": key}


def is_replay(response):
    ok(response)
    return response.headers.get("idempotent-replayed") == "true"


def assert_replays(response, first):
    assert (is_replay(first), is_replay(response)) == (False, True)
    assert response.content == first.content


def test_racing_retries_on_two_replicas_store_one_request(api, replica):
    here = api.deploy(nine_residuals())
    both, keys = [here, through(replica, here)], 12

    def send(attempt):
        key, predictor = attempt
        return predictor.send(predictor.body(key, key), keyed(f"k{key}"))

    for start in range(0, keys, 3):
        replies = at_once(send, [(key, p) for p in both * 3 for key in range(start, start + 3)])
        for retries in (replies[i::3] for i in range(3)):
            assert sorted(map(is_replay, retries)) == [False] + [True] * 5
            assert len({reply.content for reply in retries}) == 1
    assert sorted(r["input"]["prediction"] for r in here.records()) == sorted([*range(keys)] * 2)


def test_of_racing_bodies_with_one_key_one_wins(api, replica):
    here = api.deploy(nine_residuals())
    attempts = list(enumerate([here, through(replica, here)] * 4))
    replies = at_once(lambda pair: pair[1].send(here.body(pair[0]), keyed()), attempts)
    (record,) = here.records()
    assert not is_replay(replies.pop(int(record["input"]["prediction"])))
    for reply in replies:
        problem(reply, 422, code="idempotency_key_reused")


def test_a_key_belongs_to_one_predictor_and_one_caller(api):
    body = nine_residuals()
    predictors = [api.deploy(body), api.deploy(body | {"alpha": 0.5})]
    callers = [{}, *(bearer(new_key(api, "predict", name=unique("caller"))) for _ in range(2))]
    attempts = [(predictor, caller | keyed()) for predictor in predictors for caller in callers]
    firsts = [predictor.send(predictor.body(1), headers) for predictor, headers in attempts]
    for (predictor, headers), first in zip(attempts, firsts, strict=True):
        assert_replays(predictor.send(predictor.body(1), headers), first)
    assert [len(predictor.records()) for predictor in predictors] == [3, 3]


def test_a_retry_is_known_after_its_api_key_was_rotated(api):
    predictor, name, retry = api.deploy(nine_residuals()), unique("caller"), keyed()
    first, again = (
        predictor.send(predictor.body(1), bearer(new_key(api, "predict", name=name)) | retry)
        for _ in range(2)
    )
    assert_replays(again, first)


def test_a_form_is_the_same_under_a_new_boundary(api):
    predictor = api.deploy(nine_residuals())

    def send(content):
        form = {"data": {"model_version": predictor.model}, "files": {"file": ("a.csv", content)}}
        return api.client.post(f"{predictor.path}/predict", headers=keyed(), **form)

    first, second = send(b"prediction\n1\n2\n"), send(b"prediction\n1\n2\n")
    assert first.request.headers["content-type"] != second.request.headers["content-type"]
    assert_replays(second, first)
    problem(send(b"prediction\n1\n3\n"), 422, code="idempotency_key_reused")


def test_the_first_reply_outlives_its_revision_and_its_predictor(api):
    predictor = api.deploy(nine_residuals())
    body = predictor.body(1)
    first = predictor.send(body, keyed())
    api.deploy(nine_residuals(model_version=predictor.model, alpha=0.5), predictor.name)
    assert predictor.reply(1)["revision"] == 2
    assert_replays(predictor.send(body, keyed()), first)
    assert api.client.delete(predictor.path).status_code == 204
    assert_replays(predictor.send(body, keyed()), first)
    problem(predictor.send(body, keyed("new")), 410)


@pytest.mark.parametrize(
    ("score", "rule", "fields"),
    [
        ("aps", {}, {}),
        ("aps", {}, {"include": ["p_values"]}),
        ("lac", {}, {"include": ["p_values"]}),
        ("lac", {"tie_rule": "randomized"}, {}),
    ],
)
def test_random_draws_and_p_values_come_back_the_same(api, replica, score, rule, fields):
    predictor = api.deploy(simulated(score, rule, np.random.default_rng(0), tied=True))
    body = predictor.body(*[[0.5, 0.25, 0.25, 0]] * 50, **fields)
    first = predictor.send(body, keyed())
    assert ("p_values" in ok(first)["predictions"][0]) == bool(fields)
    assert_replays(through(replica, predictor).send(body, keyed()), first)


def test_a_refused_request_does_not_use_up_its_key(api):
    predictor = api.deploy(nine_pets())
    problem(predictor.send(predictor.body([2, 0, 0]), keyed()), 422, code="invalid_value")
    problem(predictor.send(predictor.body([1, 0, 0], model_version="other"), keyed()), 409)
    problem(predictor.send(b"{", keyed()), 400)
    assert not is_replay(predictor.send(predictor.body([1, 0, 0]), keyed()))


def test_a_key_has_1_to_255_characters(api):
    predictor = api.deploy(nine_residuals())
    ok(predictor.send(predictor.body(1), keyed("k" * 255)))
    for key in ("", "k" * 256):
        problem(predictor.send(predictor.body(1), keyed(key)), 422, loc=["Idempotency-Key"])


def test_a_key_is_forgotten_after_24_hours_and_not_before(server, api):
    predictor, execute = api.deploy(nine_residuals()), server.database.execute
    aged = []
    for hours in (23.9, 24.1):
        ok(predictor.send(predictor.body(1), keyed(str(hours))))
        # A key's age is that of the request it points to, and time cannot be wound on.
        then = key_at(datetime.now(UTC) - timedelta(hours=hours))
        ((newest,),) = execute("SELECT max(request_key) FROM idempotency")
        execute(f"UPDATE idempotency SET request_key = {then} WHERE request_key = {newest}")
        aged.append((then, newest))
    (young, its_request), (old, _) = aged
    predictor.one(1)
    wait_until(lambda: not execute(f"SELECT 1 FROM idempotency WHERE request_key = {old}"), "the expiry")
    execute(f"UPDATE idempotency SET request_key = {its_request} WHERE request_key = {young}")
    assert is_replay(predictor.send(predictor.body(1), keyed("23.9")))
    assert not is_replay(predictor.send(predictor.body(2), keyed("24.1")))


def test_a_quoted_key_equals_the_bare_one(api):
    predictor = api.deploy(nine_residuals())
    for bare, quoted in [("order-1", '"order-1"'), ('a"b', r'"a\"b"'), ("k" * 255, f'"{"k" * 255}"')]:
        first = predictor.send(predictor.body(1), keyed(bare))
        assert_replays(predictor.send(predictor.body(1), keyed(quoted)), first)
