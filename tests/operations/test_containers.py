"""What docker-compose.yml and the manual's `docker run` give the container."""

import re

import yaml

from app.cli.server import SHUTDOWN_SECONDS
from app.settings import Settings
from tests.support.system import ROOT

SERVICE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["coverset"]


def test_compose_passes_on_every_setting_but_the_database():
    """A new setting needs a line without a value in docker-compose.yml."""
    environment = SERVICE["environment"]
    passed_on = {name for name, value in environment.items() if value is None or f"${{{name}" in value}
    settings = {f"COVERSET_{name.upper()}" for name in Settings.model_fields}
    assert passed_on == settings - {"COVERSET_DATABASE_URL"}


def test_what_is_meant_for_a_local_run_cannot_reach_the_container():
    assert "env_file" not in SERVICE
    assert SERVICE["environment"]["COVERSET_DATABASE_URL"] == "postgresql://coverset@postgres/coverset"


def test_the_container_has_time_to_finish_its_requests():
    assert int(SERVICE["stop_grace_period"].removesuffix("s")) > SHUTDOWN_SECONDS
    pages = "\n".join(page.read_text() for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    commands = re.findall(r"^docker run .*", pages, re.MULTILINE)
    assert commands
    for command in commands:
        given = re.search(r"--stop-timeout (\d+)", command)
        assert given, command
        assert int(given[1]) > SHUTDOWN_SECONDS
