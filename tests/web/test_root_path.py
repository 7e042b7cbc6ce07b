"""COVERSET_ROOT_PATH without a proxy. The tests in tests/proxy put nginx in front."""

import re

import pytest
from pydantic import ValidationError

from app.main import DOORS, Application
from app.settings import Settings
from app.web import root_path
from tests.support.data import nine_residuals
from tests.support.replies import ok, problem
from tests.support.server import run_command


@pytest.mark.parametrize(("given", "root"), [("/", ""), ("/a", "/a"), ("/ml/v1.2_x~-/", "/ml/v1.2_x~-")])
def test_a_final_slash_makes_no_difference(given, root):
    assert Settings(root_path=given).root_path == root


@pytest.mark.parametrize(
    "given", ["a", "https://host/a", "//host", "/a//", "/a/../b", "/.", "/a b", "/a?b", "/%41", "/é", "/a\n"]
)
def test_anything_but_a_plain_path_is_refused(given):
    with pytest.raises(ValidationError, match="such as /coverset"):
        Settings(root_path=given)


def test_a_refusal_names_the_setting(tmp_path):
    done = run_command("migrate", cwd=tmp_path, root_path="coverset")
    assert done.returncode == 1
    assert "COVERSET_ROOT_PATH: must be a path such as /coverset" in done.stderr


def test_every_path_is_understood_with_and_without_a_root_that_is_like_our_own(new_database):
    api = Application(Settings(database_url=new_database("sqlite").url)).api
    routes = [*(door.route for door in DOORS), *(route.path_format for route in api.routes)]
    paths = [re.sub(r"\{\w+\}", "x", path) for path in routes]
    first_parts = {"/" + path.split("/")[1] for path in paths} - {"/"}
    for root in {*first_parts, "/c", "/v", "/v1/coverset", "/v1/lab", "/ml/coverset"}:
        remove = root_path.install(api, root, *(door.path for door in DOORS)).remove
        assert [remove(path) for path in paths] == paths, root
        assert [remove(root + path) for path in paths] == paths, root
        assert remove(root) == (root if root in paths else "/")


def test_without_a_key_the_sub_path_is_for_this_machine_only_too(serve):
    server = serve(admin_key=None, root_path="/ml/coverset/")
    predictor = server.api.deploy(nine_residuals())
    for root in ("", "/ml/coverset"):
        predict = {"url": f"{root}{predictor.path}/predict", "json": predictor.body(1)}
        ok(server.client.post(**predict))
        problem(server.client.post(**predict, headers={"X-Forwarded-For": "192.0.2.1"}), 403)
        assert server.client.get(root).status_code == 200
        problem(server.client.get(root, headers={"Origin": "https://site.example"}), 403)


def test_without_the_setting_there_is_no_sub_path(shared_server):
    client = shared_server().anonymous
    assert "servers" not in ok(client.get("/openapi.json"))
    problem(client.get("/coverset/healthz"), 404, mentions=[" /docs "])
