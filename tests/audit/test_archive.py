"""Moving old predictions to files."""

import json
import shutil
import subprocess
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pyarrow.parquet as pq
import pytest

from app.errors import Broken
from tests.support.api import ids
from tests.support.data import nine_residuals
from tests.support.replies import problem
from tests.support.server import COMMAND, environment
from tests.support.system import wait_until
from tests.support.trail import archive, command, copy_of, verify, without_triggers


def test_old_predictions_move_to_a_file_and_the_rest_go_on(serve, trail, tmp_path):
    database = copy_of(trail.database)
    shutil.copytree(trail.folder, tmp_path, dirs_exist_ok=True)
    api = serve(database).api
    predictor, item = api.deploy(nine_residuals()), {"id": "same", "group": "east", "prediction": 0.1}
    old = predictor.predict(item, item)
    predictor.label(old, [100, 100])
    new = predictor.one(item)
    predictor.label([new], [1])
    kept, *moved = api.all("/v1/predictions")
    exported = api.client.get("/v1/predictions/export", params={"format": "parquet"}).content
    before = database.counts()

    done = command(database, "archive", "--before", kept["created_at"], "--to", tmp_path)
    assert done.returncode == 0, done.stderr
    path = max(tmp_path.glob("*.parquet"))
    assert f"{path}: 6 predictions" in done.stdout
    rows = pq.read_table(path).drop_columns(["record", "personal"]).to_pylist()[::-1]
    (tmp_path / "export").write_bytes(exported)
    assert rows == pq.read_table(tmp_path / "export").to_pylist()[1:]
    assert [json.loads(row["input"]) for row in rows] == [record["input"] for record in moved]
    assert database.counts() == before | {"requests": 1, "archives": 3}

    for suffix in ("", "/replay"):
        gone = api.client.get(f"/v1/predictions/{old[1]['id']}{suffix}")
        problem(gone, 410)
        assert path.name in gone.json()["detail"]
    for filters in ({}, {"item_id": "same"}, {"group": "east"}, {"covered": True}):
        assert api.all("/v1/predictions", **filters) == [kept]
    assert api.all("/v1/reviews") == predictor.records(covered=False) == []
    report = predictor.report()
    assert (report["predictions"], report["labelled"], report["coverage"]["estimate"]) == (1, 1, 1)
    for folder in (None, tmp_path):
        assert verify(database, trail.checkpoint, True, folder).archived_predictions == 10
    assert archive(database, tmp_path, datetime.fromisoformat(kept["created_at"])) == []


def test_a_changed_or_missing_file_is_named(trail, tmp_path):
    shutil.copytree(trail.folder, tmp_path, dirs_exist_ok=True)
    path = min(tmp_path.glob("*.parquet"))
    table = pq.read_table(path)
    pq.write_table(table.set_column(2, "created_by", [["another"] * len(table)]), path)
    with pytest.raises(Broken, match=f"{path.name} was changed"):
        verify(trail.database, folder=tmp_path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(Broken, match=f"{path.name} cannot be read"):
        verify(trail.database, folder=tmp_path)
    path.unlink()
    with pytest.raises(Broken, match=f"{path.name} is missing"):
        verify(trail.database, folder=tmp_path)


def test_archiving_does_not_hide_an_earlier_change(trail, tmp_path):
    database = without_triggers(copy_of(trail.database))
    database.execute("UPDATE requests SET created_by = 'another'")
    with pytest.raises(Broken, match=r"of requests .* is not as it was sealed"):
        archive(database, tmp_path)
    assert not list(tmp_path.glob("*.parquet"))
    with pytest.raises(Broken, match=r"of requests .* was changed"):
        verify(database)


def test_a_killed_archive_run_loses_and_doubles_nothing(serve, database, tmp_path):
    server = serve(database)
    predictor = server.api.deploy(nine_residuals())
    answered = [p for _ in range(2) for p in predictor.predict(*range(4000))]
    predictor.report()  # This seals and indexes, so the command needs no lock until it removes records.
    arguments = [*COMMAND, "archive", "--before", datetime.now(UTC).isoformat(), "--to", tmp_path]
    # First while the file is being written, then when it is whole and the removal waits for the lock.
    for pattern in (".*.partial", "*.parquet"):
        variables = environment(database_url=database.url, database_timeout=60)
        with database.write_lock(), subprocess.Popen(arguments, env=variables) as process:
            try:
                wait_until(lambda pattern=pattern: any(tmp_path.glob(pattern)), pattern)
            finally:
                process.kill()
        assert verify(database, folder=tmp_path).archived_predictions == 0

    answered.append(predictor.one(1))
    paths = [path for path, _ in archive(database, tmp_path)]
    assert {file.name for file in tmp_path.iterdir()} == {*(path.name for path in paths), ".lock"}
    assert pq.read_table(paths)["id"].to_pylist() == ids(answered)
    assert verify(database, folder=tmp_path).archived_predictions == len(answered)
    assert predictor.records() == []


def test_archiving_a_restored_backup_replaces_no_file(serve, database, tmp_path):
    server = serve(database)
    predictor = server.api.deploy(nine_residuals())
    predictor.predict(*range(100))
    server.terminate()
    backups = [copy_of(database) for _ in range(3)]
    server.start()
    predictor.predict(*range(900))
    ((path, _),) = archive(database, tmp_path)
    whole = path.read_bytes()

    # The second backup has the same requests as the first, but its file would hold a label too.
    labelled = replace(predictor, api=serve(backups[1]).api)
    labelled.label(labelled.records()[:1], [1])
    paths = [archive(backup, tmp_path)[0][0] for backup in backups]
    assert (path.read_bytes(), len({path, *paths})) == (whole, 3)
    assert verify(database, folder=tmp_path).archived_predictions == 1000
    assert [verify(backup, folder=tmp_path).archived_predictions for backup in backups] == [100] * 3


def test_another_file_under_the_same_name_stops_the_command(trail, tmp_path):
    path, _ = archive(copy_of(trail.database), tmp_path)[0]
    path.write_bytes(b"something else")
    (tmp_path / ".lock").write_bytes(b"and this")
    database = copy_of(trail.database)
    before = database.counts()
    with pytest.raises(Broken, match="already holds something else"):
        archive(database, tmp_path)
    assert {file.read_bytes() for file in tmp_path.iterdir()} == {b"something else", b"and this"}
    assert database.counts() == before


def test_a_date_in_the_future_is_refused(trail, tmp_path):
    database = copy_of(trail.database)
    before = database.counts()
    for moment in ("2972-01-01", (datetime.now(UTC) + timedelta(minutes=10)).isoformat()):
        done = command(database, "archive", "--before", moment, "--to", tmp_path)
        assert (done.returncode, "lies in the future" in done.stderr) == (1, True)
    assert (database.counts(), list(tmp_path.iterdir())) == (before, [])
