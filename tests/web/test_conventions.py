"""What holds on every route: errors, unknown names, and the pages that describe the service."""

import json
import re

import pytest

from tests.support.data import nine_residuals, with_example
from tests.support.replies import ok, problem

pytestmark = pytest.mark.one_database


@pytest.fixture(params=["calibrate", "put", "predict"])
def write(request, api):
    """The method, path and a good body for each route that takes one."""
    predictor = api.deploy(nine_residuals())
    return {
        "calibrate": ("POST", "/v1/calibrations", nine_residuals()),
        "put": ("PUT", predictor.path, {"calibration_id": predictor.calibration["id"], "policy": {}}),
        "predict": ("POST", f"{predictor.path}/predict", predictor.body(1)),
    }[request.param]


def test_an_unreadable_body_is_a_400(api, write):
    method, path, body = write
    text = json.dumps(body).encode()
    for content in (
        b"",
        b"hello",
        text[:-1],
        text + b"x",
        b"\xff\xfe\x00",
        text.replace(b'": "', b'": "\xff'),
    ):
        problem(api.send(method, path, content), 400)


def test_json_that_is_no_object_is_a_422(api, write):
    for content in (b"[]", b"null", b"3"):
        problem(api.send(*write[:2], content), 422)


def test_the_media_type_must_be_json(api, write):
    for media_type in ("application/xml", "application/x-www-form-urlencoded"):
        problem(api.send(*write, {"Content-Type": media_type}), 415, mentions=["application/json"])
    ok(api.send(*write, {"Content-Type": "Application/JSON; charset=utf-8"}), 200, 201)


def test_a_mistyped_field_or_parameter_is_refused_and_stores_nothing(server, write):
    method, path, body = write
    before = server.database.counts()
    problem(server.api.send(method, path, body | {"alhpa": 0.1}), 422, mentions=["alhpa"])
    problem(server.api.send(method, f"{path}?alhpa=0.1", body), 422, mentions=["alhpa"])
    assert server.database.counts() == before


def test_a_mistyped_field_is_refused_at_any_depth(api):
    response = api.try_calibrate(with_example(nine_residuals(), 3, gruop="a"))
    problem(response, 422, mentions=["gruop"], loc=["examples", 3])
    problem(
        api.try_calibrate(nine_residuals(score={"name": "absolute_residual", "pnealty": 1})),
        422,
        mentions=["pnealty"],
    )
    response = api.deploy(nine_residuals()).try_predict(1, {"prediction": 1, "gruop": "a"})
    problem(response, 422, mentions=["gruop"], loc=["items", 1])


def test_every_read_refuses_an_unknown_query_parameter(server, operations):
    for method, path in operations:
        if method == "GET":
            problem(server.client.get(path, params={"predicter": "a"}), 422, mentions=["predicter"])


def test_an_unknown_path_or_method_is_a_problem_too(api):
    problem(api.client.get("/v1/nothing"), 404)
    response = api.client.get(f"{api.deploy(nine_residuals()).path}/predict")
    problem(response, 405)
    assert response.headers["allow"] == "POST"


def test_the_docs_page_loads_everything_from_the_service_itself(shared_server):
    client = shared_server().anonymous
    page = client.get("/docs")
    assert page.status_code == 200
    assets = re.findall(r'(?:src|href)="([^"]+)"', page.text)
    assert any(asset.endswith(".js") for asset in assets)
    for asset in assets:
        assert "//" not in asset
        assert client.get(asset).status_code == 200


def test_the_openapi_document_describes_every_body_and_resolves(shared_server):
    document = ok(shared_server().anonymous.get("/openapi.json"))
    for path, method in [
        ("/v1/calibrations", "post"),
        ("/v1/predictors/{name}", "put"),
        ("/v1/predictors/{name}/predict", "post"),
    ]:
        assert document["paths"][path][method]["requestBody"]["content"]["application/json"]["schema"]
    referenced = set(re.findall(r'"\$ref": "([^"]+)"', json.dumps(document)))
    assert referenced <= {f"#/components/schemas/{name}" for name in document["components"]["schemas"]}
