"""Webhooks, against receivers that the tests run."""

import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks import Webhook

from app.feedback.webhooks.events import literal
from app.feedback.webhooks.hosts import objection
from tests.feedback.alarms.test_alarms import MISS, sound
from tests.feedback.reports.test_alarm import observe
from tests.support.data import nine_residuals
from tests.support.projects import new_team
from tests.support.replies import ok, problem
from tests.support.system import wait_until

EVERYTHING = ["alarm.fired", "alarm.closed", "revision.created"]


class Receiver(ThreadingHTTPServer):
    """Answers with `status`, or with none not until it is closed."""

    def __init__(self, status=204, location=""):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.status, self.location, self.calls, self.closing = status, location, [], threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def events(self, webhook, count):
        """Waits for so many, and checks their signatures."""
        wait_until(lambda: len(self.calls) >= count, f"{count} events")
        return [Webhook(webhook["secret"]).verify(body, headers) for headers, body in self.calls]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        status = self.server.status
        self.server.calls.append((dict(self.headers), self.rfile.read(int(self.headers["content-length"]))))
        if status is None:
            self.server.closing.wait()
            return
        self.send_response(status, "private-reason")
        self.send_header("Location", self.server.location)
        self.end_headers()
        self.wfile.write(b"" if status == 204 else b"private-body")

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with ExitStack() as stack:

        def start(*arguments):
            stack.callback((started := Receiver(*arguments)).close)
            return started

        yield start


@pytest.fixture
def operator(in_process, database_kind):
    return in_process(database_kind, webhook_hosts="hooks.example, 127.0.0.1").api


def register(api, to, events=EVERYTHING):
    return ok(api.send("POST", "/v1/webhooks", {"url": to.url, "events": events}), 201)


def deliveries(api, webhook):
    return api.all(f"/v1/webhooks/{webhook['id']}/deliveries")


def test_events_arrive_signed_and_only_for_their_own_project(operator, receiver):
    team, other = new_team(operator), new_team(operator)
    receivers = [receiver() for _ in range(3)]
    hooks = [
        register(team, receivers[0]),
        register(team, receivers[1], ["alarm.closed"]),
        register(other, receivers[2]),
    ]
    assert team.all("/v1/webhooks")[1] == {
        name: value for name, value in hooks[0].items() if name != "secret"
    }
    predictor = sound(team, model_version="<!channel> `v2` @here")
    predictor.put()
    observe(predictor, [MISS] * 40, {"id": "private-id", "metadata": {"private": 1}, "prediction": 0})
    revised, fired = receivers[0].events(hooks[0], 2)
    (alarm,) = team.all("/v1/alarms")
    ok(team.send("POST", f"/v1/alarms/{alarm['id']}/acknowledge", {"note": "private-note"}))
    (closed,) = receivers[1].events(hooks[1], 1)

    assert [event["type"] for event in (revised, fired, closed)] == [
        "revision.created",
        "alarm.fired",
        "alarm.closed",
    ]
    assert (revised["data"]["revision"], closed["data"]["status"]) == (1, "acknowledged")
    assert fired["data"] | {"note": None} == alarm | {"project": team.name}
    for event in receivers[0].events(hooks[0], 3):
        assert (event.keys(), "private" in str(event)) == ({"type", "timestamp", "data", "text"}, False)
        assert "`&lt;!channel&gt; 'v2' @\u200bhere`" in event["text"]
    assert (len(receivers[0].calls), receivers[2].calls, deliveries(other, hooks[2])) == (3, [], [])

    assert team.client.delete(f"/v1/webhooks/{hooks[0]['id']}").status_code == 204
    problem(team.client.post(f"/v1/webhooks/{hooks[0]['id']}/test"), 404)
    sent = ok(team.client.post(f"/v1/webhooks/{hooks[1]['id']}/test"), 202)
    assert receivers[1].events(hooks[1], 2)[1]["type"] == "webhook.test"
    wait_until(lambda: deliveries(team, hooks[1])[0]["status"] == "delivered", "the result to be noted")
    assert receivers[1].calls[1][0]["webhook-id"] == sent["id"]


