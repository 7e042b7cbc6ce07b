"""Callers who offer another protocol, send slowly, stall or stay idle."""

import json
import re
import resource
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest

from tests.support.data import nine_residuals
from tests.support.replies import ok
from tests.support.system import find_program, wait_until
from tests.support.wire import connect, head, is_closed, read_reply, wait_closed

MIB = 1 << 20
H2C = "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABkAARAAAAAAAIAAAAA"


@pytest.fixture
def impatient(shared_server):
    return shared_server(body_timeout=1, keep_alive_timeout=4)


@contextmanager
def open_files(most):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


@pytest.fixture
def many_files():
    with open_files(4096):
        yield


def prediction_request(server, *headers):
    predictor = server.api.deploy(nine_residuals())
    body = json.dumps(predictor.body(10)).encode()
    return head(server, f"{predictor.path}/predict", len(body), *headers), body


def assert_answered(caller):
    status, reply = read_reply(caller)
    assert (status, reply["predictions"][0]["interval"]) == (200, {"lower": 2, "upper": 18})


@pytest.mark.parametrize("offer", [H2C, ("Connection: upgrade", "Upgrade: websocket")])
def test_an_offer_to_upgrade_is_ignored_however_the_bytes_are_cut(shared_server, offer):
    server = shared_server()
    start, body = prediction_request(server, *offer)
    chunked = start.replace(b"Content-Length: %d" % len(body), b"Transfer-Encoding: chunked")
    chunked += b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
    whole = start + body
    with connect(server) as caller:
        caller.setsockopt(socket.SOL_TCP, socket.TCP_NODELAY, 1)
        for pieces in ([whole], [start, body], [whole[:40], whole[40:-5], whole[-5:]], [chunked]):
            for piece in pieces:
                caller.sendall(piece)
                time.sleep(0.02)
            assert_answered(caller)
        caller.sendall(whole * 2 + whole.replace(b"Host:", b"Connection: close\r\nHost:"))
        assert caller.makefile("rb").read().count(b'"upper":18') == 3


def test_pipelined_requests_are_answered_in_their_order_until_one_asks_to_close(shared_server):
    server = shared_server()
    predictor = server.api.deploy(nine_residuals())
    bodies = [json.dumps(predictor.body({"prediction": 10, "id": f"item-{n}"})).encode() for n in range(3)]
    path = f"{predictor.path}/predict"
    sent = [
        head(server, path, len(bodies[0])) + bodies[0],
        head(server, path, 1) + b"{",
        head(server, path, len(bodies[1])) + bodies[1],
        head(server, path, len(bodies[2]), "Connection: close") + bodies[2],
    ]
    with connect(server) as caller:
        caller.sendall(b"".join(sent))
        replies = b"".join(iter(lambda: caller.recv(MIB), b""))
    found = re.findall(rb"HTTP/1.1 (\d+)|item-(\d)", replies)
    assert b" ".join(map(b"".join, found)) == b"200 0 400 200 1 200 2"
    assert replies.count(b"x-request-id: ") == replies.count(b"date: ") == 4


def test_curl_that_offers_http2_has_its_body_read(shared_server):
    server = shared_server()
    predictor = server.api.deploy(nine_residuals())
    predictor.label(predictor.predict(*range(9)), range(9))
    command = [find_program("curl"), "-sS", "--noproxy", "*", "--http2", "--oauth2-bearer", server.admin_key]
    command += ["--json", '{"description": "as sent"}', f"{server.url}{predictor.path}/recalibrate"]
    assert json.loads(subprocess.check_output(command))["description"] == "as sent"


@pytest.mark.parametrize(
    "sent",
    [b"CONNECT localhost:1 HTTP/1.1\r\n\r\n", b"GET /healthz HTTP/1.1\r\nA: " + b"a" * 2 * MIB],
    ids=len,
)
def test_a_tunnel_or_an_endless_head_is_refused(shared_server, sent):
    with connect(shared_server()) as caller:
        with suppress(ConnectionError):
            caller.sendall(sent)
        assert caller.recv(12) == b"HTTP/1.1 400"


