"""Callers that send too much, and callers that do not wait."""

import json
import socket
import struct
import sys
from contextlib import suppress

import pytest

from tests.support.data import nine_residuals
from tests.support.load import Load, assert_none_lost
from tests.support.replies import ok, problem
from tests.support.system import wait_until
from tests.support.wire import connect, head

MIB = 1 << 20


def hang_up(server, path, body, *, unsent=0, reset=False):
    with connect(server) as caller:
        if reset:
            caller.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        with suppress(ConnectionError):
            caller.sendall(head(server, path, len(body) + unsent) + body)


@pytest.mark.skipif(sys.platform != "linux", reason="reads memory from /proc")
def test_hang_ups_and_overload_cost_no_answer_and_little_memory(serve, database):
    server = serve(database, max_waiting=8, max_waiting_bytes=4 * MIB, database_timeout=60, cold=True)
    predictor = server.api.deploy(nine_residuals())
    path, body = f"{predictor.path}/predict", json.dumps(predictor.body(-1)).encode()

    with Load(predictor, callers=16, outage=True) as load:
        load.wait_for(100)
        for reset in (False, True) * 10:
            hang_up(server, path, body, reset=reset)
            hang_up(server, path, body, unsent=10, reset=reset)
            hang_up(server, "/v1/calibrations", b"{", unsent=10, reset=reset)
        load.wait_for(100)
        with database.write_lock():
            load.wait_for_refusals(16)
    assert set(load.refused) == {"overloaded"}

    before = server.peak_memory()
    with database.write_lock():
        for _ in range(300):
            hang_up(server, path, body.ljust(MIB))
        ok(server.anonymous.get("/healthz"))
    wait_until(lambda: predictor.send(body.ljust(4 * MIB)).is_success, "the whole allowance to be free")
    assert server.peak_memory() - before < 100 * MIB

    # Every place was given back: as many callers as may wait are never refused.
    with Load(predictor, callers=8) as after:
        after.wait_for(200)
    assert_none_lost(server, predictor, load.answered + after.answered)
    assert '"trace"' not in server.logs()
    assert 'status="500"' not in server.client.get("/metrics").text


@pytest.mark.skipif(sys.platform != "linux", reason="reads memory from /proc")
def test_refused_bodies_are_not_kept(serve):
    server = serve(cold=True)
    predictor = server.api.deploy(nine_residuals())
    body = json.dumps(predictor.body({"prediction": "many"})).encode() + b" " * (10 * MIB)
    before = server.peak_memory()
    for _ in range(25):
        problem(predictor.send(body), 422)
    assert server.peak_memory() - before < 100 * MIB
