"""Three replicas that start at once on an empty PostgreSQL."""

import json
from contextlib import ExitStack
from dataclasses import replace

import pytest

from tests.support.api import ids
from tests.support.data import nine_residuals
from tests.support.load import Load, at_once
from tests.support.replies import ok, problem
from tests.support.server import Server


@pytest.fixture(scope="module")
def replicas(new_database, postgres):
    database = new_database("postgresql")
    with ExitStack() as stack:
        servers = [Server(database) for _ in range(3)]
        for server in servers:
            stack.callback(server.launch().close)
        yield [server.wait_ready() for server in servers]


@pytest.fixture
def predictors(replicas):
    """One new predictor, as reached through each replica."""
    predictor = replicas[0].api.deploy(nine_residuals())
    return [replace(predictor, api=replica.api) for replica in replicas]


def test_they_migrate_once(replicas):
    database = replicas[0].database
    assert len(database.execute("SELECT * FROM alembic_version")) == 1
    assert len(database.execute("SELECT * FROM epoch")) == 1
    assert not any('"level":"error"' in replica.logs() for replica in replicas)


def test_racing_changes_get_one_order_of_revisions(predictors):
    made = at_once(lambda i: predictors[i % 3].put(policy={"max_width": 100 + i}), range(9))
    assert sorted(revision["revision"] for revision in made) == list(range(2, 11))
    assert [predictor.reply(0)["revision"] for predictor in predictors] == [10] * 3


def test_a_key_works_and_is_revoked_everywhere_at_once(replicas, predictors):
    key = ok(replicas[0].client.post("/v1/keys", json={"name": "shop", "scopes": ["predict"]}), 201)
    headers = {"Authorization": f"Bearer {key['secret']}"}
    for predictor in predictors:
        ok(predictor.send(predictor.body(0), headers))
    assert replicas[1].client.delete(f"/v1/keys/{key['id']}").status_code == 204
    for predictor in predictors:
        problem(predictor.send(predictor.body(0), headers), 401)


def test_racing_retries_are_stored_once(predictors):
    body = predictors[0].body(1)
    for key in range(10):
        headers = {"Idempotency-Key": str(key)}
        replies = at_once(lambda predictor, headers=headers: predictor.send(body, headers), predictors * 2)
        assert all(ok(reply) == ok(replies[0]) for reply in replies)
        assert sum("idempotent-replayed" not in reply.headers for reply in replies) == 1
    assert len(predictors[2].records()) == 10


def test_paging_while_they_write_misses_none_and_the_chain_is_one(replicas, predictors, tmp_path):
    name, model = predictors[0].name, predictors[0].model
    searches = [{}, {"predictor": name}, {"model_version": model, "action": "accept"}, {"item_id": "1"}]
    with ExitStack() as stack:
        loads = [stack.enter_context(Load(predictor, callers=2)) for predictor in predictors]
        for turn, search in enumerate(searches):
            for load in loads:
                load.wait_for(20)
            earlier = [prediction for load in loads for prediction in list(load.answered)]
            expected = {p["id"] for p in earlier if search.get("item_id") in (None, p["item_id"])}
            found, cursor = [], {}
            while cursor is not None:
                turn += 1  # Each page comes from another replica.
                page = replicas[turn % 3].api.get("/v1/predictions", limit=97, **search, **cursor)
                found += ids(page["items"])
                cursor = page["next"] and {"cursor": page["next"]}
            assert len(found) == len(set(found))
            assert set(found) >= expected != set()
        checkpoint = tmp_path / "checkpoint.json"
        checkpoint.write_text(json.dumps(replicas[1].api.get("/v1/audit/checkpoint")))

    answered = [prediction for load in loads for prediction in load.answered]
    assert sorted(ids(predictors[0].records(limit=1000))) == sorted(ids(answered))
    first, *others = [replica.api.get("/v1/audit/checkpoint") for replica in replicas]
    assert others == [first, first]
    replicas[2].verify("--checkpoint", checkpoint)
