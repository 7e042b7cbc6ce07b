"""Processes that share nothing but the database."""

from dataclasses import replace

from tests.support.data import nine_residuals
from tests.support.load import Load
from tests.support.replies import ok, problem


def test_replicas_that_start_together_agree_at_once_on_every_change(serve, database):
    first, second = [serve(database, wait=False) for _ in range(2)]
    here = first.wait_ready().api.deploy(nine_residuals())
    there = replace(here, api=second.wait_ready().api)

    with Load(there, callers=3) as load:
        for revision in range(2, 10):
            body = nine_residuals(model_version=here.model, alpha=revision / 10)
            calibration = ok(first.api.try_calibrate(body), 200, 201)
            ok(first.api.try_put(here.name, calibration, policy={"max_width": revision}))
            reply = there.reply(0)
            assert (reply["revision"], reply["predictions"][0]["width"]) == (revision, 2 * (10 - revision))
    assert {p["id"] for p in load.answered} <= {record["id"] for record in here.records(limit=1000)}

    newcomer = nine_residuals()
    problem(there.try_predict(0, model_version=newcomer["model_version"]), 409)
    first.api.deploy(newcomer, here.name)
    ok(there.try_predict(0, model_version=newcomer["model_version"]))

    first.client.delete(here.path)
    problem(there.try_predict(0), 410)
    revived = here.put()
    assert there.reply(0)["revision"] == revived["revision"]


def test_every_worker_uses_a_new_revision_at_once(serve, database):
    predictor = serve(database, workers=2).api.deploy(nine_residuals())
    for width in range(1, 4):
        revision = predictor.put(policy={"max_width": width})["revision"]
        # A new connection each time, so that either worker may take it.
        replies = [ok(predictor.send(predictor.body(0), {"Connection": "close"})) for _ in range(10)]
        assert {reply["revision"] for reply in replies} == {revision}
    assert len({record["id"] for record in predictor.records()}) == 30
