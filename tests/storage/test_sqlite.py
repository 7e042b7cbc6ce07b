"""No process of ours writes to a SQLite file while another is still checkpointing it."""

import fcntl
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from app.storage.patience import Patience
from app.storage.sqlite import SqliteConnection, WritersLock
from tests.support.data import nine_residuals
from tests.support.load import assert_unavailable
from tests.support.server import run_command


@contextmanager
def writers_lock(path):
    with Path(f"{path}.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def test_the_lock_is_held_until_the_commit_with_its_checkpoint_has_returned(tmp_path):
    path, held_at_commit = tmp_path / "coverset.db", []

    def is_held():
        try:
            with writers_lock(path):
                return False
        except BlockingIOError:
            return True

    connection = SqliteConnection(path, 1, WritersLock(path))
    connection.set_trace_callback(lambda sql: sql == "COMMIT" and held_at_commit.append(is_held()))
    for end in (connection.commit, connection.rollback, connection.close):
        connection.begin_write(None, Patience(1))
        connection.execute("CREATE TABLE IF NOT EXISTS t (c)")
        assert is_held()
        end()
        assert not is_held()
    assert held_at_commit == [True]


def test_workers_and_commands_wait_for_the_lock_under_any_name_of_the_file(serve, new_database, tmp_path):
    server = serve(new_database("sqlite"), workers=2, database_timeout=0.3)
    predictor, path = server.api.deploy(nine_residuals()), server.database.engine.url.database
    predictor.one(1)
    predictor.report()
    (tmp_path / "link.db").symlink_to(path)
    settings = {"cwd": tmp_path, "database_url": "sqlite:///link.db", "database_timeout": 0.05}
    before = server.database.counts()
    with writers_lock(path):
        assert_unavailable(predictor.try_predict(1))
        assert_unavailable(server.api.try_calibrate(nine_residuals()))
        for command in (["migrate"], ["archive", "--before", datetime.now(UTC).isoformat(), "--to", "."]):
            assert "kept the database locked" in run_command(*command, **settings).stderr
    assert server.database.counts() == before
    predictor.one(1)
