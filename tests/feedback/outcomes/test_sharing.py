"""Small requests share a commit, and each gets the reply that it would have got alone."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.access.callers import ADMIN
from app.access.retries import attempt_at
from app.feedback.outcomes.lookup import FEW_ROWS
from app.feedback.outcomes.sharing import Delivery, record_all
from app.inputs.request_body import RequestBody
from tests.support.api import outcomes_of
from tests.support.data import nine_residuals
from tests.support.replies import ok, problem
from tests.support.trail import services_of, verify


def delivery(body, key=None):
    sent = RequestBody("application/json", body if isinstance(body, bytes) else json.dumps(body).encode(), {})
    return Delivery(sent, attempt_at("POST outcomes", ADMIN, key, sent.content), time.monotonic())


def one(prediction, label, **fields):
    return {"outcomes": outcomes_of([prediction], [label]), **fields}


@pytest.fixture
def together(database):
    """Records deliveries as one batch, and gives each one's reply or the code of its refusal."""
    with services_of(database) as services:

        def record(predictor, *batch):
            record_all(services.outcomes, ADMIN, predictor.name, batch)
            return [getattr(each.result, "code", each.result) for each in batch]

        yield record


def labels(predictor):
    return [record["outcome"] and record["outcome"]["label"] for record in reversed(predictor.records())]


def test_a_batch_is_one_record_and_each_request_has_its_own_counts(own, database, together):
    predictor = own.deploy(nine_residuals())
    a, b, c, d = predictor.predict(*({"prediction": 0, "id": name} for name in "abcd"))
    predictor.label([a], [1])
    bodies = (
        outcomes_of([a], [1]),
        outcomes_of([b, c], [2, 3]),
        [{"item_id": "nobody", "label": 0}, {"item_id": d["item_id"], "label": 4}],
    )
    replies = together(predictor, *(delivery({"outcomes": rows, "on_unknown": "skip"}) for rows in bodies))
    assert [(reply["recorded"], reply["skipped"]) for reply in replies] == [(0, 0), (2, 0), (1, 1)]
    assert (labels(predictor), database.execute("SELECT count(*) FROM outcomes")[0][0]) == ([1, 2, 3, 4], 2)


def test_a_faulty_request_fails_alone_and_its_fault_has_its_own_place(own, together):
    predictor = own.deploy(nine_residuals())
    a, b, c = predictor.predict(0, 0, 0)
    unknown = {"outcomes": [{"item_id": "nobody", "label": 0}]}
    bodies = one(a, 1), one(b, "two"), unknown, b"{", {"outcomes": []}, one(b, 2, nonsense=1), one(c, 3)
    first, *faulty, last = together(predictor, *(batch := [*map(delivery, bodies)]))
    assert (first, last, labels(predictor)) == ({"recorded": 1}, {"recorded": 1}, [1, None, 3])
    assert [type(code) for code in faulty] == [str] * 5
    assert batch[1].result.faults[0].loc == ("outcomes", 0, "label")


def test_requests_about_one_prediction_count_in_their_order(own, together):
    predictor = own.deploy(nine_residuals())
    a = predictor.one(0)
    replies = together(predictor, *(delivery(one(a, label)) for label in (1, 1, 2)))
    assert ([reply["recorded"] for reply in replies], labels(predictor)) == ([1, 0, 1], [2])


@pytest.mark.parametrize("odd", ["bad label", "unknown id", "retry", "same key", "other options", "repeat"])
def test_odd_requests_do_not_keep_the_rest_from_sharing_a_commit(own, database, together, odd):
    predictor = own.deploy(nine_residuals())
    first, *answers = predictor.predict(*[0] * 10)
    together(predictor, delivery(one(first, 1), b"first"))
    body, key, reply = {
        "bad label": (one(first, "one"), None, "invalid_value"),
        "unknown id": ({"outcomes": [{"item_id": "nobody", "label": 0}]}, None, "invalid_value"),
        "retry": (one(first, 1), b"first", {"recorded": 1}),
        "same key": (one(first, 2), b"0", "idempotency_key_reused"),
        "other options": (one(first, 1, on_unknown="skip"), None, {"recorded": 0, "skipped": 0}),
        "repeat": (one(answers[0], 1), None, {"recorded": 0}),
    }[odd]
    batch = [delivery(one(answer, 1), b"%d" % place) for place, answer in enumerate(answers)]
    for place in (6, 3):
        batch.insert(place, delivery(body, key))
    replies = together(predictor, *batch)
    assert ([replies.pop(7), replies.pop(3)], replies) == ([reply] * 2, [{"recorded": 1}] * 9)
    assert (labels(predictor), database.execute("SELECT count(*) FROM outcomes")[0][0]) == ([1] * 10, 2)


