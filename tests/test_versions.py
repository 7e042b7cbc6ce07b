"""The service works on the lowest versions that pyproject.toml allows, and names all that it imports."""

import ast
import io
import json
import subprocess
import sys
import tomllib
from datetime import UTC, datetime
from importlib.metadata import packages_distributions

import pyarrow.parquet as pq
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.console.samples import everywhere
from tests.support import server as launcher
from tests.support.console import signed_in
from tests.support.data import nine_pets
from tests.support.environments import program
from tests.support.files import WRITERS, assert_as_json, saved
from tests.support.replies import ok, problem
from tests.support.system import ROOT
from tests.support.trail import store_one_of_each

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
RANGES = {canonicalize_name(r.name): r.specifier for r in map(Requirement, PROJECT["dependencies"])}
LIST_VERSIONS = (
    "import importlib.metadata as m, json; print(json.dumps({d.name: d.version for d in m.distributions()}))"
)


@pytest.fixture
def lowest(monkeypatch):
    """Servers and commands run on the lowest versions."""
    monkeypatch.setattr(launcher, "COMMAND", (program("lowest", "coverset"),))


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


def test_every_imported_package_has_a_range():
    sources = [*ROOT.glob("app/**/*.py"), *ROOT.glob("migrations/**/*.py")]
    imported = {name for path in sources for name in imported_packages(path)}
    providers = packages_distributions()
    # Each release of pydantic fixes the version of pydantic_core.
    for name in imported - sys.stdlib_module_names - {"app", "pydantic_core"}:
        assert RANGES.keys() & map(canonicalize_name, providers[name]), name


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="Some lower bounds have no wheel for a later Python.")
def test_the_lowest_environment_holds_exactly_the_lower_bounds():
    """A bound that another package rules out, or that was withdrawn, would never be tested."""
    listed = json.loads(subprocess.check_output([program("lowest", "python"), "-c", LIST_VERSIONS]))
    installed = {canonicalize_name(name): Version(version) for name, version in listed.items()}
    bounds = {name: Version(s.version) for name in RANGES for s in RANGES[name] if s.operator == ">="}
    assert {name: installed[name] for name in RANGES} == bounds


def test_help_and_a_mistaken_option_on_the_lowest_versions(lowest, tmp_path):
    for arguments, status in (["--help"], 0), (["archive", "--help"], 0), (["serve", "--port", "x"], 2):
        done = launcher.run_command(*arguments, cwd=tmp_path)
        assert done.returncode == status, done.stderr
        assert "Usage" in done.stdout + done.stderr


def test_the_service_and_its_commands_on_the_lowest_versions(lowest, serve, database, tmp_path):
    server = serve(database)
    api = server.api

    def run(*arguments):
        settings = {"database_url": database.url, "admin_key": server.admin_key}
        done = launcher.run_command(*arguments, cwd=tmp_path, **settings)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert "Coverage" in run("demo", "--url", server.url)
    store_one_of_each(api)
    for name in WRITERS:
        body = nine_pets()
        assert_as_json(api, body, name, saved(name, body["examples"]))
    predictor = api.deploy(nine_pets())
    assert predictor.one([1, 0, 0])["set"] == ["cat"]
    problem(predictor.try_predict([2, 0, 0]), 422, loc=["items", 0, "probabilities"])
    problem(predictor.try_predict({"probabilities": "high"}), 422, loc=["items", 0, "probabilities"])
    problem(predictor.send(b"{"), 400)
    problem(api.try_calibrate(nine_pets(alpha=5)), 422, loc=["alpha"])
    problem(api.client.get("/v1/predictions", params={"limit": 0}), 422, mentions=["limit"])

    console = signed_in(server)
    for path in everywhere(api, "-words"):
        console.see(path)
    assert "swagger" in server.anonymous.get("/docs").text
    assert "FromCalibration" in api.get("/openapi.json")["components"]["schemas"]
    assert "coverset_database_up 1" in api.client.get("/metrics").text
    exported = api.client.get("/v1/predictions/export", params={"format": "parquet"})
    count = pq.read_table(io.BytesIO(exported.content)).num_rows

    (tmp_path / "checkpoint").write_text(json.dumps(ok(api.client.get("/v1/audit/checkpoint"))))
    server.verify()
    now = datetime.now(UTC).isoformat()
    assert f"Archived {count:,} predictions" in run("archive", "--before", now, "--to", "archives")
    run("verify", "--checkpoint", "checkpoint", "--archives", "archives")
    server.terminate()
    assert "Traceback" not in server.logs()
