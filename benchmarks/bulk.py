# mypy: allow-untyped-calls
"""What bulk work costs, and how long predictions wait meanwhile: `python -m benchmarks.bulk`."""

import io
import resource
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from time import perf_counter
from typing import Annotated

import httpx
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import typer

from benchmarks import contenders, report, workload
from benchmarks.contenders import Contender, succeeded
from benchmarks.shapes import Shape
from tests.support.console import signed_in
from tests.support.server import COMMAND, Server, environment

LARGE = Shape(items=10_000, predictor="large")
OUTCOMES, EXPORTS, EXPORTED = 900_000, 45, 10_000
PAUSE_SECONDS = 0.01


def label(server: Server, count: int) -> Callable[[], None]:
    """Stores this many predictions, and gives a function that uploads their outcomes in one file."""
    outputs, truth = workload.draw(LARGE, LARGE.items, 1)
    request = workload.request(Shape(encoding="npy", predictor=LARGE.predictor), outputs)
    ids = []
    for _ in range(count // LARGE.items):
        headers = request.headers | {"Accept": "application/vnd.apache.arrow.stream"}
        reply = succeeded(server.client.post(request.path, content=request.body, headers=headers))
        ids += pa.ipc.open_stream(reply.content).read_all()["id"].chunks
    labels = np.array(workload.class_names(LARGE))[np.tile(truth, count // LARGE.items)]
    file = io.BytesIO()
    pyarrow.parquet.write_table(pa.table({"prediction_id": pa.chunked_array(ids), "label": labels}), file)
    contenders.catch_up(server.client, server.database)

    def upload() -> None:
        path, files = f"/v1/predictors/{LARGE.predictor}/outcomes", {"file": ("a.parquet", file.getvalue())}
        succeeded(server.client.post(path, files=files, timeout=600))
        contenders.catch_up(server.client, server.database)

    return upload


def export_at_once(server: Server) -> None:
    params = {"predictor": LARGE.predictor, "limit": 1}
    newest = succeeded(server.client.get("/v1/predictions", params=params)).json()["items"][0]

    def export(_: int) -> None:
        query = {"predictor": LARGE.predictor, "since": newest["created_at"]}
        with server.client.stream("GET", "/v1/predictions/export", params=query, timeout=600) as reply:
            lines = sum(chunk.count(b"\n") for chunk in reply.raise_for_status().iter_raw())
        assert lines == EXPORTED

    with ThreadPoolExecutor(EXPORTS) as pool:
        list(pool.map(export, range(EXPORTS)))


def command(server: Server, *arguments: str) -> float:
    """Runs `coverset`, and returns its seconds of CPU."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    settings = environment(database_url=server.database.url)
    subprocess.run(
        [*COMMAND, *arguments], cwd=server.directory, env=settings, check=True, capture_output=True
    )
    return float(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)


def meanwhile(name: str, small: Contender, work: Callable[[], object]) -> None:
    """A lone caller predicts until the work is done. Any refusal stops the benchmark."""
    stop, request = threading.Event(), small.requests[0]

    def predict() -> list[float]:
        times = []
        with httpx.Client(base_url=small.client.base_url, headers=small.client.headers, timeout=60) as client:
            while not stop.wait(PAUSE_SECONDS):
                start = perf_counter()
                succeeded(client.post(request.path, content=request.body))
                times.append(1000 * (perf_counter() - start))
        return times

    with ThreadPoolExecutor(1) as pool:
        waits, start = pool.submit(predict), perf_counter()
        try:
            work()
        finally:
            stop.set()
    figures = perf_counter() - start, *np.percentile(waits.result(), [99, 100])
    typer.echo(report.line([name, *map(report.rate_text, figures)]))


def seconds_to_get(get: Callable[[str], httpx.Response], path: str) -> str:
    start = perf_counter()
    succeeded(get(path))
    return f"{perf_counter() - start:.2f}"


def main(
    database: Annotated[str, typer.Option(help="sqlite or postgresql.")] = "sqlite",
    reports_at: Annotated[
        int, typer.Option(help="Only time a report on this many labelled predictions.")
    ] = 0,
) -> None:
    """Each row is one run."""
    with contenders.service(Shape(database="sqlite" if database == "sqlite" else "postgresql")) as server:
        small, _ = contenders.published(server, Shape()), contenders.published(server, LARGE)
        if reports_at:
            for start in range(0, reports_at, OUTCOMES):
                label(server, min(OUTCOMES, reports_at - start))()
            succeeded(server.client.get("/v1/alarms", timeout=600))  # This waits for the drift tests.
            pages = (
                (server.client.get, f"/v1/predictors/{LARGE.predictor}/report"),
                (signed_in(server).get, "/"),
            )
            for get, path in pages:
                typer.echo(f"{path}, three times: {', '.join(seconds_to_get(get, path) for _ in range(3))} s")
            return
        upload = label(server, OUTCOMES)
        typer.echo("| work | seconds | predictions' p99, ms | slowest, ms |\n|---|--:|--:|--:|")
        meanwhile(f"{OUTCOMES:,} outcomes in one file, until indexed", small, upload)
        meanwhile(f"{EXPORTS} exports at once", small, lambda: export_at_once(server))
        cpu = {"verify --replay": command(server, "verify", "--replay")}
        archive = "archive", "--before", datetime.now(UTC).isoformat(), "--to", "archive"
        meanwhile("archiving", small, lambda: cpu.update(archive=command(server, *archive)))
        typer.echo("\nSeconds of CPU: " + ", ".join(f"{name} {seconds:.1f}" for name, seconds in cpu.items()))


if __name__ == "__main__":
    typer.run(main)
