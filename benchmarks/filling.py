# mypy: allow-untyped-calls
"""One SQLite database, timed when small and when full: `python -m benchmarks.filling`. Linux only."""

import subprocess
from statistics import median
from time import perf_counter, sleep
from typing import Annotated, Any

import typer

from benchmarks import contenders, report
from benchmarks.contenders import succeeded
from benchmarks.history import SMALL, STEP, History
from benchmarks.load import BenchmarkError, stop_on_error
from benchmarks.scores import checked_rate
from benchmarks.shapes import SHAPES
from tests.support.server import COMMAND, Server, environment

# A row of the table for each key, with one figure or several.
Figures = dict[str, list[float]]

SHAPE = SHAPES["10x1-ids"]
EXPORTED = 500_000
REPEATS, SAMPLES = 5, 20
KINDS = ("common", "rare", "absent")


def _get(server: Server, path: str, **params: Any) -> tuple[float, Any]:
    start = perf_counter()
    reply = succeeded(server.client.get(f"/v1/predictions{path}", params=params))
    return 1000 * (perf_counter() - start), reply.json()


def _page_ms(
    server: Server, params: dict[str, object], *, matches: bool = True, repeats: int = REPEATS
) -> float:
    times, pages = zip(*(_get(server, "", **params) for _ in range(repeats)), strict=True)
    if bool(pages[0]["items"]) != matches:
        raise BenchmarkError(f"{params} found {len(pages[0]['items'])} predictions.")
    return float(median(times))


def reads(server: Server, history: History) -> Figures:
    samples = history.samples[:: max(1, len(history.samples) // SAMPLES)]
    # It starts early, so that it holds the rare values at every size.
    window: dict[str, object] = {
        "since": history.times[1],
        "until": history.times[len(history.times) * 9 // 10],
    }
    figures = {
        "a record, ms": [median(_get(server, f"/{sample['id']}")[0] for sample in samples)],
        "look-up by item id, ms": [
            median(_page_ms(server, {"item_id": sample["item_id"]}, repeats=1) for sample in samples)
        ],
    }
    for suffix, extra in (("", {}), (" in a window", window)):
        figures[f"first page{suffix}, ms"] = [_page_ms(server, extra)]
        for name, values in history.filters.items():
            figures[f"`{name}`{suffix}, ms"] = [
                _page_ms(server, {name: value, **extra}, matches=kind != "absent")
                for kind, value in zip(KINDS, values, strict=True)
                if value is not None
            ]
    return figures


def export(server: Server, history: History) -> Figures:
    server.restart()  # Or the peak would be that of filling.
    params = {"since": history.times[max(0, len(history.times) - EXPORTED // STEP)]}
    start = perf_counter()
    with server.client.stream("GET", "/v1/predictions/export", params=params) as reply:
        lines = sum(chunk.count(b"\n") for chunk in reply.raise_for_status().iter_bytes())
    return {
        "export, µs a prediction": [1e6 * (perf_counter() - start) / lines],
        "export, peak MiB": [contenders.memory_mib(server, "VmHWM")],
    }


def verify(server: Server) -> tuple[float, float]:
    """Seconds and peak MiB. The peak is polled, since a child's rusage starts from its parent's size."""
    start, peak = perf_counter(), 0.0
    settings = environment(database_url=server.database.url)
    command = [*COMMAND, "verify"]
    with subprocess.Popen(command, cwd=server.directory, env=settings, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            peak = report.memory_mib(process.pid, "VmHWM") or peak
            sleep(0.01)
        if process.returncode:
            raise BenchmarkError(f"verify failed: {process.communicate()[0].decode()}")
    return perf_counter() - start, peak


def table(sizes: list[int], small: Figures, large: Figures) -> str:
    lines = [report.line(["", *(f"at {size:,}" for size in sizes), "ratio"]), "|---|--:|--:|--:|"]
    for name, before in small.items():
        ratios = " / ".join(f"{b / a:.2f}" for a, b in zip(before, large[name], strict=True))
        cells = [" / ".join(map(report.rate_text, figures)) for figures in (before, large[name])]
        lines.append(report.line([name, *cells, ratios]))
    legend = (
        f"Filters: the first page for a {' / '.join(KINDS)} value, the median of {REPEATS}. "
        "A window is `since` and `until`, around nine tenths of the records. "
        f"Export reads the newest {EXPORTED:,} at most. "
        "`verify` is net of its time on an empty database."
    )
    return "\n".join([*lines, "", legend])


def predicting(full: contenders.Contender, small_size: int, seconds: int, lock_queue: int = 5) -> list[float]:
    """Median rates of a second, small database and of the full one, in turns."""
    with contenders.service(SHAPE) as server:
        history, small = History(server.client), contenders.published(server, SHAPE)
        history.add(small_size)
        contenders.catch_up(server.client, server.database)
        rounds = [
            [checked_rate(contender, seconds) for contender in (small, full)] for _ in range(lock_queue)
        ]
    return [median(rates) for rates in zip(*rounds, strict=True)]


def main(
    predictions: Annotated[int, typer.Option(min=20_000, help="The final size.")] = 10_000_000,
    seconds: Annotated[int, typer.Option(min=1, help="Length of a run that measures predicting.")] = 2,
) -> None:
    """Compare 100,000 stored predictions (or half the final size, if that is less) with the final size."""
    report.scratch_disk()
    sizes, results = [], []
    with stop_on_error("filling"), contenders.service(SHAPE) as server:
        history, contender = History(server.client), contenders.published(server, SHAPE)
        empty_seconds, _ = verify(server)
        for target in (min(SMALL, predictions // 2), predictions):
            start = perf_counter()
            history.add(max(0, target - contenders.stored_predictions(server.database)))
            contenders.catch_up(server.client, server.database)
            sizes.append(size := contenders.stored_predictions(server.database))
            typer.echo(f"{size:,} stored after {perf_counter() - start:.0f} s of filling", err=True)
            figures = reads(server, history) | export(server, history)
            typer.echo(f"read and exported after {perf_counter() - start:.0f} s", err=True)
            verify_seconds, peak = verify(server)
            figures["`verify`, µs a prediction"] = [1e6 * (verify_seconds - empty_seconds) / size]
            figures["`verify`, peak MiB"] = [peak]
            results.append(figures)
        rates = predicting(contender, sizes[0], seconds)
    columns = ({"10x1-ids, requests/s": [rate]} | rest for rate, rest in zip(rates, results, strict=True))
    typer.echo(table(sizes, *columns))


if __name__ == "__main__":
    typer.run(main)
