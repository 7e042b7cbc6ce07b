# mypy: allow-untyped-calls
"""Coverage and width on drifting series, beside three other rules: `python -m benchmarks.forecasts`."""

import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from mapie.regression import TimeSeriesRegressor
from sklearn.linear_model import LinearRegression

from app.conformal.batch import Array
from benchmarks import contenders, report
from benchmarks.contenders import succeeded
from benchmarks.shapes import Shape

ROWS, FIRST, EVERY, ALPHA, MAPIE_STEP = 7000, 1000, 24, 0.1, 0.005


def _series() -> Iterator[tuple[str, Array, Array]]:
    """Yields a name, hourly forecasts and the true values."""
    rng, hours = np.random.default_rng(0), np.arange(ROWS)
    forecast, noise = 100 + 50 * np.sin(2 * np.pi * hours / 24), rng.normal(0, 10, ROWS)
    yield "steady", forecast, forecast + noise
    yield "growth", forecast, (forecast + noise) * (1 + np.maximum(hours - FIRST, 0) / ROWS)
    yield "storms", forecast, forecast + noise * np.where((hours > FIRST) & (hours % 1000 > 700), 4, 1)


def _batches(count: int, delay: int) -> Iterator[tuple[slice, slice]]:
    """Yields the rows whose labels have just arrived, and then the rows to predict."""
    for start in range(FIRST, count, EVERY):
        yield slice(max(start - delay - EVERY, FIRST), max(start - delay, FIRST)), slice(start, start + EVERY)


def _rolling(forecast: Array, truth: Array, delay: int) -> Iterator[Array]:
    for arrived, rows in _batches(len(truth), delay):
        scores = np.sort(np.abs(truth - forecast)[arrived.stop - FIRST : arrived.stop])
        yield forecast[rows, None] + np.array([-1, 1]) * scores[math.ceil((FIRST + 1) * (1 - ALPHA)) - 1]


def _mapie(forecast: Array, truth: Array, delay: int) -> Iterator[Array]:
    inputs, identity = forecast[:, None], LinearRegression().fit([[0], [1]], [0, 1])
    model = TimeSeriesRegressor(identity, method="aci", cv="prefit").fit(inputs[:FIRST], truth[:FIRST])
    for arrived, rows in _batches(len(truth), delay):
        if arrived.stop > arrived.start:
            model.adapt_conformal_inference(inputs[arrived], truth[arrived], MAPIE_STEP, 1 - ALPHA)
            model.update(inputs[arrived], truth[arrived])
        yield model.predict(inputs[rows], confidence_level=1 - ALPHA, allow_infinite_bounds=True)[1][:, :, 0]


def _cell(coverage: float, width: float | str, infinite: float) -> str:
    return f"{coverage:.3f} / {float(width):.3g}" + f" ({infinite:.0%} infinite)" * (infinite >= 0.005)


def _measured(intervals: Iterator[Array], truth: Array) -> str:
    with warnings.catch_warnings(action="ignore"):
        lower, upper = np.concatenate(list(intervals)).T
    covered = (lower <= truth[FIRST:]) & (truth[FIRST:] <= upper)
    return _cell(covered.mean(), float(np.median(upper - lower)), float(np.isinf(upper - lower).mean()))


def main(
    file: Annotated[Path | None, typer.Option(help="An .npz with `prediction` and `label`.")] = None,
) -> None:
    series = [(file.stem, np.load(file)["prediction"], np.load(file)["label"])] if file else _series()
    typer.echo(report.line(["series", "delay", "fixed", "rolling", "MAPIE", "adaptive", "adaptive, signed"]))
    with contenders.service(Shape()) as server:
        for name, forecast, truth in series:
            examples = [
                {"prediction": p, "label": y} for p, y in zip(forecast.tolist(), truth.tolist(), strict=True)
            ]
            for delay in (24, 168):
                body = {
                    "model_version": "m",
                    "alpha": ALPHA,
                    "calibrate_on": FIRST,
                    "every": EVERY,
                    "delay": delay,
                }
                absolute, signed = (
                    succeeded(
                        server.client.post(
                            "/v1/backtests", json=body | {"score": score, "examples": examples}
                        )
                    ).json()
                    for score in ("absolute_residual", "signed_residual")
                )
                fixed, *ours = (
                    _cell(found["coverage"], found["median_width"], found["infinite_rate"])
                    for found in (absolute["fixed"], absolute["adaptive"], signed["adaptive"])
                )
                theirs = (_measured(rule(forecast, truth, delay), truth) for rule in (_rolling, _mapie))
                typer.echo(report.line([name, str(delay), fixed, *theirs, *ours]))


if __name__ == "__main__":
    typer.run(main)
