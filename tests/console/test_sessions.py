"""Signing in: what the cookie is, what it opens, and when it stops."""

from datetime import UTC, datetime, timedelta
from http.cookies import SimpleCookie

import pytest

from app.storage.record_keys import key_at
from tests.console.samples import PETS_CSV, UNSURE, UPLOAD, reviewed
from tests.support.console import COOKIE, Visitor, page, sent_to, signed_in, text
from tests.support.keys import new_key, revoke
from tests.support.replies import ok, problem


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_cookie_is_hidden_from_scripts_and_other_sites_and_holds_no_key(shared_server, scheme):
    server = shared_server()
    origin = {"Origin": f"{scheme}://127.0.0.1:{server.port}"}
    response = Visitor(server).post("/sign-in", origin, key=server.admin_key)
    cookie = SimpleCookie(response.headers["set-cookie"])[COOKIE]
    assert (cookie["httponly"], cookie["samesite"], cookie["max-age"]) == (True, "lax", str(12 * 3600))
    assert bool(cookie["secure"]) == (scheme == "https")
    kept = str(server.database.execute("SELECT * FROM sessions")) + server.logs()
    assert server.admin_key not in cookie.value + kept
    assert cookie.value not in kept


@pytest.mark.parametrize("key", ["", "wrong-key", "é\0"])
def test_a_wrong_key_or_token_starts_nothing(server, key):
    response = Visitor(server).post("/sign-in", key=key)
    assert "not valid" in text(page(response, 401))
    assert "set-cookie" not in response.headers
    assert "wrong-key" not in response.text
    assert not Visitor(server, server.admin_key).is_signed_in()


@pytest.mark.parametrize("end", ["revocation", "sign-out"])
def test_a_session_holds_on_every_replica_until_its(server, replica, end):
    key = new_key(server.api, "audit")
    here, other_device, colleague = signed_in(server, key), signed_in(server, key), signed_in(server)
    there = Visitor(replica, here.token)
    assert [here.is_signed_in(), there.is_signed_in()] == [True, True]
    if end == "revocation":
        revoke(server.api, key)
        page(Visitor(replica).post("/sign-in", key=key["secret"]), 401)
    else:
        assert sent_to(here.post("/sign-out")) == "/sign-in"
    assert [here.is_signed_in(), there.is_signed_in()] == [False, False]
    problem(there.get("/v1/predictions/export"), 401)
    assert other_device.is_signed_in() == (end == "sign-out")
    assert colleague.is_signed_in()


def test_a_new_admin_key_ends_every_session(shared_server, serve):
    server = shared_server()
    key = new_key(server.api, "audit")
    tokens = [signed_in(server).token, signed_in(server, key).token]
    rotated = serve(server.database, admin_key="another-admin-key-for-the-tests-9876543210")
    assert [Visitor(rotated, token).is_signed_in() for token in tokens] == [False, False]
    assert signed_in(rotated, key).is_signed_in()


def test_a_session_ends_after_twelve_hours_and_is_cleared_away(server):
    visitor = signed_in(server)
    ((digest,),) = server.database.execute("SELECT digest FROM sessions ORDER BY started DESC LIMIT 1")
    for hours, alive in [(11.9, True), (12.1, False)]:
        started = key_at(datetime.now(UTC) - timedelta(hours=hours))
        server.database.execute(f"UPDATE sessions SET started = {started} WHERE digest = '{digest}'")
        assert visitor.is_signed_in() == alive
    signed_in(server)
    assert server.database.execute(f"SELECT * FROM sessions WHERE digest = '{digest}'") == []


ELSEWHERE = [
    {"Origin": None},
    {"Origin": "null"},
    {"Origin": "https://site.example"},
    {"Origin": "http://127.0.0.1:1"},
    {"Sec-Fetch-Site": "cross-site"},
    {"Sec-Fetch-Site": "same-site"},
]


@pytest.mark.parametrize("headers", ELSEWHERE, ids=str)
def test_a_form_from_elsewhere_changes_nothing(shared_server, headers):
    server = shared_server()
    visitor, predictor = signed_in(server), reviewed(server.api)
    waiting, before = predictor.one(UNSURE), server.database.counts()
    fields, files = {"model_version": "m", "alpha": "0.2", "score": "lac"}, {"file": ("a.csv", PETS_CSV)}
    for response in (
        visitor.post("/sign-in", headers, key=server.admin_key),
        visitor.post("/sign-out", headers),
        visitor.post(f"/console/reviews/{waiting['id']}", headers, label="0"),
        visitor.post(
            "/console/change", headers, predictor="forged", calibration_id=predictor.calibration["id"]
        ),
        visitor.request("POST", UPLOAD, headers, data=fields, files=files),
    ):
        assert "own pages" in text(page(response, 403))
        assert "set-cookie" not in response.headers
    assert server.database.counts() == before
    assert visitor.is_signed_in()


def test_a_form_gets_through_a_proxy_that_rewrites_the_host(shared_server):
    server, headers = shared_server(), {"Origin": "https://coverset.example", "Sec-Fetch-Site": "same-origin"}
    assert sent_to(Visitor(server).post("/sign-in", headers, key=server.admin_key)) == "/"


def test_signing_in_leads_back_to_the_page_that_was_asked_for(shared_server):
    server, wanted = shared_server(), "/console/audit?item_id=a%26b&action=review"
    stranger = Visitor(server)
    then = stranger.see(sent_to(stranger.get(wanted))).select_one("[name=next]")["value"]
    assert sent_to(stranger.post("/sign-in", key=server.admin_key, next=then)) == wanted


def test_signing_in_never_leads_out_of_the_console(shared_server):
    server = shared_server()
    for then in (
        "https://site.example/console/",
        "//site.example/console/",
        "/\\site.example",
        "/\t/site.example",
        "javascript:alert(1)",
        "/lab\r\nSet-Cookie: a=b",
        "/v1/predictions/export",
        "/console/../v1/predictions/export",
        "/console/%2e%2E/v1/predictions/export",
        "/console/..\\/site.example",
    ):
        assert sent_to(Visitor(server).post("/sign-in", key=server.admin_key, next=then)) == "/", then


def test_without_a_key_nobody_signs_in_and_forms_still_need_an_origin(shared_server):
    visitor = Visitor(shared_server(admin_key=None))
    assert sent_to(visitor.get("/sign-in")) == "/"
    assert "Sign out" not in text(visitor.see("/"))
    ok(visitor.get("/v1/lab/errors", p=0.1, n=10))
    path = f"/console/reviews/{reviewed(visitor.server.api).one(UNSURE)['id']}"
    page(visitor.post(path, {"Origin": None}, label="0"), 403)
    problem(visitor.post(path, {"Origin": "https://site.example"}, label="0"), 403)
    assert "decided" in sent_to(visitor.post(path, label="0"))
