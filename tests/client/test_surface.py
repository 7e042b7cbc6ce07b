"""The client covers the whole API, twice over, and installs by itself."""

import asyncio
import inspect
import json
import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime

import pytest

import coverset_client
from coverset_client import AsyncClient, Client, Conflict, Gone, NotFound, Unauthorized, UnusableInput
from coverset_client.records import UNBOUNDED_FIELDS
from tests.support.data import named, nine_pets, nine_residuals, unique
from tests.support.projects import new_team
from tests.support.system import ROOT, free_port

pytestmark = pytest.mark.filterwarnings("ignore::coverset_client.CoversetWarning")


async def tour(client, folder):
    """Makes every call, on a client of either kind."""

    async def done(result):
        if hasattr(result, "__aiter__"):
            return [each async for each in result]
        return (
            await result
            if inspect.isawaitable(result)
            else [*result]
            if inspect.isgenerator(result)
            else result
        )

    def spec(body):
        return {"data": body.pop("examples"), **body}

    assert (await done(client.is_alive()), await done(client.is_ready())) == (True, True)
    assert (await done(client.plan(0.1, n=9))).k == 9
    assert (await done(client.lab_errors(0.5, 2))).expected_errors == 1
    assert await done(client.split(range(2), {"all": 0.999999, "none": 0.000001})) == ["all", "all"]
    compared = {"scores": ["lac", {"name": "margin"}], **spec(named(nine_pets()))}
    del compared["score"]
    comparison = await done(client.compare(**compared))
    assert await done(client.comparison(comparison)) == comparison
    assert len(await done(client.comparisons(model_version=comparison.model_version))) == 1
    assert (await done(client.backtest(**spec(nine_residuals()), calibrate_on=5))).predictions == 4

    first = await done(client.calibrate(**spec(nine_pets())))
    calibration = await done(client.calibrate_from(first, alpha=0.3))
    assert await done(client.calibration(first.id)) == first
    assert await done(client.calibrations(model_version=first.model_version)) == [calibration, first]
    assert len(await done(client.examples(first))) == (await done(client.tradeoff(first))).n == 9
    assert {part.name for part in await done(client.calibration_slices(first, "class"))} >= {"cat", "dog"}

    policy = {"on_empty": "review"}
    assert (await done(client.publish("pets", first, dry_run=True))).adds_revision
    published = await done(client.publish("pets", first))
    await done(client.publish("pets", calibration, policy=policy, if_match=published.etag))
    with pytest.raises(Conflict):
        await done(client.publish("pets", first, if_match=published.etag))
    assert (await done(client.predictor("pets"))).revision == len(await done(client.revisions("pets"))) == 2
    assert [predictor.name for predictor in await done(client.predictors())] == ["pets"]

    start, rows = datetime.now(UTC), [[0.34, 0.33, 0.33]] * 600
    answers = await done(client.predict("pets", model_version=first.model_version, probabilities=rows))
    assert (await done(client.send_outcomes("pets", prediction_id=answers.ids, label=["cat"] * 600))).recorded
    assert [record.id for record in await done(client.predictions(since=start))] == answers.ids[::-1].tolist()
    assert (await done(client.prediction(answers.ids[0]))).outcome.covered is False
    assert (await done(client.replay(answers.ids[0]))).matches
    assert (await done(client.report("pets", since=start))).labelled == 600
    assert (await done(client.report_slices("pets", "class")))[0].labelled == 600
    assert await done(client.adjustments("pets")) == []
    assert (await done(client.decide(answers.ids[0], "dog", note="Seen"))).label == "dog"
    assert len(await done(client.reviews(status="resolved"))) == 1
    (alarm,) = await done(client.alarms(status="open"))
    assert await done(client.acknowledge(alarm, "Known")) == await done(client.alarm(alarm))
    assert (await done(client.recalibrate("pets", since=start))).n == 600
    assert sum(day.predictions for day in await done(client.prediction_days())) == 600
    assert len((await done(client.export(folder / "all.jsonl"))).read_text().splitlines()) == 600
    assert (await done(client.checkpoint())).seal
    assert "coverset_coverage" in await done(client.metrics())

    hook = await done(client.create_webhook(f"http://127.0.0.1:{free_port()}/", ["alarm.fired"]))
    assert [(await done(client.test_webhook(hook))).id] == [
        each.id for each in await done(client.deliveries(hook))
    ]
    await done(client.delete_webhook(hook))
    assert await done(client.webhooks()) == []
    await done(client.revoke_key(key := await done(client.create_key("reader", ["audit"]))))
    assert [each.id for each in await done(client.keys()) if each.revoked_at] == [key.id]
    assert [await done(client.erase(unit="nobody"))] == await done(client.erasures())
    assert (await done(client.put_project(name := unique("project"), keep_days=3))).keep_days == 3
    assert name in [project.name for project in await done(client.projects())]
    await done(client.retire("pets"))
    with pytest.raises(Gone):
        await done(client.predict("pets", model_version=first.model_version, probabilities=rows))
    with pytest.raises(NotFound):
        await done(client.predictor("a/b?c"))


