# mypy: allow-untyped-calls
"""What single outcomes cost, alone and from many callers: `python -m benchmarks.outcomes`."""

import json
from dataclasses import replace
from itertools import cycle, islice
from statistics import median
from time import perf_counter
from typing import Annotated, Any

import typer

from benchmarks import contenders, paced, report, workload
from benchmarks.contenders import Contender, succeeded
from benchmarks.load import BenchmarkError
from benchmarks.shapes import SHAPES
from benchmarks.workload import Request
from tests.support.server import Server

PATH = "/v1/predictors/bench/outcomes"
ONE_REQUEST, ENDS, TURN = 2000, 200, 20
MANY, ROUNDS = 6000, 3


def _outcome(field: str, answer: dict[str, Any]) -> Request:
    named = {field: answer["id" if field == "prediction_id" else field], "label": "class-0"}
    return Request(PATH, {"Content-Type": "application/json"}, json.dumps({"outcomes": [named]}).encode())


def _labels(server: Server) -> int:
    return int(succeeded(server.client.get("/v1/predictors/bench/report")).json()["labelled"])


def alone(server: Server, contender: Contender) -> list[float]:
    """Milliseconds for the first and the last outcomes of a large request, sent one after another.

    Two requests take turns, one with few labels and one with many, so that the machine's pace cancels out.
    """
    shape = replace(contender.shape, items=ONE_REQUEST, item_ids=False)
    large = workload.request(shape, workload.batches(shape)[0])
    replies = (succeeded(server.client.post(large.path, content=large.body)).json() for _ in range(2))
    fresh, full = ([_outcome("prediction_id", each) for each in reply["predictions"]] for reply in replies)
    paced.replies(server.client, full[:-ENDS], 1)

    def milliseconds(outcomes: list[Request]) -> float:
        start = perf_counter()
        paced.replies(server.client, outcomes, 1)
        return 1000 * (perf_counter() - start) / len(outcomes)

    turns = [
        [milliseconds(part[at : at + TURN]) for part in (fresh, full[-ENDS:])] for at in range(0, ENDS, TURN)
    ]
    return [median(times) for times in zip(*turns, strict=True)]


def together(server: Server, contender: Contender, field: str) -> tuple[float, float]:
    """The rates of single predictions, and then of their outcomes. Each includes the time to catch up."""

    def timed(requests: list[Request]) -> tuple[float, list[bytes]]:
        start = perf_counter()
        replies = paced.replies(server.client, requests, contender.shape.connections)
        contenders.catch_up(server.client, server.database)
        return MANY / (perf_counter() - start), replies

    before = _labels(server)
    predicting, replies = timed([each.filled() for each in islice(cycle(contender.requests), MANY)])
    labelling, _ = timed([_outcome(field, json.loads(reply)["predictions"][0]) for reply in replies])
    if _labels(server) - before != MANY:
        raise BenchmarkError("Not every outcome was recorded.")
    return predicting, labelling


def main(database: Annotated[str, typer.Option(help="sqlite or postgresql.")] = "sqlite") -> None:
    """One Python client sends both the predictions and their outcomes, on 64 connections."""
    shape = SHAPES["10x1-ids" if database == "sqlite" else "10x1-ids-postgresql"]
    with contenders.service(shape) as server:
        contender = contenders.published(server, shape)
        typer.echo("| named by | predictions/s | outcomes/s | ratio |\n|---|--:|--:|--:|")
        for field in ("prediction_id", "item_id"):
            rounds = [together(server, contender, field) for _ in range(ROUNDS)]
            rates = [report.rate_text(median(each)) for each in zip(*rounds, strict=True)]
            typer.echo(report.line([field, *rates, f"{median(b / a for a, b in rounds):.2f}"]))
        first, last = alone(server, contender)
        typer.echo(
            f"\nAlone, on one request: {first:.1f} ms each at first, {last:.1f} by the {ONE_REQUEST:,}th."
        )


if __name__ == "__main__":
    typer.run(main)
