# mypy: allow-untyped-calls
"""Erasure in a full database, and growth under retention: `python -m benchmarks.forgetting --help`."""

import io
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter, sleep
from typing import Annotated, Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet
import typer

from benchmarks import contenders, report
from benchmarks.contenders import publish, succeeded
from benchmarks.shapes import Shape
from tests.support import server as launcher
from tests.support.server import Server

main = typer.Typer(add_completion=False)
Kind = Annotated[str, typer.Option(help="sqlite or postgresql.")]

ITEMS = 1000
# By each person's unit, the number of requests that hold one prediction of theirs.
PEOPLE = {"rare": 1, "usual": 20, "frequent": 1000}
EXAMPLES = 1_000_000
CALIBRATION = {"model_version": "m", "score": "absolute_residual", "alpha": 0.1}
SECONDS_A_DAY = 20
# This serves with a clock under which a day passes in SECONDS_A_DAY.
HURRIED = f"""
import time, types
from app.cli import main
from app.storage import record_keys
start = time.time_ns()
now = lambda: start + (time.time_ns() - start) * {86_400 // SECONDS_A_DAY}
record_keys.time = types.SimpleNamespace(**vars(time) | {{"time_ns": now}})
main()
"""


def _predict(server: Server, units: list[str]) -> list[Any]:
    items = [{"id": uuid4().hex, "unit": unit, "prediction": 1.5} for unit in units]
    reply = server.client.post("/v1/predictors/p/predict", json={"model_version": "m", "items": items})
    return list(succeeded(reply).json()["predictions"])


def _publish(server: Server) -> None:
    examples = [{"prediction": 0, "label": label} for label in range(20)]
    publish(server.client, "p", CALIBRATION | {"examples": examples})


@contextmanager
def _lone_caller(server: Server) -> Iterator[list[float]]:
    """Predicts one item after another during the block, and gathers the seconds that each took."""
    waits, stop = list[float](), threading.Event()

    def call() -> None:
        while not stop.is_set():
            start = perf_counter()
            _predict(server, ["someone"])
            waits.append(perf_counter() - start)

    with ThreadPoolExecutor(1) as pool:
        calling = pool.submit(call)
        try:
            yield waits
        finally:
            stop.set()
        calling.result()


def _timed_erasure(server: Server, unit: str) -> str:
    with _lone_caller(server) as waits:
        start = perf_counter()
        receipt = succeeded(server.client.post("/v1/erasures", json={"unit": unit})).json()
        seconds = perf_counter() - start
    cells = (
        f"{receipt['predictions']:,}",
        f"{receipt['examples']}",
        f"{seconds:.2f}",
        f"{1000 * max(waits):.0f}",
    )
    return report.line(list(cells))


@main.command()
def erasure(database: Kind = "sqlite", predictions: int = 10_000_000, items: int = ITEMS) -> None:
    """Erase people while a lone caller predicts. A million calibration examples are searched too."""
    requests = predictions // items

    def store(number: int) -> None:
        people = [unit for unit, held in PEOPLE.items() if number % max(1, requests // held) == 0]
        _predict(server, people + [uuid4().hex[:8] for _ in range(items - len(people))])

    with contenders.service(Shape(database=database)) as server:
        _publish(server)
        names, file = [uuid4().hex for _ in range(EXAMPLES - 1)], io.BytesIO()
        columns = {"id": [*names, "x"], "unit": [*names, "usual"], "label": range(EXAMPLES)}
        pyarrow.parquet.write_table(pa.table(columns | {"prediction": range(EXAMPLES)}), file)
        succeeded(
            server.client.post("/v1/calibrations", data=CALIBRATION, files={"file": ("a.parquet", file)})
        )
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(store, range(requests)))
        contenders.catch_up(server.client, server.database)
        typer.echo("| predictions erased | examples | seconds | slowest prediction, ms |\n|--:|--:|--:|--:|")
        for unit in PEOPLE:
            typer.echo(_timed_erasure(server, unit))


def _megabytes(server: Server) -> tuple[float, float]:
    """Of the chain with the records of expiry, and of all else, free space included."""
    run = server.database.execute
    if server.database.kind == "sqlite":
        total = Path(server.database.engine.url.database).stat().st_size
        ((kept,),) = run("SELECT sum(pgsize) FROM dbstat WHERE name = 'seals' OR name LIKE 'expiries%'")
    else:
        ((total,),) = run("SELECT pg_database_size(current_database())")
        ((kept,),) = run("SELECT pg_total_relation_size('seals') + pg_total_relation_size('expiries')")
    return kept / 1e6, (total - kept) / 1e6


@main.command()
def retention(database: Kind = "sqlite", days: int = 12) -> None:
    """Predict and label 5,000 items a second with keep_days 1, while a day lasts 20 seconds."""
    launcher.COMMAND = (sys.executable, "-c", HURRIED)  # type: ignore[assignment]
    with contenders.service(Shape(database=database)) as server:
        _publish(server)
        succeeded(server.client.put("/v1/projects/default", json={"keep_days": 1}))
        typer.echo("| day | predictions held | chain and expiries, MB | all else, MB | slowest request, ms |")
        typer.echo("|--:|--:|--:|--:|--:|")
        due = perf_counter()
        for day in range(1, days + 1):
            slowest = 0.0
            for _ in range(50 * SECONDS_A_DAY):
                sleep(max(0, (due := due + 1 / 50) - perf_counter()))
                start = perf_counter()
                answers = _predict(server, [uuid4().hex for _ in range(100)])
                slowest = max(slowest, perf_counter() - start)
                outcomes = [{"prediction_id": answer["id"], "label": 1} for answer in answers]
                succeeded(server.client.post("/v1/predictors/p/outcomes", json={"outcomes": outcomes}))
            held = contenders.stored_predictions(server.database)
            sizes = (f"{size:.1f}" for size in _megabytes(server))
            typer.echo(report.line([str(day), f"{held:,}", *sizes, f"{1000 * slowest:.0f}"]))
        server.verify()


if __name__ == "__main__":
    main()
