"""Closed by default: a key, or this machine only."""

import asyncio
import socket

import httpx
import pytest

from app.main import Application
from app.settings import Settings
from tests.support.data import nine_residuals
from tests.support.replies import ok, problem
from tests.support.server import ADMIN_KEY, run_command


@pytest.fixture
def keyed(shared_server):
    return shared_server()


@pytest.fixture
def keyless(shared_server):
    return shared_server(admin_key=None)


@pytest.mark.parametrize(
    "authorization",
    [
        None,
        "Bearer",
        "Bearer wrong",
        f"Bearer {ADMIN_KEY[:-1]}",
        f"Bearer {ADMIN_KEY}x",
        f"Basic {ADMIN_KEY}",
        "Bearer é",
    ],
)
def test_every_route_needs_the_key(keyed, operations, authorization):
    headers = {"Authorization": authorization.encode()} if authorization else {}
    for method, path in operations:
        response = keyed.anonymous.request(method, path, headers=headers)
        problem(response, 401)
        assert response.headers["www-authenticate"].startswith("Bearer")


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/docs", "/openapi.json"])
def test_probes_and_docs_need_no_key(keyed, path):
    assert keyed.anonymous.get(path).status_code == 200


def test_with_a_key_the_service_answers_through_a_proxy(keyed):
    headers = {
        "Host": "coverset.example",
        "X-Forwarded-For": "192.0.2.7",
        "Authorization": f"bearer {ADMIN_KEY}",
    }
    ok(keyed.anonymous.get("/v1/predictors", headers=headers))
    assert ADMIN_KEY not in keyed.logs()


def test_without_a_key_records_name_nobody(keyless):
    predictor = keyless.api.deploy(nine_residuals())
    records = [predictor.calibration, predictor.put(), keyless.api.record(predictor.one(1))]
    assert [record["created_by"] for record in records] == [None] * 3


@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("Host", "coverset.example"),
        ("Host", "localhost.example"),
        ("Host", "127.0.0.1.example:8000"),
        ("Host", "[::1"),
        ("Origin", "https://site.example"),
        ("Origin", "http://localhost.example"),
        ("Origin", "http://127.0.0.1:1"),
        ("Origin", "http://["),
        ("Origin", "null"),
        ("X-Forwarded-For", "192.0.2.7"),
        ("X-Forwarded-For", "127.0.0.1"),
        ("X-Real-IP", "192.0.2.7"),
        ("Forwarded", "for=192.0.2.7"),
    ],
)
def test_without_a_key_every_route_refuses_what_comes_from_elsewhere(keyless, operations, header, value):
    for method, path in operations:
        problem(keyless.client.request(method, path, headers={header: value}), 403)


@pytest.mark.parametrize(("client", "status"), [("192.0.2.7", 403), ("::ffff:192.0.2.7", 403), ("::1", 200)])
def test_without_a_key_the_app_itself_refuses_a_remote_client(new_database, client, status):
    # In process, as under another ASGI server: the address is only what the app is told about its caller.
    app = Application(Settings(database_url=new_database("sqlite").url, admin_key=None))

    async def call():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app, client=(client, 1234))) as caller:
            return await caller.get("http://localhost/healthz")

    assert asyncio.run(call()).status_code == status


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "[::1]"])
def test_without_a_key_the_services_own_pages_may_call_it(keyless, host):
    authority = f"{host}:{keyless.port}"
    ok(keyless.client.get("/v1/predictors", headers={"Host": authority, "Origin": f"http://{authority}"}))


@pytest.mark.parametrize("admin_key", [None, ""])
def test_without_a_key_serve_refuses_to_listen_beyond_loopback(tmp_path, admin_key):
    # The port is taken, so that even a broken guard could not open it to the network.
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = ["serve", "--host", "0.0.0.0", "--port", str(taken.getsockname()[1])]
        done = run_command(*arguments, cwd=tmp_path, admin_key=admin_key)
    assert done.returncode != 0
    assert "COVERSET_ADMIN_KEY" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("key", ["a", "x" * 15, "short" + " " * 20])
def test_a_short_admin_key_is_refused(tmp_path, key):
    done = run_command("serve", cwd=tmp_path, admin_key=key)
    assert done.returncode == 1
    assert "COVERSET_ADMIN_KEY: must have at least 16 characters" in done.stderr
