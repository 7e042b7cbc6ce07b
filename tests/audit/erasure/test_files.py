"""`coverset erase`, and erasure together with archives."""

import json
import shutil

import pyarrow.parquet as pq
import pytest

from app.audit import archive_files
from app.errors import Broken
from app.storage.chain import Checkpoint
from tests.audit.erasure.test_erasure import REVIEW, item
from tests.audit.verify.test_published_format import published
from tests.support.data import nine_pets
from tests.support.projects import erase
from tests.support.replies import ok, problem
from tests.support.traces import traces_of
from tests.support.trail import archive, command, verify


@pytest.fixture
def archived(own, database, tmp_path):
    """Alice and Bruno in one file, only Carla in a second, and Alice again in the database."""
    predictor = own.deploy(nine_pets(), policy=REVIEW)
    answers = predictor.predict(item("bruno"), item("alice")) + predictor.predict(item("alice", 2))
    predictor.label(answers, ["cat"] * 3)
    ok(own.try_review(answers[1], "cat", note="alice rang"), 201)
    ok(predictor.try_recalibrate(per_unit="max"), 201)
    archive(database, tmp_path)
    predictor.one(item("carla"))
    archive(database, tmp_path)
    predictor.one(item("alice", 3))
    return own, answers


def rows_in(folder):
    return [row for path in sorted(folder.glob("*.parquet")) for row in pq.read_table(path).to_pylist()]


def run(database, *arguments, status=0):
    done = command(database, "erase", *arguments)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout) | {"errors": done.stderr}


def test_the_command_replaces_the_files_that_hold_the_person(archived, database, tmp_path):
    api, answers = archived
    checkpoint, before = Checkpoint(**api.get("/v1/audit/checkpoint")), rows_in(tmp_path)
    old, untouched = sorted(tmp_path.glob("*.parquet"))
    arguments = "--unit", "alice-account", "--archives", tmp_path
    trial = run(database, *arguments, "--dry-run")
    assert rows_in(tmp_path) == before
    receipt = run(database, *arguments)
    for found in (trial, receipt):
        assert [found[n] for n in ("predictions", "archived_predictions", "review_notes", "examples")] == [
            1,
            2,
            1,
            2,
        ]

    (new,) = set(tmp_path.glob("*.parquet")) - {untouched}
    assert (old.exists(), "alice" in str(rows_in(tmp_path)), traces_of(database, "alice")) == (
        False,
        False,
        [],
    )
    for was, now in zip(before, rows_in(tmp_path), strict=True):
        changed = {name for name in was if was[name] != now[name]} - {"personal", "review"}
        assert changed == ({"item_id", "unit", "input", "erased"} if "alice" in was["unit"] else set())
    problem(api.client.get(f"/v1/predictions/{answers[0]['id']}"), 410, mentions=[new.name])

    assert run(database, "--item-id", "bruno-ticket-1", "--archives", tmp_path)["examples"] == 1
    assert ("bruno" in str(rows_in(tmp_path)), traces_of(database, "bruno")) == (False, [])
    for folder in (None, tmp_path):
        assert verify(database, checkpoint, True, folder).archived_predictions == 4
    published("def check")(database.url, checkpoint.model_dump(), tmp_path)


def test_files_that_were_not_searched_are_counted(archived, database):
    assert erase(archived[0], unit="alice-account")["archives_not_searched"] == 2
    assert "were not searched: 2" in run(database, "--unit", "x", status=1)["errors"]


def test_a_leftover_file_goes_and_a_strange_one_is_named(archived, database, tmp_path):
    old = min(tmp_path.glob("*.parquet"))
    content, arguments = old.read_bytes(), ("--unit", "alice-account", "--archives", tmp_path)
    run(database, *arguments)
    old.write_bytes(content)  # As if the command had been killed just before it removed this.
    (strange := tmp_path / "copy.parquet").write_bytes(content)
    assert strange.name in run(database, *arguments, status=1)["errors"]
    assert (old.exists(), strange.exists()) == (False, True)


def test_a_changed_file_is_not_sealed_again(archived, database, tmp_path):
    path = min(tmp_path.glob("*.parquet"))
    table = pq.read_table(path)
    pq.write_table(table.set_column(2, "created_by", [["another"] * len(table)]), path)
    done = command(database, "erase", "--unit", "alice-account", "--archives", tmp_path)
    assert (done.returncode, f"{path.name} was changed" in done.stderr) == (1, True)
    with pytest.raises(Broken, match="was changed"):
        verify(database, folder=tmp_path)


def test_an_erasure_during_archiving_reaches_the_file(archived, database, tmp_path, monkeypatch):
    publish, folder = archive_files.publish, tmp_path / "second"

    def after_an_erasure(*arguments):
        monkeypatch.setattr(archive_files, "publish", publish)
        assert erase(archived[0], item_id="alice-ticket-3")["predictions"] == 1
        return publish(*arguments)

    monkeypatch.setattr(archive_files, "publish", after_an_erasure)
    archive(database, folder)
    assert [(row["erased"], "alice" in str(row)) for row in rows_in(folder)] == [(True, False)]
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    verify(database, folder=tmp_path)


@pytest.mark.parametrize(
    "arguments",
    [(), ("--unit", "a"), ("--unit", "a", "--item-id", "b"), ("--unit", "a", "--project", "nowhere")],
)
def test_bad_arguments_are_explained(trail, arguments):
    done = command(trail.database, "erase", *arguments)
    assert (done.returncode, done.stderr.count("\n"), done.stdout) == (1, 1, "")
