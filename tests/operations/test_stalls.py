"""A database that neither answers nor fails, and a replica that stops in the middle of a transaction."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.support.api import outcomes_of
from tests.support.data import nine_pets, nine_residuals
from tests.support.database import Database
from tests.support.keys import bearer, new_key, revoke, through
from tests.support.load import Load, assert_none_lost, assert_unavailable, at_once
from tests.support.pgbouncer import pgbouncer
from tests.support.postgres import Postgres
from tests.support.replies import ok, problem
from tests.support.system import wait_until

TIMEOUT = 1.5
WAITING_FOR_A_STANDBY = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


@pytest.fixture(scope="module")
def cluster(postgres_binaries):
    """These tests stop it and change its settings."""
    with Postgres(postgres_binaries) as own:
        yield own


@contextmanager
def without_standby(cluster):
    with cluster.setting("synchronous_standby_names", "absent"):
        time.sleep(0.3)  # Sessions learn from the checkpointer that they must wait.
        yield


@contextmanager
def stopped(cluster):
    cluster.stop()
    try:
        yield
    finally:
        cluster.start()


def assert_outlives(server, stall):
    """Far more requests wait than there are threads, connections or places in a batch."""
    predictor = server.api.deploy(nine_residuals())
    answered = predictor.predict(1)
    large = json.dumps(predictor.body(1)).ljust(600_000)
    calls = [
        *[lambda: predictor.try_predict(1)] * 20,
        *[lambda: predictor.send(large)] * 12,
        *[lambda: predictor.try_outcomes(outcomes_of(answered[:1], [1]))] * 60,
        *[lambda: server.api.try_calibrate(nine_residuals())] * 60,
        *[lambda: server.anonymous.get("/readyz")] * 4,
    ]
    with Load(predictor, callers=4, outage=True) as load:
        load.wait_for(20)
        with stall:
            replies = at_once(lambda call: call(), calls)
            ok(server.anonymous.get("/healthz"))
        server.wait_ready()
        load.wait_for(20)
    assert {assert_unavailable(reply) for reply in replies} == {"storage_unavailable"}
    # The promise is twice the timeout. If the waits added up, it would be many times that.
    assert max(reply.elapsed.total_seconds() for reply in replies) < 4 * TIMEOUT
    assert_none_lost(server, predictor, answered + load.answered)
    assert '"trace"' not in server.logs()


def test_a_locked_database(serve, database):
    assert_outlives(serve(database, database_timeout=TIMEOUT), database.write_lock())


@pytest.mark.parametrize("stall", [Postgres.paused, without_standby])
def test_a_postgresql_that_does_not_answer(serve, cluster, stall):
    assert_outlives(serve(Database(cluster.create_database()), database_timeout=TIMEOUT), stall(cluster))


@pytest.mark.parametrize("stall", [stopped, without_standby])
def test_a_postgresql_that_does_not_answer_its_pooler(serve, cluster, stall):
    with pgbouncer(cluster) as pooled:
        database = Database(pooled(cluster.create_database()))
        assert_outlives(serve(database, database_timeout=TIMEOUT), stall(cluster))


def test_sessions_that_stay_stopped_are_replaced(serve, cluster):
    server = serve(Database(cluster.create_database()), database_timeout=TIMEOUT)
    predictor = server.api.deploy(nine_residuals())
    predictor.report()
    with cluster.paused(listener=False):
        assert wait_until(lambda: predictor.try_predict(1).is_success, "a new connection", timeout=20)


def test_what_no_standby_has_confirmed_is_never_answered(serve, cluster):
    server = serve(Database(cluster.create_database()), database_timeout=TIMEOUT)
    api, body = server.api, nine_residuals()
    # Each request has a predictor of its own, so that none waits for another's lock.
    predictor, labelled, changed = (api.deploy(nine_residuals()) for _ in range(3))
    outcomes, key = outcomes_of(labelled.predict(1), [1]), new_key(api, "audit")
    stored = api.calibrate(body)
    in_review = api.deploy(nine_pets(), policy={"max_size": 1, "on_oversized": "review"}).one([0.5, 0.5, 0])
    calls = [
        lambda: predictor.send(predictor.body(1), {"Idempotency-Key": "once"}),
        lambda: labelled.try_outcomes(outcomes),
        lambda: api.try_put(changed.name, stored),
        lambda: api.try_calibrate(body),
        lambda: api.client.delete(f"/v1/keys/{key['id']}"),
        lambda: api.client.get("/v1/audit/checkpoint"),
        lambda: api.try_review(in_review, "cat"),
    ]
    with without_standby(cluster):
        for _ in range(2):
            for reply in at_once(lambda call: call(), calls):
                assert_unavailable(reply)
            # The first attempt is now committed, and visible, on the primary alone.
            wait_until(lambda: server.database.counts()["requests"] == 3, "the local commit")
    server.wait_ready()
    assert [call().status_code for call in calls] == [200, 200, 200, 200, 204, 200, 409]
    assert len(predictor.records()) == 1
    wait_until(lambda: not cluster.execute(f"SELECT pid {WAITING_FOR_A_STANDBY}"), "no session to be left")


def test_a_commit_whose_wait_an_operator_cancels_is_refused(serve, cluster):
    server = serve(Database(cluster.create_database()), database_timeout=50)
    predictor = server.api.deploy(nine_residuals())
    with without_standby(cluster), ThreadPoolExecutor(1) as pool:
        call = pool.submit(predictor.try_predict, 1)
        cancel = f"SELECT pg_cancel_backend(pid) {WAITING_FOR_A_STANDBY}"
        wait_until(lambda: cluster.execute(cancel) is None or call.done(), "the reply")
        assert_unavailable(call.result())
    assert server.database.counts()["requests"] == 1
    assert "may not be durable" in server.logs()


def test_a_replica_that_is_paused_with_the_backlog_lock_is_passed_over(serve, cluster):
    database = Database(cluster.create_database())
    paused = serve(database, database_timeout=50)
    predictor = paused.api.deploy(nine_residuals())
    predictor.report()
    waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'seals'::regclass"
    with database.engine.connect() as connection:  # This holds the replica up inside its pass.
        connection.exec_driver_sql("LOCK TABLE seals")
        answered = predictor.predict(1)
        wait_until(lambda: database.execute(waiting), "the backlog's pass")
        os.kill(paused.process.pid, signal.SIGSTOP)
    other = through(serve(database), predictor)
    answered += other.predict(2)
    wait_until(lambda: other.api.client.get(f"{other.path}/report").is_success, "a report", timeout=30)
    assert other.label(answered, [1, 2]) == 2
    os.kill(paused.process.pid, signal.SIGCONT)
    answered += predictor.predict(3)
    assert predictor.report()["predictions"] == 3
    assert_none_lost(paused, predictor, answered)


@pytest.mark.parametrize("workers", [1, 2])
def test_in_an_outage_only_a_key_that_has_lately_scraped_gets_metrics(serve, cluster, workers):
    server = serve(Database(cluster.create_database()), workers=workers)
    usual, revoked, unused = (new_key(server.api, "audit") for _ in range(3))
    other_scope = new_key(server.api, "predict")

    def scrape(key):
        return server.anonymous.get("/metrics", headers=bearer(key) | {"Connection": "close"})

    assert [scrape(key).status_code for key in (usual, revoked, other_scope)] == [200, 200, 403]
    revoke(server.api, revoked)
    with stopped(cluster):
        for reply in at_once(scrape, [usual] * 12):
            assert "coverset_database_up 0.0" in reply.text
            assert "coverset_requests_total" in reply.text
        for key in (revoked, unused, other_scope, {"secret": "wrong"}):
            assert_unavailable(scrape(key))
        problem(server.anonymous.get("/metrics"), 401)
        assert_unavailable(server.anonymous.get("/v1/predictions", headers=bearer(usual)))
    wait_until(lambda: "coverset_database_up 1.0" in scrape(usual).text, "the recovery")