def test_a_request_that_stalls_is_dropped_wherever_it_stops(impatient):
    start, body = prediction_request(impatient)
    outcomes = start.replace(b"/predict ", b"/outcomes ")
    form = head(impatient, "/sign-in", 100, "Origin: http://localhost")
    refused = start.replace(b"Bearer ", b"Bearer wrong")
    with ExitStack() as stack:
        stalled = [start + body[:-1], start, outcomes + b"{", form, refused + b"{", start[:30]]
        *in_body, in_form, in_refused, in_head = callers = [
            stack.enter_context(connect(impatient)) for _ in stalled
        ]
        for caller, sent in zip(callers, stalled, strict=True):
            caller.sendall(sent)
        for caller in in_body:
            status, reply = read_reply(caller)
            assert (status, reply["code"]) == (408, "request_timeout")
        assert in_form.makefile("rb").read().startswith(b"HTTP/1.1 408")
        assert read_reply(in_refused)[0] == 401
        for caller in (*in_body, in_refused, in_head):
            wait_closed(caller)


@pytest.mark.slow
def test_a_slow_but_steady_upload_finishes(impatient):
    whole = b"".join(prediction_request(impatient))
    with connect(impatient) as caller:
        for start in range(0, len(whole), 30):
            caller.sendall(whole[start : start + 30])
            time.sleep(0.3)
        assert_answered(caller)


@pytest.mark.slow
def test_time_that_we_take_is_not_held_against_the_caller(impatient):
    whole = b"".join(prediction_request(impatient))
    with connect(impatient) as caller:
        with impatient.database.write_lock():
            caller.sendall(whole + whole[:30])
            time.sleep(2)
        assert_answered(caller)
        caller.sendall(whole[30:])
        assert_answered(caller)


def test_stalled_callers_keep_nobody_out(serve, many_files):
    with open_files(1024):  # This is the usual limit, which the server must raise by itself.
        server = serve(body_timeout=60, max_waiting_bytes=8 * MIB)
    predictor = server.api.deploy(nine_residuals())
    with ExitStack() as stack:
        stalls = [("predict", 64 * MIB, 2 * MIB)] * 4 + [("predict", 9, 1), ("outcomes", 9, 1)] * 1030
        for route, announced, sent in stalls:
            caller = stack.enter_context(connect(server))
            caller.sendall(head(server, f"{predictor.path}/{route}", announced) + b" " * sent)
        for probe in ("/healthz", "/readyz"):
            ok(server.anonymous.get(probe))
        assert predictor.label(predictor.predict(1), [1]) == 1


def test_the_probes_answer_while_other_requests_are_too_many(serve, new_database, many_files):
    server = serve(new_database("sqlite"), database_timeout=60)
    predictor = server.api.deploy(nine_residuals())
    with ExitStack() as stack, server.database.write_lock():
        for _ in range(1030):
            stack.enter_context(connect(server)).sendall(head(server, predictor.path, method="DELETE"))
        wait_until(lambda: server.client.get("/nothing").status_code == 503, "the places to be taken")
        ok(server.anonymous.get("/healthz"))


@pytest.mark.slow
def test_an_idle_connection_outlasts_the_body_timeout_but_not_the_keep_alive(impatient):
    start, body = prediction_request(impatient)
    with connect(impatient) as used, connect(impatient) as unused, connect(impatient) as refused:
        used.sendall(start + body)
        assert_answered(used)
        refused.sendall(start.replace(b"Bearer ", b"Bearer wrong"))
        assert read_reply(refused)[0] == 401
        refused.sendall(body)
        time.sleep(2)
        assert not any(map(is_closed, (used, unused, refused)))
        for caller in (used, unused, refused):
            wait_closed(caller)


@pytest.mark.slow
def test_by_default_an_idle_connection_outlasts_uvicorns_five_seconds(shared_server):
    whole = b"".join(prediction_request(shared_server()))
    with connect(shared_server()) as caller:
        for pause in (6, 0):
            caller.sendall(whole)
            assert_answered(caller)
            time.sleep(pause)
