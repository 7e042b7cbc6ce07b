"""Sealing goes on when indexing fails, and `coverset reindex` puts the indexes right."""

import re

import pytest

from app.access.callers import ADMIN
from app.audit.reindex import reindex
from app.errors import Broken
from app.storage import backlog
from app.storage.backlog import IndexesBehind
from app.storage.record_keys import MAX_KEY
from tests.support.data import nine_residuals
from tests.support.replies import ok, problem
from tests.support.system import wait_until
from tests.support.trail import command, copy_of, no_progress, services_of, verify


def test_a_failing_index_stops_only_what_needs_it(serve, database):
    server = serve(database)
    api, predictor = server.api, server.api.deploy(nine_residuals())
    predictor.label(predictor.predict({"id": "a", "prediction": 1}), [1])
    assert predictor.report()["labelled"] == 1
    before = api.get("/v1/audit/checkpoint")["seal"]

    def lag():
        return float(
            re.search(r"^coverset_index_lag_seconds (.+)", server.client.get("/metrics").text, re.M)[1]
        )

    database.execute("UPDATE fact_blocks SET facts = substr(facts, 1, 5)")
    (made,) = predictor.predict({"id": "b", "prediction": 2})
    wait_until(lambda: not database.execute("SELECT 1 FROM pending"), "sealing")
    assert predictor.label([made], [2]) == 1
    assert api.get("/v1/audit/checkpoint")["seal"] == before + 2
    assert len(api.get("/v1/predictions")["items"]) == 2
    later_page = f"/v1/predictions?covered=true&cursor={made['id']}"
    for path in ("/v1/predictions?item_id=b", later_page, f"{predictor.path}/report"):
        assert "coverset reindex" in problem(server.client.get(path), 503)["detail"]
    assert lag() > 0
    wait_until(lambda: "Indexing failed" in server.logs(), "the background thread to log it")
    ok(server.anonymous.get("/readyz"))

    done = command(database, "reindex")
    assert done.returncode == 0, done.stderr
    assert (predictor.report()["labelled"], lag()) == (2, 0)

    with services_of(database) as services:  # This is what an interrupted command leaves behind.
        services.backlog.start_rebuild()
    wait_until(lambda: server.client.get(f"{predictor.path}/report").is_success, "the service to finish it")
    assert predictor.report()["labelled"] == 2
    assert not verify(database).is_reindexing


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM fact_blocks",
        "UPDATE item_runs SET entries = 99",
        "UPDATE group_names SET name = '1'",
        "DELETE FROM index_progress",
        "UPDATE index_progress SET seal = 999",
        "DELETE FROM idempotency",
        "UPDATE idempotency SET request_key = (SELECT max(key) FROM requests)",
    ],
)
def test_reindex_mends_what_verify_finds(trail, damage):
    database = copy_of(trail.database)
    database.execute(damage)
    with pytest.raises(Broken, match="coverset reindex"):
        verify(database)
    with services_of(database) as services:
        reindex(services.backlog, 24, no_progress)
    assert not verify(database, trail.checkpoint).is_reindexing


def test_no_search_is_answered_from_half_an_index(trail, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_SEALS_A_PASS", 1)
    database = copy_of(trail.database)
    with services_of(database) as services:

        def found(wanted):
            return [s.ids() for s in services.search.page(ADMIN, wanted, range(MAX_KEY), None, 100)[0]]

        expected = found({"covered": True})
        services.backlog.start_rebuild()
        with pytest.raises(IndexesBehind):
            services.backlog.catch_up()
        # Without this, a search is like one that had caught up just before the rebuild began.
        monkeypatch.setattr(services.backlog, "catch_up", lambda seal: None)
        for done, goal in services.backlog.passes():
            for wanted in ({"covered": True}, {"item_id": "a"}) if done < goal else ():
                with pytest.raises(IndexesBehind):
                    found(wanted)
            assert verify(database).is_reindexing == (done < goal)
        assert found({"covered": True}) == expected != []
