"""What each release stored opens whole in this version. `write.py` made the files beside this one."""

import gzip
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.api import Predictor
from tests.support.replies import ok, problem
from tests.support.trail import archive

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/sqlite"))
TEN_YEARS = 24 * 3650


def assert_holds(found, expected, where):
    """A later version may add fields to a reply, but may not change or drop any."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert name in found, f"{where} lacks {name}"
            assert_holds(found[name], value, f"{where}.{name}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for index, value in enumerate(expected):
            assert_holds(found[index], value, f"{where}[{index}]")
    elif isinstance(expected, float) and "/report" in where:
        # A report is computed afresh, by functions whose last digits depend on SciPy's version.
        assert found == pytest.approx(expected, rel=1e-9), where
    else:
        assert found == expected, where


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def saved(request, database):
    """A release's folder, once its database has been restored as `database`."""
    folder = request.param / database.kind
    if database.kind == "sqlite":
        Path(database.engine.url.database).write_bytes(gzip.decompress((folder / "database.gz").read_bytes()))
    else:
        program = request.getfixturevalue("postgres_binaries") / "pg_restore"
        subprocess.run(
            [program, "--no-owner", "--dbname", database.url, folder / "database.dump"], check=True
        )
    return folder


def test_a_released_database_opens_serves_and_verifies(serve, database, saved, tmp_path):
    expected = json.loads(gzip.decompress((saved / "expected.json.gz").read_bytes()))
    assert all(database.counts().values()), "the release's files must hold every kind of record"
    archives = shutil.copytree(saved / "archives", tmp_path / "archives")
    checks = "--checkpoint", saved / "checkpoint.json", "--archives", archives
    server = serve(database, idempotency_hours=TEN_YEARS)
    api = server.api
    server.verify(*checks)

    for path, reply in expected["replies"].items():
        assert_holds(ok(api.client.get(path)), reply, path)
    for prediction in expected["archived"]:
        problem(api.client.get(f"/v1/predictions/{prediction}"), 410, code="archived")
    ok(api.client.get("/v1/predictions", headers=expected["valid_key"]))
    problem(api.client.get("/v1/predictions", headers=expected["revoked_key"]), 401)
    for retry in expected["retries"]:
        path, body, headers = retry["path"], retry["body"], retry["headers"]
        assert_holds(ok(api.send("POST", path, body, headers)), retry["reply"], path)
        problem(api.send("POST", path, f"{body} ", headers), 422, code="idempotency_key_reused")

    # New records join the old ones' chain, and old and new can be archived together.
    pets = Predictor(api, "pets", api.get("/v1/predictors/pets"))
    assert pets.label(pets.predict([1, 0, 0]), ["cat"]) == 1
    server.verify(*checks)
    assert archive(database, archives)
    server.verify(*checks)
