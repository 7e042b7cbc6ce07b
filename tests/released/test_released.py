"""What each release stored opens whole in this version. `write.py` made the files beside this one."""

import gzip
import json
import shutil
import subprocess
from pathlib import Path

import pytest
import sqlalchemy as sa

from app.errors import Broken
from tests.audit.verify.test_published_format import published
from tests.support.api import Predictor
from tests.support.database import RECORD_TABLES
from tests.support.projects import erase
from tests.support.replies import ok, problem
from tests.support.traces import traces_of
from tests.support.trail import archive, command, verify, without_triggers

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
    elif where.endswith(".message") and "/report" in where:
        assert found, where  # A report's words are for people, and may get better.
    elif where.endswith(".false_alarm_rate"):
        assert found in (expected, 0.014), where  # The tests of strata add to it; see docs/alarms.md.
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
    held = set(sa.inspect(database.engine).get_table_names()).intersection(RECORD_TABLES)
    assert all(database.counts(held).values()), "the release's files must hold every kind of record"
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


def test_people_can_be_erased_from_what_a_release_stored(serve, database, saved, tmp_path):
    expected = json.loads(gzip.decompress((saved / "expected.json.gz").read_bytes()))
    archives = shutil.copytree(saved / "archives", tmp_path / "archives")
    server = serve(database)
    api = server.api
    found = api.all("/v1/predictions", unit="u0")
    assert [record["item_id"] for record in found if record["predictor"] == "pets"] == ["Zürich-0"] * 2
    receipt = erase(api, unit="u0")
    assert (receipt["predictions"], receipt["review_notes"]) == (len(found), 1)
    # The second person is in the same records, which by then have moved to the newer format.
    receipt = erase(api, item_id="Zürich-1")
    assert (receipt["predictions"], receipt["examples"]) == (2, 4)
    assert traces_of(database, '"u0"', '"Zürich-0"', '"Zürich-1"', "whiskers") == []
    done = command(database, "erase", "--item-id", "old", "--archives", archives)
    assert (done.returncode, json.loads(done.stdout)["archived_predictions"]) == (0, 1), done.stderr

    for path, reply in expected["replies"].items():
        if path.endswith("/report"):
            assert_holds(ok(api.client.get(path)), reply, path)
    server.verify("--checkpoint", saved / "checkpoint.json", "--archives", archives)
    archive(database, archives)
    server.verify("--checkpoint", saved / "checkpoint.json", "--archives", archives)
    published("def check")(database.url, json.loads((saved / "checkpoint.json").read_text()), archives)


@pytest.mark.parametrize(
    "forgery",
    [
        """UPDATE requests SET with_p_values = 0 WHERE item_units <> replace(item_units, '"u0"', '')""",
        """UPDATE example_chunks SET inexact = labels WHERE texts <> replace(texts, '"u0"', '')""",
    ],
)
def test_an_erasure_does_not_cover_up_an_earlier_change_to_an_old_record(database, saved, forgery):
    assert command(database, "migrate").returncode == 0
    without_triggers(database).execute(forgery)
    assert json.loads(command(database, "erase", "--unit", "u0").stdout)["predictions"]
    with pytest.raises(Broken, match="its erasure does not fit"):
        verify(database)


def test_the_upgrade_runs_the_drift_tests_on_every_stored_outcome(database, saved):
    assert command(database, "migrate").returncode == 0
    tested = database.execute("SELECT predictor, outcomes FROM watches WHERE version > 0 AND early > 0")
    assert (dict(tested)["pets"], len(tested)) == (
        24,
        len(database.execute("SELECT DISTINCT predictor FROM outcomes")),
    )
