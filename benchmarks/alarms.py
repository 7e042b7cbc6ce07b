# mypy: allow-untyped-calls
"""How soon an alarm is stored unasked, and how long a scrape takes: `python -m benchmarks.alarms`."""

from time import perf_counter
from typing import Annotated, Any

import typer

from benchmarks import contenders, report
from benchmarks.contenders import publish, succeeded
from benchmarks.shapes import Shape
from tests.support.server import Server
from tests.support.system import wait_until

ITEMS = 10_000
HISTORY = 1_000_000
GROUPS = 20_000
PREDICTORS = 2000
HIT, MISS = 0, 10**9


def _calibration(groups: int = 0) -> dict[str, Any]:
    examples = [
        {"prediction": 0, "label": label, "group": f"g{group}"}
        for group in range(groups or 1)
        for label in range(20 if groups else 1000)
    ]
    fields = {"model_version": "m", "score": "absolute_residual", "alpha": 0.1, "examples": examples}
    return fields | {"condition_on": "group" if groups else None}


def _predict(server: Server, name: str, groups: list[int]) -> list[Any]:
    items = [{"prediction": 0, "group": f"g{group}"} for group in groups]
    reply = server.client.post(f"/v1/predictors/{name}/predict", json={"model_version": "m", "items": items})
    return list(succeeded(reply).json()["predictions"])


def _label(server: Server, name: str, answers: list[Any], label: int) -> None:
    outcomes = [{"prediction_id": answer["id"], "label": label} for answer in answers]
    succeeded(server.client.post(f"/v1/predictors/{name}/outcomes", json={"outcomes": outcomes}))


def _seconds_to_alarm(server: Server, name: str, answers: list[Any]) -> str:
    """From the reply to outcomes that all miss. Watching the database does not ask for a test."""
    succeeded(server.client.get("/v1/alarms"))
    before = server.database.counts(["alarms"])
    _label(server, name, answers, MISS)
    start = perf_counter()
    wait_until(lambda: server.database.counts(["alarms"]) != before, "an alarm")
    return f"{perf_counter() - start:.1f}"


def _scrape_seconds(server: Server) -> str:
    start = perf_counter()
    succeeded(server.client.get("/metrics"))
    return f"{perf_counter() - start:.1f}"


def main(database: Annotated[str, typer.Option(help="sqlite or postgresql.")] = "sqlite") -> None:
    """Each row is one run."""
    typer.echo("| | seconds |\n|---|--:|")
    with contenders.service(Shape(database=database)) as server:
        for name, groups in (("plain", 0), ("grouped", GROUPS)):
            publish(server.client, name, _calibration(groups))
            oldest = _predict(server, name, [1] * 200)
            for start in range(0, HISTORY, ITEMS):
                spread = [row % (groups or 1) for row in range(start, start + ITEMS)]
                _label(server, name, _predict(server, name, spread), HIT)
            newest = _seconds_to_alarm(server, name, _predict(server, name, [0] * 200))
            typer.echo(report.line([f"{name}: new outcomes", newest]))
            if groups:
                typer.echo(report.line([f"{name}: late labels", _seconds_to_alarm(server, name, oldest)]))

        calibration = publish(server.client, "p", _calibration() | {"alpha": 0.2})
        for number in range(PREDICTORS):
            succeeded(server.client.put(f"/v1/predictors/p{number}", json={"calibration_id": calibration}))
            _label(server, f"p{number}", _predict(server, f"p{number}", [0]), HIT)
        for which in ("first", "second"):
            typer.echo(
                report.line([f"the {which} scrape of {PREDICTORS:,} predictors", _scrape_seconds(server)])
            )


if __name__ == "__main__":
    typer.run(main)
