"""The manual's nginx recipe as it stands, without a sub-path."""

import re

import pytest

from tests.support.api import Api
from tests.support.console import COOKIE, sent_to
from tests.support.data import nine_residuals
from tests.support.nginx import nginx
from tests.support.replies import problem


@pytest.fixture(scope="module")
def server(shared_server):
    return shared_server()


@pytest.fixture(scope="module")
def proxy(server):
    with nginx(server) as running:
        yield running


def test_the_callers_request_id_is_kept_and_nginx_makes_one_otherwise(server, proxy):
    with proxy.client(server.client.headers) as client:
        predictor = Api(client).deploy(nine_residuals())
        named = predictor.send(predictor.body(1), {"X-Request-Id": "order-17"})
        unnamed = predictor.try_predict(1)
    assert (named.status_code, named.headers["x-request-id"]) == (200, "order-17")
    # Coverset's own ids are half as long.
    assert re.fullmatch("[0-9a-f]{32}", unnamed.headers["x-request-id"])


def test_signing_in_gives_a_secure_cookie_for_the_whole_host(server, proxy):
    with proxy.client({"Origin": proxy.origin}) as client:
        assert sent_to(client.post("/sign-in", data={"key": server.admin_key})) == "/"
        assert [(c.name, c.path, c.secure) for c in client.cookies.jar] == [(COOKIE, "/", True)]
        assert client.get("/").status_code == 200


def test_a_service_without_a_key_is_not_opened_by_the_proxy(shared_server):
    with nginx(shared_server(admin_key=None)) as proxy, proxy.client() as client:
        problem(client.get("/v1/predictors"), 403, mentions=["through a proxy"])
