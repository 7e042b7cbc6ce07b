"""The pipeline without HTTP: what it reloads, and which jobs it works on again."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pytest

from app.access.callers import ADMIN
from app.conformal.batch import Batch
from app.serving.predictions.jobs import Job
from app.serving.predictions.lanes import Lane
from app.storage.failures import Stalled
from app.storage.postgres import PostgresConnection
from app.storage.sqlite import SqliteConnection
from tests.support.data import nine_residuals
from tests.support.system import wait_until
from tests.support.trail import services_of


@dataclass
class Number:
    """A wire format of its own: one prediction in, and the interval's upper end out."""

    model: str
    readings: Counter = field(default_factory=Counter)

    def content(self):
        return [self.model.encode()]

    def open(self, likely_fields):
        self.readings["open"] += 1
        return self.model, False

    def read(self, layout):
        self.readings["read"] += 1
        return Batch(np.zeros((1, 1)))

    def reply(self, predictions, rows):
        self.readings["reply"] += 1
        return predictions.views(rows)[0].interval.upper


@pytest.fixture
def services(server):
    with services_of(server.database) as found:
        yield found


def job(predictor, model=None, key=None):
    return Job(predictor.name, ADMIN, Number(model or predictor.model), time.monotonic(), key)


def answer(services, *jobs):
    with Lane(1, computes_on_loop=True).running() as lane:
        asyncio.run(services.pipeline.answer(lane, jobs))
    return [getattr(each.result, "code", each.result) for each in jobs]


def test_a_change_reloads_and_repeats_only_what_it_affects(api, services):
    changed, other = api.deploy(nine_residuals()), api.deploy(nine_residuals())
    assert answer(services, job(changed), job(other)) == [8, 8]
    cached = services.predictors.peek(ADMIN, other.name)
    api.deploy(nine_residuals(model_version=changed.model, alpha=0.5), changed.name)
    jobs = job(changed), job(other)
    assert answer(services, *jobs) == [5, 8]
    assert [each.codec.readings["read"] for each in jobs] == [2, 1]
    assert services.predictors.peek(ADMIN, other.name) is cached
    assert [len(predictor.records()) for predictor in (changed, other)] == [2, 2]


def test_a_mistyped_name_and_a_retry_cost_the_rest_of_their_batch_nothing(api, services):
    predictor = api.deploy(nine_residuals())
    answer(services, job(predictor, key=b"once"))
    jobs = job(predictor), job(predictor), job(predictor, key=b"once"), job(predictor, key=b"new")
    jobs[1].predictor = "mistyped"
    assert answer(services, *jobs) == [8, "not_found", 8, 8]
    assert [each.codec.readings["read"] for each in jobs] == [1, 0, 1, 1]
    assert [each.was_replayed for each in jobs] == [False, False, True, False]
    assert len(predictor.records()) == 3


def test_a_reply_that_was_drafted_is_withheld_if_the_commit_fails(serve, database, monkeypatch):
    predictor = serve(database).api.deploy(nine_residuals())
    with services_of(database) as services:
        assert answer(services, job(predictor)) == [8]
        doomed = job(predictor)

        def fail(_):
            wait_until(lambda: doomed.codec.readings["reply"], "the draft")
            raise Stalled("the disk gave no answer")

        for driver in (SqliteConnection, PostgresConnection):
            monkeypatch.setattr(driver, "commit", fail)
        assert answer(services, doomed) == ["storage_unavailable"]
        monkeypatch.undo()
    assert len(predictor.records()) == 1


def test_a_reply_that_cannot_be_made_fails_alone(api, services):
    predictor = api.deploy(nine_residuals())
    jobs = job(predictor), job(predictor), job(predictor)
    jobs[1].codec.reply = None
    first, failed, last = answer(services, *jobs)
    assert (first, type(failed), last) == (8, TypeError, 8)


def test_a_refusal_under_an_outdated_cache_is_not_sent(api, services):
    predictor = api.deploy(nine_residuals())
    later = replace(predictor, name=f"{predictor.name}-later")
    assert answer(services, job(predictor, "newer"), job(later)) == ["model_mismatch", "not_found"]
    api.deploy(nine_residuals(model_version="newer"), predictor.name)
    later.put()
    assert answer(services, job(predictor, "newer"), job(later)) == [8, 8]


def test_all_is_reloaded_if_the_database_falls_back_to_an_earlier_state(serve, database):
    predictor = serve(database).api.deploy(nine_residuals())
    with services_of(database) as services:
        answer(services, job(predictor))
        cached = services.predictors.peek(ADMIN, predictor.name)
        database.execute("UPDATE epoch SET value = value - 1")
        assert answer(services, job(predictor)) == [8]
        assert not cached.is_current
