"""An answer is a stored record, whatever happens to the process or the database."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice

from tests.support.data import nine_pets, nine_residuals
from tests.support.database import Database
from tests.support.load import Load, assert_none_lost, assert_unavailable, intervals
from tests.support.postgres import Postgres
from tests.support.replies import ok, problem
from tests.support.system import wait_until


def refuses_connections(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def test_sigterm_and_sigkill_under_load_lose_no_answered_prediction(serve, database):
    server = serve(database)
    predictor = server.api.deploy(nine_residuals())
    with Load(predictor) as orderly:
        orderly.wait_for(200)
        assert server.terminate() in (0, -signal.SIGTERM)
    server.start()
    # An orderly stop also answers all that it stored.
    assert intervals(orderly.answered) == intervals(predictor.records(limit=1000))

    with Load(predictor) as load:
        load.wait_for(400)
        server.kill()
    server.start()

    assert len(load.answered) >= 400
    assert_none_lost(server, predictor, orderly.answered + load.answered + predictor.predict(1))


def test_an_infinite_threshold_is_the_same_after_a_restart_on_the_default_database(serve):
    server = serve()
    predictor = server.api.deploy(nine_residuals(alpha=0.05))
    before = predictor.one(10)
    server.restart()

    assert (server.directory / "coverset.db").exists()
    assert server.api.all("/v1/calibrations") == [predictor.calibration]
    for prediction in (before, server.api.record(before), predictor.one(10)):
        assert prediction["interval"] == {"lower": "-Infinity", "upper": "Infinity"}
        assert prediction["width"] == "Infinity"
        assert (prediction["condition"], prediction["action"]) == ("oversized", "abstain")


def test_overload_is_refused_at_once_and_sigterm_finishes_what_was_accepted(serve, database):
    server = serve(database, max_waiting=4, database_timeout=60)
    predictor = server.api.deploy(nine_residuals())
    predictor.one(0)
    with ThreadPoolExecutor(16) as pool:
        with database.write_lock():
            calls = [pool.submit(predictor.try_predict, i) for i in range(16)]
            # Four may wait, behind a batch of at most four. The rest are answered while the lock is held.
            for call in islice(as_completed(calls, timeout=30), 8):
                assert_unavailable(call.result())
            ok(server.anonymous.get("/healthz"))
            server.process.terminate()
            wait_until(lambda: refuses_connections(server.port), "the server to stop listening")
        served = [call for call in calls if not call.exception() and call.result().status_code == 200]
    server.process.wait(timeout=60)

    assert 4 <= len(served) <= 8
    assert database.counts()["requests"] == 1 + len(served)
    assert "Traceback" not in server.logs()
    assert '"trace"' not in server.logs()


def test_a_record_that_cannot_be_stored_is_a_503_and_the_service_recovers(serve, database):
    server = serve(database, database_timeout=1)
    predictor = server.api.deploy(nine_residuals())
    before = database.counts()
    with database.write_lock(), ThreadPoolExecutor() as pool:
        calls = [
            pool.submit(predictor.try_predict, 1),
            pool.submit(server.api.try_calibrate, nine_residuals()),
            pool.submit(server.api.try_put, "another", predictor.calibration),
        ]
        for call in calls:
            assert_unavailable(call.result())
    assert database.counts() == before
    assert intervals([predictor.one(1)]) == intervals(predictor.records())

    with Load(predictor, outage=True) as load:
        load.wait_for(100)
        with database.write_lock():
            load.wait_for_refusals(1)
        load.wait_for(100)
    assert set(load.refused) == {"storage_unavailable"}
    assert len(predictor.records(limit=1000)) == 1 + len(load.answered)
    assert_none_lost(server, predictor, load.answered)


def test_the_service_outlives_a_postgresql_crash_and_restart(serve, postgres_binaries):
    with Postgres(postgres_binaries) as cluster:
        server = serve(Database(cluster.create_database()), database_timeout=2)
        predictor = server.api.deploy(nine_residuals())
        answered = predictor.predict(1)
        cluster.stop()
        assert_unavailable(predictor.try_predict(2))
        assert_unavailable(server.client.get("/v1/predictions"))
        assert_unavailable(server.anonymous.get("/readyz"))
        ok(server.anonymous.get("/healthz"))

        cluster.start()
        server.wait_ready()
        answered += predictor.predict(3)
        assert intervals(answered) == intervals(predictor.records())

        with Load(predictor, outage=True) as load:
            for mode in ("immediate", "fast"):
                load.wait_for(100)
                cluster.stop(mode)
                load.wait_for_refusals(12)
                cluster.start()
            load.wait_for(100)
        assert set(load.refused) == {"storage_unavailable"}
        assert_none_lost(server, predictor, answered + load.answered)


def test_a_bad_request_never_touches_those_batched_with_it(server):
    api = server.api
    pets, numbers, retired = (
        api.deploy(nine_pets()),
        api.deploy(nine_residuals()),
        api.deploy(nine_residuals()),
    )
    api.client.delete(retired.path)
    cases = [
        (pets, pets.body([1, 0, 0], [0, 1, 0]), 200, [["cat"], ["dog"]]),
        (pets, pets.body([1, 0, 0], [70, 20, 10]), 422, None),
        (pets, pets.body({"probabilities": {"fox": 1, "cat": 0, "dog": 0}}), 200, [["fox"]]),
        (pets, pets.body([0.5, 0.5]), 422, None),
        (pets, pets.body([1, 0, 0], model_version="another"), 409, None),
        (numbers, numbers.body({"prediction": 10, "id": "a"}), 200, [{"lower": 2, "upper": 18}]),
        (numbers, numbers.body(10, [1, 0, 0]), 422, None),
        (retired, retired.body(1), 410, None),
    ] * 4
    with ThreadPoolExecutor(len(cases)) as pool, server.database.write_lock():
        # Requests pile up behind the lock, and so share a batch.
        calls = [pool.submit(predictor.send, body) for predictor, body, *_ in cases]
        wait_until(lambda: all(call.running() or call.done() for call in calls), "every caller to start")
        for _ in range(5):
            ok(server.anonymous.get("/healthz"))

    answered = []
    for call, (*_, status, expected) in zip(calls, cases, strict=True):
        if expected is None:
            problem(call.result(), status)
        else:
            predictions = ok(call.result())["predictions"]
            assert [p.get("set") or p["interval"] for p in predictions] == expected
            answered += predictions
    stored = {record["id"]: record for record in pets.records() + numbers.records() + retired.records()}
    assert len(stored) == len(answered)
    assert all(stored[prediction["id"]].items() >= prediction.items() for prediction in answered)
