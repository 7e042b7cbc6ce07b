# mypy: allow-untyped-calls
"""Latency at half load, memory, start-up time and storage: `python -m benchmarks.footprint`. Linux only."""

from statistics import median
from time import perf_counter
from typing import Annotated

import numpy as np
import typer

from benchmarks import contenders, paced, report
from benchmarks.load import stop_on_error
from benchmarks.scores import checked_rate
from benchmarks.shapes import SHAPES, Shape
from benchmarks.storage import bytes_each

LOADED = ("10x1-ids", "10x1000")
# Items a request, and requests.
STORED = {1: 5000, 1000: 50}
STARTS = 3


def under_load(name: str, seconds: int) -> str:
    with stop_on_error(name), contenders.service(SHAPES[name]) as server:
        contender = contenders.published(server, SHAPES[name])
        idle = contenders.memory_mib(server, "VmRSS")
        contender.check()
        full = checked_rate(contender, seconds)
        p50, p99 = 1000 * np.percentile(paced.latencies(contender, full / 2, seconds), [50, 99])
        contender.check()
        peak = contenders.memory_mib(server, "VmHWM")
    return report.line(
        [name, report.rate_text(full), f"{p50:.1f}", f"{p99:.1f}", f"{idle:.0f}", f"{peak:.0f}"]
    )


def start_up_seconds() -> float:
    """From launch until /readyz answers, on an existing database."""
    times = []
    with contenders.service(Shape()) as server:
        for _ in range(STARTS):
            server.terminate()
            start = perf_counter()
            server.start()
            times.append(perf_counter() - start)
    return median(times)


def stored(items: int, requests: int) -> str:
    cells = [f"{items:,}", f"{requests:,}"]
    for shape in (Shape(), Shape(database="postgresql")):
        with stop_on_error(f"storage, {shape.database}"), contenders.service(shape) as server:
            cells.append(f"{bytes_each(server, requests, items):,.0f}")
    return report.line(cells)


def main(
    seconds: Annotated[int, typer.Option(min=1, help="Length of a run, at full load and at half.")] = 5,
    start_up: Annotated[bool, typer.Option(help="Time the start.")] = True,
    storage: Annotated[bool, typer.Option(help="Measure bytes a prediction, on both databases.")] = True,
) -> None:
    """What Coverset needs, and how long a caller waits."""
    report.scratch_disk()
    typer.echo("| shape | full load, requests/s | p50 ms at half | p99 ms at half | idle MiB | peak MiB |")
    typer.echo("|---|--:|--:|--:|--:|--:|")
    for name in LOADED:
        typer.echo(under_load(name, seconds))
    typer.echo("\nLatency runs from when a request was due, and includes up to 1 ms of the client's timer.")
    if start_up:
        typer.echo(f"Start-up: {start_up_seconds():.2f} s, the median of {STARTS}.")
    if storage:
        typer.echo("\n| items a request | requests | SQLite, bytes a prediction | PostgreSQL |")
        typer.echo("|--:|--:|--:|--:|")
        for items, requests in STORED.items():
            typer.echo(stored(items, requests))


if __name__ == "__main__":
    typer.run(main)
