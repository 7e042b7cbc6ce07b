"""Everything works under a sub-path, even one that equals or begins one of our own paths."""

import re
from urllib.parse import urldefrag

import pytest
from bs4 import BeautifulSoup

from app.console.routing import PageRoute
from app.main import Application
from app.settings import Settings
from tests.console.samples import UNSURE, everywhere, reviewed
from tests.support.api import Api
from tests.support.console import sent_to
from tests.support.data import named, nine_pets, nine_residuals, unique
from tests.support.replies import ok, problem
from tests.support.server import run_command
from tests.support.system import free_port
from tests.telemetry.test_metrics import PREDICT, scrape, values


@pytest.fixture(params=["/coverset", "/console", "/v1", "/c"])
def root(request):
    return request.param


@pytest.fixture
def api(server, proxy):
    with proxy.client(server.client.headers) as client:
        yield Api(client)


@pytest.fixture
def visitor(server, proxy):
    with proxy.client({"Origin": proxy.origin}) as client:
        assert sent_to(client.post("/sign-in", data={"key": server.admin_key})) == f"{proxy.root}/"
        yield client


@pytest.fixture(scope="module")
def console_pages(new_database):
    """The route of every page that a link can lead to."""
    routes = Application(Settings(database_url=new_database("sqlite").url)).api.routes
    return [route for route in routes if isinstance(route, PageRoute) and "GET" in route.methods]


def kind(address):
    """Addresses of one kind differ only in ids and in the values of their query."""
    return re.sub(r"_\w+|=[^&]*|(?<=/predictors/)[^?]*", "", address)


def crawl(client, proxy, starts):
    """Follows a few links of every kind, and gives the addresses that it saw. None may leave the sub-path."""
    seen, waiting = [], list(starts)
    while waiting:
        address = waiting.pop(0)
        if address in seen or [*map(kind, seen)].count(kind(address)) == 3:
            continue
        seen.append(address)
        response = client.get(proxy.origin + address, follow_redirects=True)
        assert response.status_code == 200, address
        if not response.headers["content-type"].startswith("text/html"):
            continue
        found = BeautifulSoup(response.text, "html.parser")
        for shown in re.findall(r"(?:GET|POST) (/\S*)", found.get_text(" ")):
            assert shown.startswith(f"{proxy.root}/v1/"), (address, shown)
        for tag in found.find_all():
            for name in tag.attrs.keys() & {"href", "src", "action"}:
                if target := urldefrag(tag[name]).url:
                    assert target.startswith(f"{proxy.root}/"), (address, tag)
                    # A form with hidden fields needs them, and other pages link to where it leads.
                    if tag.get("method") != "post" and not tag.select("[type=hidden]"):
                        waiting.append(target)
    return seen


def test_every_page_is_reached_and_every_link_leads_somewhere(api, visitor, proxy, root, console_pages):
    starts = [*everywhere(api, ""), f"/console/predictors/{api.deploy(nine_residuals()).name}", "/sign-in"]
    hook = ok(
        api.send(
            "POST", "/v1/webhooks", {"url": f"http://127.0.0.1:{free_port()}/", "events": ["alarm.fired"]}
        ),
        201,
    )
    starts.append("/lab/figures?p=0.1&n=3")
    seen = [address.removeprefix(root) for address in crawl(visitor, proxy, [root + path for path in starts])]
    paths = {address.partition("?")[0] for address in seen}
    assert [route.path for route in console_pages if not any(map(route.path_regex.match, paths))] == []
    api.client.delete(f"/v1/webhooks/{hook['id']}")
    assert {"/static/lab.js", "/docs", "/static-offline-docs/swagger-ui-bundle.js"} <= paths


def test_signing_in_leads_back_to_the_page_and_the_cookie_stays_under_the_sub_path(server, proxy, root):
    with proxy.client({"Origin": proxy.origin}) as client:
        assert sent_to(client.get("/")) == f"{root}/sign-in"
        form = client.get("/console/planner?alpha=0.2&n=9", follow_redirects=True)
        assert form.url.path == f"{root}/sign-in"
        fields = {"key": server.admin_key, "next": form.url.params["next"]}
        assert sent_to(client.post("/sign-in", data=fields)) == f"{root}/console/planner?alpha=0.2&n=9"
        assert [(cookie.path, cookie.secure) for cookie in client.cookies.jar] == [(root, True)]
        assert client.get(proxy.url, follow_redirects=True).url == f"{proxy.url}/"

        assert sent_to(client.post("/sign-out")) == f"{root}/sign-in"
        assert not client.cookies


def test_forms_lead_on_under_the_sub_path(api, visitor, root):
    predictor = reviewed(api)
    made = predictor.one(UNSURE)
    found = visitor.get("/console/audit", params={"item_id": made["id"]})
    assert sent_to(found) == f"{root}/console/predictions/{made['id']}"
    decided = visitor.post(f"/console/reviews/{made['id']}", data={"label": "0"})
    assert sent_to(decided).startswith(f"{root}/console/reviews?")
    change = {"predictor": unique("pets"), "calibration_id": predictor.calibration["id"]}
    assert sent_to(visitor.post("/console/change", data=change)).startswith(f"{root}/console/predictors/pets")


def test_the_addresses_in_the_apis_replies_can_be_followed(api, proxy, root):
    for made in (api.try_calibrate(nine_pets()), api.try_compare(named(nine_pets()))):
        assert made.headers["location"].startswith(f"{root}/v1/")
        assert ok(api.client.get(proxy.origin + made.headers["location"]))["id"] == made.json()["id"]
    assert api.get("/openapi.json")["servers"] == [{"url": root}]
    for missing in ("/v1/nothing", "/static/nothing.css"):
        problem(api.client.get(missing), 404, mentions=[f" {root}/docs "])
    assert api.client.patch("/v1/calibrations").headers["allow"] == "GET, POST"


def test_direct_callers_need_no_sub_path_and_metrics_name_routes_without_it(api, server):
    def counts():
        samples = scrape(server)
        routes = (PREDICT, "/healthz", "/readyz", "/v1/lab/errors")
        return [sum(values(samples, "requests_total", route=route, status="200")) for route in routes]

    before = counts()
    for caller in (server.api, api):
        assert caller.deploy(nine_residuals()).one(1)["interval"]
        assert caller.get("/healthz") == caller.get("/readyz") == {"status": "ok"}
        assert caller.get("/v1/lab/errors", p=0.1, n=10)["expected_errors"] == 1
    assert counts() == [count + 2 for count in before]


def test_the_demo_runs_through_the_proxy_and_prints_addresses_that_work(
    server, proxy, visitor, tmp_path, monkeypatch
):
    monkeypatch.setenv("SSL_CERT_FILE", str(proxy.certificate))
    for url in (proxy.url, f"{proxy.url}/v1/"):
        demo = run_command("demo", "--url", url, cwd=tmp_path, admin_key=server.admin_key)
        assert demo.returncode == 0, demo.stderr
        console, reference = re.findall(r"https://\S+", demo.stdout)
        assert "<h1>Predictors" in visitor.get(console).text
        assert "Swagger UI" in visitor.get(reference).text