@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_every_operation_of_the_api_has_a_call(shared_server, kind, tmp_path):
    server, called = shared_server(webhook_hosts="127.0.0.1"), []

    async def note_later(request):
        called.append(request)

    hooks = {"request": [called.append if kind is Client else note_later]}
    project = new_team(server.api).name
    client = kind(server.url, key=server.admin_key, project=project, event_hooks=hooks, trust_env=False)
    asyncio.run(tour(client, tmp_path))  # A notebook also calls the blocking client inside a running loop.
    lines = "\n".join(f"{request.method} {request.url.path}" for request in called)
    for path, operations in server.api.get("/openapi.json")["paths"].items():
        for method in operations:
            assert re.search(re.sub(r"\{\w+\}", "[^/\n]+", f"(?m)^{method.upper()} {path}$"), lines), path
    assert [file.name for file in tmp_path.iterdir()] == ["all.jsonl"]


def test_every_field_that_may_be_infinite_becomes_a_number(service):
    schemas = service.api.get("/openapi.json")["components"]["schemas"].values()
    fields = [field for schema in schemas for field in schema.get("properties", {}).items()]
    assert {name for name, field in fields if '"Infinity"' in json.dumps(field)} == UNBOUNDED_FIELDS


def test_the_manual_names_every_export_and_every_call():
    page = (ROOT / "docs/client.md").read_text()
    calls = [name for name in dir(Client) if not name.startswith("_")]
    assert [name for name in (*coverset_client.__all__, *calls) if not re.search(rf"\b{name}\b", page)] == []


def test_settings_come_from_the_environment(service, monkeypatch):
    monkeypatch.delenv("COVERSET_URL", raising=False)
    with pytest.raises(UnusableInput, match="COVERSET_URL"):
        Client()
    monkeypatch.setenv("COVERSET_URL", f"{service.url}/")
    monkeypatch.setenv("COVERSET_KEY", f"{service.admin_key}\n")
    assert Client(trust_env=False).plan(0.1, n=9).k == 9
    with pytest.raises(Unauthorized):
        Client(key="another", trust_env=False).plan(0.1, n=9)


@pytest.mark.slow
def test_a_type_checker_tells_the_two_clients_apart(tmp_path):
    (tmp_path / "use.py").write_text(
        "from typing import assert_type\n"
        "from coverset_client import Answers, AsyncClient, Client, Record\n"
        "async def use(blocking: Client, awaiting: AsyncClient) -> None:\n"
        "    assert_type(blocking.predict('a', model_version='m'), Answers)\n"
        "    assert_type(await awaiting.predict('a', model_version='m'), Answers)\n"
        "    assert_type(next(blocking.alarms()), Record)\n"
        "    assert_type(await anext(awaiting.alarms()), Record)\n"
        "    blocking.predict('a')  # type: ignore[call-arg]\n"
    )
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", tmp_path / "use.py"], cwd=ROOT, capture_output=True
    )
    assert checked.returncode == 0, checked.stdout


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_works_without_the_server_or_any_optional_package(service, tmp_path, source):
    def run(*command, **options):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True, **options)

    uv, python = (sys.executable, "-m", "uv", "--quiet", "--system-certs"), tmp_path / "env/bin/python"
    shutil.copytree(ROOT / "client", tmp_path / "client", ignore=shutil.ignore_patterns("__pycache__"))
    if source == "git":
        author = ("-c", "user.name=Tests", "-c", "user.email=tests@example.com")
        for step in (
            ["init", "--quiet"],
            ["add", "client"],
            [*author, "commit", "--quiet", "--message=Copy"],
        ):
            run("git", *step)
        wanted, resolution = f"coverset-client @ git+{tmp_path.as_uri()}#subdirectory=client", []
    else:
        run(*uv, "build", "--wheel", "client", "--out-dir", "dist")
        # The wheel also gets the oldest releases that it allows.
        (wanted,) = tmp_path.glob("dist/*.whl")
        resolution = [
            "--resolution=lowest-direct",
            "--only-binary=numpy",
            "--requirement=client/pyproject.toml",
        ]
    run(*uv, "venv", "--python", sys.executable, "env")
    run(*uv, "pip", "install", "--python", python, *resolution, wanted)

    predictor = service.api.deploy(nine_residuals())
    variables = {"COVERSET_URL": service.url, "COVERSET_KEY": service.admin_key}
    program = (
        "import coverset_client.sklearn, importlib.resources, importlib.util\n"
        "print([*filter(importlib.util.find_spec, ('app', 'pyarrow', 'pandas', 'sklearn'))])\n"
        "print(importlib.resources.files('coverset_client').joinpath('py.typed').is_file())\n"
        f"rows = dict(model_version={predictor.model!r}, prediction=range(5000))\n"
        f"print(coverset_client.Client().predict({predictor.name!r}, **rows).upper[-1])"
    )
    assert run(python, "-c", program, env=variables).stdout.split() == ["[]", "True", "5007.0"]
    (tmp_path / "p.yaml").write_text(f"predictors:\n  {predictor.name}:\n    retired: true\n")
    assert "1 changed" in run(python.with_name("coverset-client"), "apply", "p.yaml", env=variables).stdout
