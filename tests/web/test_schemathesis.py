"""Generated requests, valid and not, get no 500 and no reply outside the OpenAPI document."""

import re

import httpx
import numpy as np
import pytest
import schemathesis

from tests.support import methods
from tests.support.api import Api
from tests.support.data import named, simulated
from tests.support.fuzz import fuzz


def test_every_operation_keeps_to_the_document(serve, tmp_path):
    server = serve()
    done = fuzz(server, tmp_path, "--seed", "1", "--phases", "fuzzing", "--max-examples", "10", "--no-shrink")
    assert done.returncode == 0, done.stdout + done.stderr
    operations = sum(map(len, server.api.get("/openapi.json")["paths"].values()))
    assert re.search(rf"Tested: {operations}\b", done.stdout), done.stdout
    assert "Unexpected error" not in server.logs()


@pytest.fixture
def checked(shared_server):
    """A client whose every reply is checked. Generated bodies are seldom valid, so these are by hand."""
    server = shared_server()
    document = schemathesis.openapi.from_dict(server.api.get("/openapi.json"))

    def check(response):
        response.read()
        operation = document.find_operation_by_path(response.request.method, response.request.url.path)
        response.request.read()
        operation.validate_response(response)

    options = {"headers": server.client.headers, "event_hooks": {"response": [check]}}
    with httpx.Client(base_url=server.url, trust_env=False, timeout=60, **options) as client:
        yield Api(client)


@pytest.mark.parametrize("score", methods.SCORES)
@pytest.mark.slow
def test_successful_replies_keep_to_the_document(checked, score):
    rng, allowed = np.random.default_rng(0), methods.allowed_rules(score)
    for rule in (allowed[0], allowed[-1]):
        # Too few examples for a finite threshold, and enough.
        for n in (2, 60):
            predictor = checked.deploy(simulated(score, rule, rng, n))
            rows = methods.rows(score, rule, rng, 4)
            labels = [row.pop("label") for row in rows]
            made = predictor.predict(*rows)
            predictor.label(made, labels)
            predictor.report()
            checked.get(f"/v1/predictions/{made[0]['id']}/replay")
            checked.get(f"/v1/calibrations/{predictor.calibration['id']}/examples", limit=2)
            assert len(predictor.records()) == 4
    checked.compare(named(simulated(score, {}, rng)))


def test_a_plan_keeps_to_the_document(checked):
    assert len(checked.get("/v1/plan", alpha=0.1, n=100)["realised_coverage_90"]) == 2
