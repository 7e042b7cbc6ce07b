"""Who may call what. A route that is not in these tables fails the first test."""

import re

import pytest

from app.main import DOORS, Application
from app.settings import Settings
from tests.support.console import Visitor, page, sent_to, signed_in, text
from tests.support.data import nine_residuals
from tests.support.keys import bearer, new_key, revoke
from tests.support.replies import problem

SCOPES = ("predict", "calibrate", "audit", "review", "admin")
READERS = ("calibrate", "audit")
OPEN = {
    "GET /healthz",
    "GET /readyz",
    "GET /v2/health/live",
    "GET /v2/health/ready",
    "GET /docs",
    "GET /docs/oauth2-redirect",
    "GET /openapi.json",
    "MOUNT /static-offline-docs",
    "MOUNT /static",
    "GET /sign-in",
    "POST /sign-in",
    "POST /sign-out",
}
# Besides `admin`, which may call everything.
GUARDED = {
    "GET /metrics": ("audit",),
    "GET /v1/plan": SCOPES,
    "GET /v1/lab/errors": SCOPES,
    "POST /v1/splits": SCOPES,
    "POST /v1/calibrations": ("calibrate",),
    "GET /v1/calibrations": READERS,
    "GET /v1/calibrations/{id}": READERS,
    "GET /v1/calibrations/{id}/examples": READERS,
    "POST /v1/comparisons": ("calibrate",),
    "POST /v1/backtests": ("calibrate",),
    "GET /v1/predictors/{name}/adjustments": ("audit",),
    "GET /v1/comparisons": READERS,
    "GET /v1/comparisons/{id}": READERS,
    "GET /v1/predictors": READERS,
    "GET /v1/predictors/{name}": READERS,
    "PUT /v1/predictors/{name}": ("calibrate",),
    "DELETE /v1/predictors/{name}": ("calibrate",),
    "GET /v1/predictors/{name}/revisions": READERS,
    "POST /v1/predictors/{name}/predict": ("predict",),
    "POST /v1/predictors/{name}/outcomes": ("predict",),
    "POST /v1/predictors/{name}/recalibrate": ("calibrate",),
    "GET /v1/predictors/{name}/report": ("audit",),
    "GET /v1/predictions": ("audit",),
    "GET /v1/predictions/export": ("audit",),
    "GET /v1/predictions/days": ("audit",),
    "GET /v1/predictions/{id}": ("audit",),
    "GET /v1/predictions/{id}/replay": ("audit",),
    "GET /v1/audit/checkpoint": ("audit",),
    "GET /v1/reviews": ("review", "audit"),
    "POST /v1/reviews/{prediction_id}": ("review",),
    "POST /v1/keys": (),
    "GET /v1/keys": (),
    "DELETE /v1/keys/{id}": (),
    "GET /v1/calibrations/{id}/slices": READERS,
    "GET /v1/calibrations/{id}/tradeoff": READERS,
    "GET /v1/predictors/{name}/report/slices": ("audit",),
    "GET /v1/alarms": READERS,
    "GET /v1/alarms/{id}": READERS,
    "POST /v1/alarms/{id}/acknowledge": ("calibrate",),
    "POST /v1/webhooks": (),
    "GET /v1/webhooks": (),
    "DELETE /v1/webhooks/{id}": (),
    "POST /v1/webhooks/{id}/test": (),
    "GET /v1/webhooks/{id}/deliveries": (),
    "POST /v1/erasures": (),
    "GET /v1/erasures": ("audit",),
    "GET /v2": SCOPES,
    "POST /v2/models/{name}/versions/{model_version}/infer": ("predict",),
    **{
        f"GET /v2/models/{{name}}{version}{ending}": ("predict", *READERS)
        for version in ("", "/versions/{model_version}")
        for ending in ("", "/ready")
    },
}
# No stored key opens these, whatever its scopes.
OPERATORS = {"PUT /v1/projects/{name}", "GET /v1/projects"}
OPERATORS_PAGES = {"GET /console/teams", "POST /console/teams"}
PAGES = {
    "GET /": SCOPES,
    "GET /lab": SCOPES,
    "POST /console/project": SCOPES,
    "GET /console/planner": SCOPES,
    "GET /console/predictors/{name}": READERS,
    "GET /console/calibrations": READERS,
    "GET /console/calibrations/new": ("calibrate",),
    "POST /console/calibrations/new": ("calibrate",),
    "GET /console/calibrations/{id}": READERS,
    "GET /console/calibrations/{id}/tradeoff": READERS,
    "POST /console/calibrations/{id}/tradeoff": ("calibrate",),
    "GET /lab/figures": SCOPES,
    "GET /console/alarms": READERS,
    "POST /console/alarms/{id}": ("calibrate",),
    "GET /console/audit/download": ("audit",),
    "GET /console/webhooks/{id}": (),
    **{
        f"POST /console/{path}": ()
        for path in ("keys/{id}/revoke", "webhooks/{id}/test", "webhooks/{id}/delete")
    },
    **{
        f"{method} /console/{path}": allowed
        for method in ("GET", "POST")
        for allowed, paths in {
            (
                "calibrate",
            ): "change comparisons/new backtest predictors/{name}/retire predictors/{name}/recalibrate",
            ("predict",): "outcomes",
            (): "keys webhooks erasures",
        }.items()
        for path in paths.split()
    },
    "GET /console/comparisons": READERS,
    "GET /console/comparisons/{id}": READERS,
    "GET /console/audit": ("audit",),
    "GET /console/predictions/{id}": ("audit",),
    "GET /console/reviews": ("review", "audit"),
    "POST /console/reviews/{id}": ("review",),
}


