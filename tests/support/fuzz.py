"""Schemathesis against a server that holds real records, so that requests get past the first 404."""

import json
import subprocess
import sys

from tests.support.data import named, nine_pets, nine_residuals
from tests.support.keys import new_key

CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
)


def _stock(api):
    """Stores records of every kind. Returns the parameters that lead to them, by a pattern of paths."""
    numbers, pets = api.deploy(nine_residuals()), api.deploy(nine_pets())
    numbers.label(numbers.predict(1, 2), [1, 50])
    made = pets.predict([1, 0, 0], [0.5, 0.5, 0], [0.34, 0.33, 0.33])
    pets.label(made, ["cat", "dog", "fox"])
    return {
        "^/v1/calibrations/": {"path.id": pets.calibration["id"]},
        "^/v1/comparisons/": {"path.id": api.compare(named(nine_pets()))["id"]},
        "^/v1/predictions/[{]": {"path.id": made[1]["id"]},
        "^/v1/reviews/": {"path.prediction_id": made[2]["id"]},
        "^/v1/keys/": {"path.id": new_key(api, "audit")["id"]},
        "^/v1/predictors/[^/]+/": {"path.name": pets.name},
        "^/v1/predictors/[^/]+$": {
            "path.name": numbers.name,
            "body.calibration_id": numbers.calibration["id"],
        },
        "/predict$": {"path.name": pets.name, "body.model_version": pets.model},
    }


def fuzz(server, directory, *options, timeout=600):
    lines = []
    for pattern, parameters in _stock(server.api).items():
        pairs = ", ".join(f"{json.dumps(name)} = {json.dumps(value)}" for name, value in parameters.items())
        lines += ["[[operations]]", f"include-path-regex = '{pattern}'", f"parameters = {{ {pairs} }}"]
    (directory / "schemathesis.toml").write_text("\n".join(lines))
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
    command += ["--header", f"Authorization: Bearer {server.admin_key}", "--checks", ",".join(CHECKS)]
    command += ["--generation-database", "none", "--suppress-health-check", "all", "--no-color", *options]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=timeout)