def test_a_batch_that_must_be_taken_apart_waits_for_a_locked_database_only_once(own, database):
    predictor = own.deploy(nine_residuals())
    a = predictor.one(0)
    batch = [delivery(one(a, label, on_unknown=("skip", "error")[label // 4])) for label in range(8)]
    with services_of(database, database_timeout=1) as services, database.write_lock():
        record_all(services.outcomes, ADMIN, predictor.name, batch)
    assert {each.result.code for each in batch} == {"storage_unavailable"}
    assert len({id(each.result) for each in batch}) == 1


def test_a_retry_in_a_batch_gets_its_first_reply_and_undoes_no_correction(own, together):
    predictor = own.deploy(nine_residuals())
    a, b, c = predictor.predict(0, 0, 0)
    together(predictor, delivery(one(a, 1), b"first"), delivery(one(b, 2), b"second"))
    predictor.label([a], [9])
    batch = delivery(one(a, 1), b"first"), delivery(one(c, 3), b"third"), delivery(one(b, 7), b"second")
    assert together(predictor, *batch) == [{"recorded": 1}, {"recorded": 1}, "idempotency_key_reused"]
    assert ([each.attempt.was_replayed for each in batch[:2]], labels(predictor)) == (
        [True, False],
        [9, 2, 3],
    )


def test_an_erasure_forgets_the_body_of_only_the_request_that_named_the_person(own, together):
    predictor = own.deploy(nine_residuals())
    for name in "ab":
        predictor.one({"prediction": 0, "id": name})

    def batch():
        return [delivery({"outcomes": [{"item_id": name, "label": 1}]}, name.encode() * 2) for name in "ab"]

    together(predictor, *batch())
    ok(own.send("POST", "/v1/erasures", {"item_id": "a"}), 200, 201)
    assert together(predictor, *batch()) == ["erased", {"recorded": 1}]


def test_corrections_are_found_among_many_rows_also_when_another_process_added_some(own, together):
    predictor = own.deploy(nine_residuals())
    answers = predictor.predict(*[0] * (FEW_ROWS + 4))
    assert [predictor.label([each], [1]) for each in answers[:-1]] == [1] * (FEW_ROWS + 3)
    together(predictor, delivery(one(answers[0], 2)))
    together(predictor, delivery(one(answers[-1], 3)))
    sent = (0, 2), (-1, 3), (1, 1), (0, 1), (0, 1)
    assert [predictor.label([answers[place]], [label]) for place, label in sent] == [0, 0, 0, 1, 0]


def test_an_item_id_is_ambiguous_between_an_indexed_prediction_and_a_recent_one(own):
    predictor, item = own.deploy(nine_residuals()), {"prediction": 0, "id": "a"}
    predictor.one(item)
    assert len(predictor.records(item_id="a")) == 1  # The search indexes it.
    since = predictor.api.record(predictor.one(item))["created_at"]
    outcome = [{"item_id": "a", "label": 1}]
    problem(predictor.try_outcomes(outcome), 422, code="ambiguous_item")
    assert ok(predictor.try_outcomes(outcome, until=since)) == {"recorded": 1}
    assert labels(predictor) == [1, None]


def test_many_callers_move_an_adaptive_threshold_by_every_outcome_once(serve, database):
    server = serve(database)
    predictor = server.api.deploy(nine_residuals(), adapt=True)
    answers = predictor.predict(*[0] * 100)
    with ThreadPoolExecutor(16) as pool:
        counts = list(
            pool.map(lambda place: predictor.label([answers[place // 2]], [place // 2]), range(200))
        )
    assert (sum(counts), predictor.report()["adaptation"]["outcomes"]) == (100, 100)
    verify(database, replay=True)