def target(route):
    return re.sub(r"\{\w+\}", "x", route).split()


def call(server, route, headers):
    return server.anonymous.request(*target(route), headers=headers)


def test_the_tables_list_every_route_of_the_application(new_database):
    app = Application(Settings(database_url=new_database("sqlite").url))
    routes = {f"POST {door.route}" for door in DOORS}  # These are served ahead of the router.
    for route in app.api.routes:
        methods = getattr(route, "methods", None) or {"MOUNT"}
        routes |= {
            f"{m} {route.path_format.removesuffix('/{path}')}"
            for m in methods
            if m != "HEAD" or "GET" not in methods
        }
    assert routes == OPEN | OPERATORS | OPERATORS_PAGES | GUARDED.keys() | PAGES.keys()


@pytest.mark.parametrize("scopes", [*([scope] for scope in SCOPES), ["predict", "review"]], ids="+".join)
def test_a_key_opens_the_routes_of_its_scopes_and_no_others(shared_server, scopes):
    server = shared_server()
    headers = bearer(new_key(server.api, *scopes))
    for route, allowed in GUARDED.items():
        response = call(server, route, headers)
        if {*allowed, "admin"}.isdisjoint(scopes):
            problem(response, 403, code="forbidden", mentions=allowed)
        else:
            assert response.status_code in (200, 400, 404, 422), route
    for route in OPERATORS:
        problem(call(server, route, headers), 403, code="forbidden")


def test_a_missing_unknown_or_revoked_key_opens_nothing(server):
    key = new_key(server.api, "admin")
    assert call(server, "GET /v1/keys", bearer(key)).status_code == 200
    revoke(server.api, key)
    for headers in ({}, bearer({"secret": key["id"]}), bearer(key)):
        for route in GUARDED:
            assert call(server, route, headers).status_code == 401, route


@pytest.mark.parametrize("scope", SCOPES)
def test_a_session_opens_the_pages_of_its_keys_scopes_and_no_others(shared_server, scope):
    server = shared_server()
    visitor = signed_in(server, new_key(server.api, scope))
    landing = {"predict": "/console/planner", "review": "/console/reviews"}.get(scope)
    for route, allowed in PAGES.items():
        response = visitor.request(*target(route))
        if scope not in (*allowed, "admin"):
            refusal = text(page(response, 403).find(role="alert"))
            assert all(needed in refusal for needed in allowed), route
        elif route == "GET /" and landing:
            assert sent_to(response) == landing
        elif route == "POST /console/project":
            assert sent_to(response) == "/"
        elif route == "GET /console/audit/download":
            assert sent_to(response).startswith("/v1/predictions/export")
        else:
            page(response, 200, 400, 404, 422)
    for route in OPERATORS_PAGES:
        page(visitor.request(*target(route)), 403)


def test_pages_that_two_scopes_share_keep_reports_for_auditors(shared_server):
    server = shared_server()
    predictor = server.api.deploy(nine_residuals())
    predictor.label([predictor.one(1)], [1])
    for scope in READERS:
        visitor = signed_in(server, new_key(server.api, scope))
        for path in ("/", f"/console/predictors/{predictor.name}"):
            assert bool(visitor.see(path).select(".figure")) == (scope == "audit")


def test_without_a_live_session_every_page_leads_to_signing_in(shared_server):
    server = shared_server()
    revoked = signed_in(server, key := new_key(server.api, "admin"))
    revoke(server.api, key)
    for visitor in (Visitor(server), Visitor(server, "unknown"), revoked):
        for route in PAGES:
            response = visitor.request(*target(route))
            asked = page(response, 401).main.form["action"] if "POST" in route else sent_to(response)
            assert asked.startswith("/sign-in"), route


def test_a_session_opens_nothing_of_the_api_but_the_export(shared_server):
    visitor = signed_in(shared_server())
    opened = [route for route in GUARDED if visitor.request(*target(route)).status_code != 401]
    assert opened == ["GET /v1/predictions/export"]
