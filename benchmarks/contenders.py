# mypy: allow-untyped-calls
"""The servers under test: how each is started, timed, and checked."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from pydantic import TypeAdapter

from benchmarks import report, workload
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
        batches, targets = workload.batches(shape), shape.spread()
        self._batches = list(islice(cycle(batches), max(len(batches), len(targets))))
        self.requests = list(map(workload.request, cycle(targets), self._batches))
        self._reference = calibrated("numpy", shape) if shape.matches_peers else None

    def run(self, seconds: int) -> Run:
        return run_wrk(self.client, self.requests, self.shape.connections, seconds)

    def check(self) -> None:
        """Read a sample of replies. These queue behind what a run left, so the server is idle afterwards."""
        sample = list(zip(self.requests, self._batches, strict=True))
        for template, outputs in sample[: max(1, CHECKED_ITEMS // self.shape.items)]:
            request = template.filled()
            reply = succeeded(self.client.post(request.path, content=request.body, headers=request.headers))
            sent = json.loads(request.body)["items"] if self.shape.item_ids else [{}] * self.shape.items
            expected = self._reference(outputs) if self._reference else None
            check_reply(self.shape, reply.json()["predictions"], [item.get("id") for item in sent], expected)


class Coverset(Contender):
    def __init__(self, client: httpx.Client, shape: Shape, database: Database) -> None:
        super().__init__(client, shape)
        self._database = database

    def run(self, seconds: int) -> Run:
        before = stored_predictions(self._database)
        run = super().run(seconds)
        ended = time.perf_counter()
        catch_up(self.client, self._database)
        run = replace(run, catch_up_seconds=time.perf_counter() - ended)
        # More is possible: wrk does not count the requests that were under way when it stopped.
        stored, answered = stored_predictions(self._database) - before, run.answered * self.shape.items
        if stored < answered:
            raise BenchmarkError(f"{answered} predictions were answered, but only {stored} stored.")
        return run


def stored_predictions(database: Database) -> int:
    return int(database.execute("SELECT coalesce(sum(items), 0) FROM requests")[0][0])


def memory_mib(server: Server, field: str) -> float:
    assert server.process
    return report.memory_mib(server.process.pid, field)


def catch_up(client: httpx.Client, database: Database) -> None:
    """Wait until every record is sealed and indexed."""

    def done() -> bool:
        # A filtered query makes the server index what is pending now, not when it next gets round to it.
        succeeded(client.get("/v1/predictions", params={"item_id": "x"}, timeout=TIMEOUT_SECONDS))
        return not database.execute("SELECT 1 FROM pending LIMIT 1")

    wait_until(done, "the index to catch up", timeout=TIMEOUT_SECONDS)


@contextmanager
def coverset(shape: Shape) -> Iterator[Contender]:
    with service(shape) as server:
        yield published(server, shape)


def published(server: Server, shape: Shape) -> Contender:
    """Give a running Coverset the shape's predictors."""
    first = publish(server.client, shape.predictor, workload.calibration(shape), **shape.serving)
    for number, other in enumerate(shape.spread()[1:], 1):
        # Enough to make another calibration, too little to move the threshold.
        alpha = round(workload.ALPHA + number * 1e-8, 8)
        publish(server.client, other.predictor, {"from": first, "alpha": alpha})
    return Coverset(server.client, shape, server.database)


def publish(client: httpx.Client, predictor: str, calibration: dict[str, object], **fields: object) -> str:
    """Calibrate and add a revision; the calibration's id."""
    made: str = succeeded(client.post("/v1/calibrations", json=calibration)).json()["id"]
    succeeded(client.put(f"/v1/predictors/{predictor}", json={"calibration_id": made, **fields}))
    return made


@contextmanager
def service(shape: Shape) -> Iterator[Server]:
    """Coverset with its defaults and an admin key, on a new database of the shape's kind."""
    with ExitStack() as stack:
        if shape.database == "sqlite":
            url = f"sqlite:///{Path(stack.enter_context(TemporaryDirectory()), 'coverset.db')}"
        elif binaries := find_binaries():
            url = stack.enter_context(Postgres(binaries)).create_database()
        else:
            raise BenchmarkError("This shape needs PostgreSQL's server programs, and initdb was not found.")
        yield stack.enter_context(Server(Database(url), workers=shape.workers))


@contextmanager
def peer(name: str, shape: Shape) -> Iterator[Contender]:
    """The FastAPI wrapper of one method. It gets the same items, without what only Coverset understands."""
    shape = replace(shape, score=None, options={}, serving={}, encoding="json", reads=None, predictors=1)
    port = free_port()
    # MAPIE warns that 1,000 examples do not show each of 1,000 classes.
    command = [sys.executable, "-W", "ignore::UserWarning", "-m", "benchmarks.wrapper", name]
    command += [TypeAdapter(Shape).dump_json(shape).decode(), f"--port={port}"]
    with (
        TemporaryDirectory() as folder,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}",
            timeout=TIMEOUT_SECONDS,
            limits=httpx.Limits(keepalive_expiry=1),
            trust_env=False,
        ) as client,
        subprocess.Popen([*command, f"--folder={folder}"], cwd=ROOT) as process,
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


def succeeded(response: httpx.Response) -> httpx.Response:
    if not response.is_success:
        raise BenchmarkError(f"{response.url.path} gave {response.status_code}: {response.text[:500]}")
    return response
