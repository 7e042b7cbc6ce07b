"""A disk that fills up under load, and is then given room."""

import errno
import resource
import subprocess
import tempfile
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.data import nine_residuals
from tests.support.database import Database
from tests.support.load import Load, assert_none_lost, assert_unavailable
from tests.support.postgres import Postgres
from tests.support.replies import ok
from tests.support.system import wait_until
from tests.support.trail import command, verify

DISK_BYTES = 48 << 20
pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")


@pytest.fixture
def disk():
    """An empty folder, which is a small file system of its own if we may mount one."""
    with tempfile.TemporaryDirectory(prefix="coverset-disk-") as folder:
        command = ["mount", "-t", "tmpfs", "-o", f"size={DISK_BYTES}", "tmpfs", folder]
        mounted = subprocess.run(command, capture_output=True).returncode == 0
        yield Path(folder)
        if mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(disk):
    ballast = disk / "ballast"
    with pytest.raises(OSError, match=rf"Errno {errno.ENOSPC}\b"):
        ballast.write_bytes(bytes(DISK_BYTES + 1))
    yield
    ballast.unlink()


@contextmanager
def forbidden_to_write(server):
    before = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (0, before[1]))
    yield
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, before)


def assert_outlives(server, lack_of_room):
    predictor = server.api.deploy(nine_residuals())
    with Load(predictor, outage=True) as load:
        load.wait_for(100)
        with lack_of_room:
            load.wait_for_refusals(36)
            ok(server.anonymous.get("/healthz"))
            for _ in range(5):
                assert_unavailable(server.anonymous.get("/readyz"))
            assert 'status="503"' in server.client.get("/metrics").text
        load.wait_for(100)
        server.wait_ready()
    assert set(load.refused) == {"storage_unavailable"}
    assert_none_lost(server, predictor, load.answered)


def test_a_full_disk_under_sqlite(disk, serve):
    server = serve(Database(f"sqlite:///{disk}/coverset.db"))
    assert_outlives(server, filled(disk) if disk.is_mount() else forbidden_to_write(server))


def test_a_full_disk_under_postgresql_tables(disk, serve, postgres_binaries):
    if not disk.is_mount():
        pytest.skip("needs the right to mount a tmpfs")
    with Postgres(postgres_binaries) as cluster:
        assert_outlives(serve(Database(cluster.create_database(disk))), filled(disk))


@pytest.mark.parametrize("kind", ["sqlite", "sqlite, stopped", "postgresql"])
def test_archiving_frees_a_full_disk(disk, serve, postgres_binaries, tmp_path, kind):
    if not disk.is_mount():
        pytest.skip("needs the right to mount a tmpfs")
    with Postgres(postgres_binaries) if kind == "postgresql" else nullcontext() as cluster:
        database = Database(cluster.create_database(disk) if cluster else f"sqlite:///{disk}/coverset.db")
        server = serve(database)
        predictor, stored = server.api.deploy(nine_residuals()), 0

        def predict():
            return predictor.try_predict(*({"id": f"{stored}-{i}", "prediction": i} for i in range(1000)))

        def has_reserve():
            return (
                database.execute("SELECT count(*) FROM reserve")[0][0]
                if cluster
                else any(disk.glob("*.reserve"))
            )

        while stored < 30:
            ok(predict())
            stored += 1
        wait_until(has_reserve, "room to be held back")
        if "stopped" in kind:
            server.terminate()
        with filled(disk):
            while "stopped" not in kind and predict().is_success:
                stored += 1
            arguments = "--before", datetime.now(UTC).isoformat(), "--to", tmp_path
            done = command(database, "archive", *arguments)
            assert f"Archived {1000 * stored:,} predictions" in done.stdout, done.stderr
            (server.start if "stopped" in kind else server.wait_ready)()
            ok(predict())
            server.verify("--archives", tmp_path)
            assert cluster or has_reserve()


def test_archiving_frees_a_small_disk_that_predictions_filled_at_once(disk, serve, tmp_path):
    if not disk.is_mount():
        pytest.skip("needs the right to mount a tmpfs")
    subprocess.run(["mount", "-o", "remount,size=24m", disk], check=True)
    server = serve(database := Database(f"sqlite:///{disk}/coverset.db"))
    predictor, stored = server.api.deploy(nine_residuals()), 0
    wait_until(lambda: any(disk.glob("*.reserve")), "room to be held back")
    for _ in range(2):
        while predictor.try_predict(*[{"prediction": 1, "metadata": {"a": "b" * 400}}] * 200).is_success:
            stored += 200
        done = command(database, "archive", "--before", datetime.now(UTC).isoformat(), "--to", tmp_path)
        assert done.returncode == 0, done.stderr
        server.wait_ready()
    assert verify(database, folder=tmp_path).archived_predictions == stored > 20_000
