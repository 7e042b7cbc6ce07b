# mypy: allow-untyped-calls
"""What adapting costs with 1,000 groups and single outcomes: `python -m benchmarks.adapting`."""

import json
import statistics
import threading
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import Annotated, Any

import httpx
import numpy as np
import typer

from benchmarks import contenders, report
from benchmarks.contenders import publish, succeeded
from benchmarks.load import run_wrk
from benchmarks.shapes import Shape
from benchmarks.workload import Request
from tests.support.files import npz

GROUPS, SECONDS, CONNECTIONS, ROUNDS = 1000, 3, 64, 5
OUTCOMES_A_SECOND = 20
BACKTEST_ROWS = 1_000_000
_random = np.random.default_rng(0)


def _items(groups: Any) -> dict[str, Any]:
    return {"model_version": "m", "items": [{"prediction": 0.5, "group": f"g{group}"} for group in groups]}


def _label_until(stop: threading.Event, client: httpx.Client, name: str, answers: list[Any]) -> float:
    """Sends one outcome after another at a steady pace, and returns the pace that it reached."""
    start, count = perf_counter(), 0
    while not stop.wait(max(start + count / OUTCOMES_A_SECOND - perf_counter(), 0)):
        outcome = {"prediction_id": answers[count]["id"], "label": _random.normal()}
        succeeded(client.post(f"/v1/predictors/{name}/outcomes", json={"outcomes": [outcome]}))
        count += 1
    return count / (perf_counter() - start)


def _run(client: httpx.Client, name: str) -> tuple[float, float]:
    path, stop = f"/v1/predictors/{name}/predict", threading.Event()
    waiting = _random.integers(GROUPS, size=2 * SECONDS * OUTCOMES_A_SECOND)
    answers = [
        succeeded(client.post(path, json=_items([group]))).json()["predictions"][0] for group in waiting
    ]
    bodies = (json.dumps(_items([group])).encode() for group in range(GROUPS))
    requests = [Request(path, {"Content-Type": "application/json"}, body) for body in bodies]
    with ThreadPoolExecutor(1) as labeller:
        pace = labeller.submit(_label_until, stop, client, name, answers)
        try:
            rate = run_wrk(client, requests, CONNECTIONS, SECONDS).rate
        finally:
            stop.set()
    return rate, pace.result()


def _backtest_seconds(client: httpx.Client, score: str) -> float:
    forecasts = _random.normal(size=BACKTEST_ROWS)
    content = npz(prediction=forecasts, label=_random.normal(forecasts, np.linspace(1, 3, BACKTEST_ROWS)))
    fields = {
        "model_version": "m",
        "score": score,
        "alpha": 0.1,
        "calibrate_on": 1000,
        "every": 24,
        "delay": 24,
    }
    start = perf_counter()
    succeeded(client.post("/v1/backtests", data=fields, files={"file": ("rows.npz", content)}))
    return perf_counter() - start


def main(database: Annotated[str, typer.Option(help="sqlite or postgresql")] = "sqlite") -> None:
    labels = _random.normal(size=(GROUPS, 100)).tolist()
    examples = [{"prediction": 0, "label": y, "group": f"g{g}"} for g, row in enumerate(labels) for y in row]
    body = {"model_version": "m", "score": "absolute_residual", "alpha": 0.1, "condition_on": "group"}
    with contenders.service(Shape(database="sqlite" if database == "sqlite" else "postgresql")) as server:
        calibration = publish(server.client, "fixed", body | {"examples": examples})
        succeeded(
            server.client.put("/v1/predictors/adaptive", json={"calibration_id": calibration, "adapt": True})
        )
        runs: dict[str, list[tuple[float, float]]] = {"fixed": [], "adaptive": []}
        for _ in range(ROUNDS):
            for name, found in runs.items():
                found.append(_run(server.client, name))
                contenders.catch_up(server.client, server.database)
        for score in ("absolute_residual", "signed_residual"):
            typer.echo(f"A backtest with {score} took {_backtest_seconds(server.client, score):.1f} s.")
    typer.echo(report.line(["predictor", "predictions a second", "outcomes a second"]))
    for name, found in runs.items():
        typer.echo(
            report.line([name, *(f"{statistics.median(each):,.0f}" for each in zip(*found, strict=True))])
        )


if __name__ == "__main__":
    typer.run(main)
