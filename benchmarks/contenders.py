# mypy: allow-untyped-calls
"""The servers under test: how each is started, timed, and checked."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from pydantic import TypeAdapter

from benchmarks import workload
from benchmarks.checks import check_reply
from benchmarks.load import TIMEOUT_SECONDS, BenchmarkError, Run, run_wrk
from benchmarks.methods import calibrated
from benchmarks.shapes import Shape
from tests.support.database import Database
from tests.support.postgres import Postgres, find_binaries
from tests.support.server import Server
from tests.support.system import ROOT, free_port, wait_until

CHECKED_ITEMS = 100


class Contender:
    def __init__(self, client: httpx.Client, shape: Shape) -> None:
        self.client = client
        self.shape = shape
        self._batches = workload.batches(shape)
        self._requests = [workload.request(shape, outputs) for outputs in self._batches]
        self._reference = calibrated("numpy", shape) if shape.matches_peers else None

    def run(self, seconds: int) -> Run:
        return run_wrk(self.client, self._requests, self.shape.connections, seconds)

    def check(self) -> None:
        """Read a sample of replies. These queue behind what a run left, so the server is idle afterwards."""
        sample = list(zip(self._requests, self._batches, strict=True))
        for template, outputs in sample[: max(1, CHECKED_ITEMS // self.shape.items)]:
            request = template.filled()
            reply = _succeeded(self.client.post(request.path, content=request.body, headers=request.headers))
            sent = json.loads(request.body)["items"] if self.shape.item_ids else [{}] * self.shape.items
            expected = self._reference(outputs) if self._reference else None
            check_reply(self.shape, reply.json()["predictions"], [item.get("id") for item in sent], expected)


class Coverset(Contender):
    def __init__(self, client: httpx.Client, shape: Shape, database: Database) -> None:
        super().__init__(client, shape)
        self._database = database

    def run(self, seconds: int) -> Run:
        before = self._stored()
        run = super().run(seconds)
        ended = time.perf_counter()
        wait_until(self._caught_up, "the index to catch up", timeout=TIMEOUT_SECONDS)
        run = replace(run, catch_up_seconds=time.perf_counter() - ended)
        # More is possible: wrk does not count the requests that were under way when it stopped.
        stored, answered = self._stored() - before, run.answered * self.shape.items
        if stored < answered:
            raise BenchmarkError(f"{answered} predictions were answered, but only {stored} stored.")
        return run

    def _stored(self) -> int:
        return int(self._database.execute("SELECT coalesce(sum(items), 0) FROM requests")[0][0])

    def _caught_up(self) -> bool:
        # A filtered query makes the server index what is pending now, not when it next gets round to it.
        _succeeded(self.client.get("/v1/predictions", params={"item_id": "x"}, timeout=TIMEOUT_SECONDS))
        return not self._database.execute("SELECT 1 FROM pending LIMIT 1")


@contextmanager
def coverset(shape: Shape) -> Iterator[Contender]:
    with service(shape) as (client, database):
        yield published(client, shape, database)


def published(client: httpx.Client, shape: Shape, database: Database) -> Contender:
    """Give a running Coverset a predictor for the shape."""
    calibration = _succeeded(client.post("/v1/calibrations", json=workload.calibration(shape))).json()
    _succeeded(client.put(f"/v1/predictors/{shape.predictor}", json={"calibration_id": calibration["id"]}))
    return Coverset(client, shape, database)


@contextmanager
def service(shape: Shape) -> Iterator[tuple[httpx.Client, Database]]:
    """Coverset with its defaults and an admin key, on a new database of the shape's kind."""
    with ExitStack() as stack:
        if shape.database == "sqlite":
            url = f"sqlite:///{Path(stack.enter_context(TemporaryDirectory()), 'coverset.db')}"
        elif binaries := find_binaries():
            url = stack.enter_context(Postgres(binaries)).create_database()
        else:
            raise BenchmarkError("This shape needs PostgreSQL's server programs, and initdb was not found.")
        database = Database(url)
        yield stack.enter_context(Server(database)).client, database


@contextmanager
def peer(name: str, shape: Shape) -> Iterator[Contender]:
    """The FastAPI wrapper of one method. It gets the same items, without what only Coverset understands."""
    shape = replace(shape, score=None, options={}, encoding="json")
    port = free_port()
    # MAPIE warns that 1,000 examples do not show each of 1,000 classes.
    command = [sys.executable, "-W", "ignore::UserWarning", "-m", "benchmarks.wrapper", name]
    command += [TypeAdapter(Shape).dump_json(shape).decode(), f"--port={port}"]
    with (
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}",
            timeout=TIMEOUT_SECONDS,
            limits=httpx.Limits(keepalive_expiry=1),
            trust_env=False,
        ) as client,
        subprocess.Popen(command, cwd=ROOT) as process,
    ):
        try:
            wait_until(lambda: _listening(client, process), f"the {name} wrapper to start")
            yield Contender(client, shape)
        finally:
            process.kill()


def _listening(client: httpx.Client, process: subprocess.Popen[bytes]) -> bool:
    if process.poll() is not None:
        raise BenchmarkError(f"A wrapper exited with {process.returncode} as it started.")
    try:
        return client.get("/docs").is_success
    except httpx.TransportError:
        return False


def _succeeded(response: httpx.Response) -> httpx.Response:
    if not response.is_success:
        raise BenchmarkError(f"{response.url.path} gave {response.status_code}: {response.text[:500]}")
    return response
