"""Who may call what. A route that is not in these tables fails the first test."""

import re

import pytest

from app.main import Application
from app.predictions.endpoint import ROUTE
from app.settings import Settings
from tests.support.keys import bearer, new_key, revoke
from tests.support.replies import problem

SCOPES = ("predict", "calibrate", "audit", "review", "admin")
READERS = ("calibrate", "audit")
OPEN = {
    "GET /healthz",
    "GET /readyz",
    "GET /docs",
    "GET /docs/oauth2-redirect",
    "GET /openapi.json",
    "MOUNT /static-offline-docs",
}
# Besides `admin`, which may call everything.
GUARDED = {
    "GET /metrics": ("audit",),
    "GET /v1/plan": SCOPES,
    "POST /v1/splits": SCOPES,
    "POST /v1/calibrations": ("calibrate",),
    "GET /v1/calibrations": READERS,
    "GET /v1/calibrations/{id}": READERS,
    "GET /v1/calibrations/{id}/examples": READERS,
    "POST /v1/comparisons": ("calibrate",),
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
    "GET /v1/predictions/{id}": ("audit",),
    "GET /v1/predictions/{id}/replay": ("audit",),
    "GET /v1/audit/checkpoint": ("audit",),
    "GET /v1/reviews": ("review", "audit"),
    "POST /v1/reviews/{prediction_id}": ("review",),
    "POST /v1/keys": (),
    "GET /v1/keys": (),
    "DELETE /v1/keys/{id}": (),
}


def call(server, route, headers):
    method, path = route.split()
    return server.anonymous.request(method, re.sub(r"\{\w+\}", "x", path), headers=headers)


def test_the_tables_list_every_route_of_the_application(new_database):
    app = Application(Settings(database_url=new_database("sqlite").url))
    routes = {f"POST {ROUTE}"}  # Served ahead of the router.
    for route in app.api.routes:
        methods = getattr(route, "methods", None) or {"MOUNT"}
        routes |= {f"{m} {route.path}" for m in methods if m != "HEAD" or "GET" not in methods}
    assert routes == OPEN | GUARDED.keys()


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


def test_a_missing_unknown_or_revoked_key_opens_nothing(server):
    key = new_key(server.api, "admin")
    assert call(server, "GET /v1/keys", bearer(key)).status_code == 200
    revoke(server.api, key)
    for headers in ({}, bearer({"secret": key["id"]}), bearer(key)):
        for route in GUARDED:
            assert call(server, route, headers).status_code == 401, route
