"""Predictions expire after their project's keep_days."""

from datetime import UTC, datetime

import pyarrow.parquet as pq
import sqlalchemy as sa

from app.storage.chain import Checkpoint
from tests.audit.erasure.test_erasure import REVIEW, item
from tests.audit.verify.test_published_format import published
from tests.support.api import ids
from tests.support.data import nine_pets, nine_residuals
from tests.support.projects import days_ago, erase, new_team, put_project
from tests.support.replies import ok, problem
from tests.support.system import wait_until
from tests.support.traces import traces_of
from tests.support.trail import command, verify

GROWING = {"seals", "expiries"}
PASSING = {"pending", "unwiped", "probes", "reserve", "watch_queue"}


def row_counts(database):
    return database.counts(set(sa.inspect(database.engine).get_table_names()) - GROWING - PASSING)


def wait_for_expiry(database, **left):
    wait_until(lambda: left.items() <= database.counts().items(), f"expiry to leave {left}")


def test_old_predictions_go_with_all_that_belongs_to_them(own, database):
    team, other = new_team(own), new_team(own)
    predictor, others = (each.deploy(nine_pets(), "triage", policy=REVIEW) for each in (team, other))
    retry = {"Idempotency-Key": "a-key"}
    with days_ago(10):
        old = predictor.predict(item("alice") | {"group": "atlantis"}, item("bruno"))
        others.one(item("carla"))
    with days_ago(5):
        kept = predictor.predict(item("dmitri"))
    predictor.label(old + kept, ["fox", "fox", "cat"])
    review = f"/v1/reviews/{old[0]['id']}", {"label": "cat", "note": "alice rang"}, retry
    erase(team, unit="bruno-account")
    ok(team.send("POST", *review), 201)
    checkpoint = Checkpoint(**own.get("/v1/audit/checkpoint"))

    for days, expiring in ((11, 0), (7, 2), (1, 3)):
        assert (
            ok(own.send("PUT", f"/v1/projects/{team.name}?dry_run=true", {"keep_days": days}))["expiring"]
            == expiring
        )
    assert {project["keep_days"] for project in own.all("/v1/projects")} == {None}
    assert put_project(own, team.name, keep_days=7)["expiring"] == 2
    wait_for_expiry(database, requests=2, outcomes=1, reviews=0)

    for path in (f"/v1/predictions/{old[0]['id']}", f"/v1/predictions/{old[1]['id']}/replay"):
        problem(team.client.get(path), 410, code="expired")
        problem(other.client.get(path), 404)
    problem(team.send("POST", *review), 410, code="expired")
    problem(
        predictor.try_outcomes([{"prediction_id": old[0]["id"], "label": "cat"}]), 422, mentions=["expired"]
    )
    assert ids(team.all("/v1/predictions")) == ids(team.all("/v1/reviews")) == ids(kept)
    assert (predictor.report()["predictions"], predictor.report()["coverage"]["estimate"]) == (1, 1)
    assert len(others.records()) == 1
    wait_until(lambda: not traces_of(database, "alice"), "the files to be wiped")
    assert database.execute("SELECT name FROM group_names") == [('"north"',)]
    assert verify(database, checkpoint, replay=True).expired_predictions == 2
    published("def check")(database.url, checkpoint.model_dump(), None)
    assert command(database, "reindex").returncode == 0
    verify(database, checkpoint)


def test_only_the_chain_and_the_records_of_expiry_grow(own, database):
    predictor = own.deploy(nine_residuals())
    put_project(own, "default", keep_days=1)
    before = row_counts(database)
    with days_ago(2):
        for batch in range(6):
            predictor.predict(
                *({"id": f"{batch}-{i}", "group": f"g{batch}", "prediction": i} for i in range(9000))
            )
    wait_for_expiry(database, requests=0)
    assert row_counts(database) == before
    assert database.counts()["expiries"] > 1, "so much must take several steps"
    assert verify(database).expired_predictions == 54_000


def test_archives_are_by_project_and_their_feedback_expires(own, database, tmp_path):
    team = new_team(own)
    predictors = [each.deploy(nine_pets(), policy=REVIEW) for each in (team, own)]
    with days_ago(3):
        answers = [predictor.one(item("alice")) for predictor in predictors * 2]
    for predictor, answer in zip(predictors, answers, strict=False):
        predictor.label([answer], ["cat"])
        ok(predictor.api.try_review(answer, "cat", note="A note"), 201)
    arguments = "archive", "--before", datetime.now(UTC).isoformat(), "--to", tmp_path
    assert "no project" in command(database, *arguments, "--project", "nowhere").stderr
    assert command(database, *arguments, "--project", team.name).returncode == 0
    assert pq.read_table(*tmp_path.glob("*.parquet"))["id"].to_pylist() == ids(answers[::2])
    assert ids(own.all("/v1/predictions")) == ids(answers[::-2])
    problem(own.client.get(f"/v1/predictions/{answers[0]['id']}"), 404)

    put_project(own, team.name, keep_days=1)
    wait_for_expiry(database, outcomes=1, reviews=1)
    problem(team.client.get(f"/v1/predictions/{answers[0]['id']}"), 410, code="archived")
    assert "Archived 2 predictions" in command(database, *arguments).stdout
    assert verify(database, folder=tmp_path).archived_predictions == 4
