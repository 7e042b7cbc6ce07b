"""Every row gets one answer and one record, whatever fails; and the client never answers by itself."""

import asyncio
import pickle
import threading

import numpy as np
import pytest

from coverset_client import AsyncClient, Client, Invalid, Unavailable
from tests.support.data import nine_residuals, unique
from tests.support.system import free_port, wait_until


def recorded(predictor):
    return [(record["id"], record["item_id"]) for record in predictor.records()][::-1]


def test_a_server_that_is_killed_and_restarted_in_mid_run_loses_and_repeats_nothing(serve, database):
    server = serve(database, max_items=20)
    predictor, rows = server.api.deploy(nine_residuals()), np.arange(4000)

    def crash():
        wait_until(lambda: predictor.api.get("/v1/predictions", limit=1)["items"], "the first piece")
        server.kill()
        server.start()

    (crashing := threading.Thread(target=crash)).start()
    failures = []
    with Client(server.url, key=server.admin_key, trust_env=False, retry_for=120) as client:
        client._say_once = failures.append
        answers = client.predict(predictor.name, model_version=predictor.model, prediction=rows, id=rows)
    crashing.join()
    assert failures
    assert recorded(predictor) == list(zip(answers.ids, map(str, rows), strict=True))
    assert answers.upper.tolist() == (rows + 8).tolist()
    server.verify()


def test_a_lost_reply_is_fetched_again_and_not_recorded_again(connect, tight, wire):
    predictor, client = tight.api.deploy(nine_residuals()), connect(tight)
    wire.lose_replies(3, 5)
    answers = client.predict(
        predictor.name, model_version=predictor.model, prediction=range(20), id=range(20)
    )
    assert recorded(predictor) == list(zip(answers.ids, map(str, range(20)), strict=True))
    wire.lose_replies(3)
    assert client.send_outcomes(predictor.name, item_id=range(20), label=[0] * 20).recorded == 20


def test_a_call_that_failed_midway_can_be_repeated_with_its_key(connect, tight, wire):
    predictor, client = tight.api.deploy(nine_residuals()), connect(tight, retry_for=0)
    rows = {"model_version": predictor.model, "prediction": np.arange(20.0), "id": range(20)}
    rows["prediction"][17] = np.inf
    wire.lose_replies(4)
    with pytest.raises(Unavailable) as lost:
        client.predict(predictor.name, **rows)
    key = lost.value.idempotency_key
    assert (lost.value.rows_done, lost.value.may_be_stored, len(recorded(predictor))) == (5, True, 10)
    assert key in lost.value.__notes__[0]

    with pytest.raises(Invalid, match=r"^prediction\[17\]: must be a finite number") as refused:
        client.predict(predictor.name, **rows, idempotency_key=key)
    copied = pickle.loads(pickle.dumps(refused.value))
    assert (copied.rows_done, copied.code, copied.errors[0]["loc"][1]) == (15, "invalid_value", 17)

    rows["prediction"][17] = 17
    answers = client.predict(predictor.name, **rows, idempotency_key=key)
    assert recorded(predictor) == list(zip(answers.ids, map(str, range(20)), strict=True))
    with pytest.raises(Invalid, match="Idempotency-Key"):
        client.predict(predictor.name, **rows | {"id": range(1, 21)}, idempotency_key=key)
    assert len(recorded(predictor)) == 20


def test_a_key_is_never_made_twice(client, wire):
    name = unique("key")
    wire.lose_replies(1)
    with pytest.raises(Unavailable):
        client.create_key(name, ["predict"])
    keys = client.keys()
    assert [key.name for key in keys].count(name) == 1


def test_without_the_service_there_is_no_answer(caplog):
    url, rows = f"http://127.0.0.1:{free_port()}", {"model_version": "m", "prediction": [1]}
    with pytest.raises(Unavailable, match="did not answer") as failure:
        Client(url, retry_for=0.2, trust_env=False).predict("eta", **rows)
    assert (failure.value.may_be_stored, caplog.text.count("Trying again")) == (False, 1)
    with pytest.raises(Unavailable):
        asyncio.run(AsyncClient(url, retry_for=0.2, trust_env=False).predict("eta", **rows))
    assert not Client(url, trust_env=False).is_ready()
