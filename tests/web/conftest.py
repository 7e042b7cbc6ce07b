import re

import pytest


@pytest.fixture
def operations(shared_server):
    """Every documented method and path under /v1, so that a new route is tested without being listed."""
    paths = shared_server().api.get("/openapi.json")["paths"]
    found = [
        (method.upper(), re.sub(r"\{\w+\}", "x", path))
        for path, methods in paths.items()
        for method in methods
        if path.startswith("/v1/")
    ]
    assert ("POST", "/v1/predictors/x/predict") in found
    return found


@pytest.fixture
def document(in_process):
    return in_process().api.get("/openapi.json")