def test_a_redirect_is_not_followed_a_reply_is_not_shown_and_a_dead_receiver_slows_no_other(
    operator, receiver
):
    team, target, live = new_team(operator), receiver(), receiver()
    silent, redirecting = [receiver(None) for _ in range(5)], receiver(307, target.url)
    hooks = [register(team, each) for each in (*silent, redirecting, live)]
    for _ in range(3):
        team.deploy(nine_residuals())
    live.events(hooks[-1], 3)
    assert [len(each.calls) <= 1 for each in silent] == [True] * 5
    wait_until(lambda: deliveries(team, hooks[-2])[-1]["attempts"] > 1, "a second attempt")
    found = deliveries(team, hooks[-2])[-1]
    assert (found["status"], found["response_status"], "private" in str(found), target.calls) == (
        "pending",
        307,
        False,
        [],
    )
    for hook in hooks:
        team.client.delete(f"/v1/webhooks/{hook['id']}")


def test_an_event_outlives_a_restart_and_replicas_send_it_once(serve, database, receiver):
    first, failing = serve(database, webhook_hosts="127.0.0.1"), receiver(500)
    hook = register(first.api, failing)
    first.api.deploy(nine_residuals())
    wait_until(lambda: deliveries(first.api, hook)[0]["error"], "the first failure")
    first.kill()
    unlisted = serve(database)
    wait_until(lambda: "not listed" in deliveries(unlisted.api, hook)[0]["error"], "the host to be refused")
    unlisted.terminate()

    failing.status, failures = 204, len(failing.calls)
    servers = [serve(database, webhook_hosts="127.0.0.1") for _ in range(2)]
    for server in servers * 5:
        server.api.deploy(nine_residuals())
    wait_until(
        lambda: {d["status"] for d in deliveries(servers[0].api, hook)} == {"delivered"}, "all deliveries"
    )
    sent = [headers["webhook-id"] for headers, _ in failing.calls[failures:]]
    assert sorted(sent) == sorted(delivery["id"] for delivery in deliveries(servers[0].api, hook))
    assert len(sent) == 11
    assert [server for server in (first, *servers) if failing.url in server.logs()] == []


@pytest.mark.one_database
def test_no_host_is_allowed_by_default(api, receiver):
    sent = {"url": receiver().url, "events": EVERYTHING}
    problem(api.send("POST", "/v1/webhooks", sent), 422, mentions=["COVERSET_WEBHOOK_HOSTS"])
    for events in ([], ["alarm"], "alarm.fired"):
        problem(api.send("POST", "/v1/webhooks", sent | {"events": events}), 422, loc=["events"])


@pytest.mark.parametrize(
    ("url", "is_allowed"),
    [
        ("https://HOOKS.example/a?b", True),
        ("http://hooks.example:8080", True),
        ("https://one-port.example/", True),
        ("http://[::1]:9/", True),
        ("http://one-port.example/", False),
        ("https://sub.hooks.example/", False),
        ("https://hooks.example.other.example/", False),
        ("https://hooks.example@other.example/", False),
        ("https://other.example#@hooks.example/", False),
        ("https://user:password@hooks.example/", False),
        ("https://hooks.example:99999/", False),
        ("ftp://hooks.example/", False),
        ("https://hooks.example/\n", False),
        ("https://xn--/", False),
        ("hooks.example", False),
        ("", False),
    ],
)
def test_only_listed_hosts_are_allowed(url, is_allowed):
    assert (objection(url, "Hooks.example, one-port.example:443,[::1],") is None) == is_allowed


def test_a_users_text_cannot_act_in_a_chat_tool():
    shown = literal("a\n*b* [c](https://d.example) <@U1> & `e`\u202e\\")
    assert shown.replace("\u200b", "|") == "`a *b* [c]|(https:|//d.example) &lt;@|U1&gt; &amp; 'e' /`"
