"""The command line: Markdown on standard output, progress on standard error."""

import shutil
import tempfile
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import contenders, report, scores
from benchmarks.load import Run, stop_on_error
from benchmarks.methods import PEERS
from benchmarks.shapes import HEADLINE, SHAPES

WARM_UP_SECONDS = 1


def measure(shape_name: str, peers: list[str], seconds: int, rounds: int) -> dict[str, list[Run]]:
    """Servers take turns, so that a slow spell of the machine falls on all of them."""
    shape = SHAPES[shape_name]
    starters = {report.COVERSET: contenders.coverset(shape)}
    starters |= {name: contenders.peer(name, shape) for name in peers}
    runs: dict[str, list[Run]] = {name: [] for name in starters}
    with ExitStack() as stack:
        servers = {}
        for name, starter in starters.items():
            with stop_on_error(f"{shape_name}, {name}"):
                servers[name] = server = stack.enter_context(starter)
                server.run(WARM_UP_SECONDS)
                server.check()
        for number in range(1, rounds + 1):
            for name, server in servers.items():
                place = f"{shape_name}, round {number}, {name}"
                with stop_on_error(place):
                    run = server.run(seconds)
                    server.check()
                runs[name].append(run)
                typer.echo(f"{place}: {run.rate:,.1f} requests/s", err=True)
    return runs


def _chosen(names: list[str] | None, known: Collection[str], option: str) -> list[str]:
    for name in names or []:
        if name not in known:
            raise typer.BadParameter(f"{name!r} is not one of {', '.join(known)}.", param_hint=option)
    return names or []


def main(
    shape: Annotated[
        list[str] | None,
        typer.Option(
            help=f"Repeatable; classes × items a request: {', '.join(SHAPES)}.", show_default=HEADLINE
        ),
    ] = None,
    every_shape: Annotated[bool, typer.Option("--all", help="Time every shape.")] = False,
    peer: Annotated[
        list[str] | None, typer.Option(help=f"Repeatable: {', '.join(PEERS)}.", show_default="all")
    ] = None,
    every_score: Annotated[bool, typer.Option("--scores", help="Time every score, without peers.")] = False,
    seconds: Annotated[
        int | None, typer.Option(min=1, help="Length of a run.", show_default="5; 1 with --scores")
    ] = None,
    rounds: Annotated[
        int | None,
        typer.Option(min=1, help="Runs of each; the median is reported.", show_default="3; 1 with --scores"),
    ] = None,
) -> None:
    """Time Coverset, with a key and durable records, against FastAPI wrappers that have neither."""
    if every_score and (shape or every_shape or peer):
        raise typer.BadParameter("It does not combine with --shape, --all or --peer.", param_hint="--scores")
    shapes = _chosen(shape, SHAPES, "--shape") or [HEADLINE]
    peers = _chosen(peer, PEERS, "--peer") or list(PEERS)
    scratch = Path(tempfile.gettempdir())
    if not shutil.which("wrk"):
        raise SystemExit("wrk was not found. Install it: `apt install wrk` or `brew install wrk`.")
    if report.file_system(scratch) in ("tmpfs", "ramfs"):
        raise SystemExit(f"{scratch} is in memory, where a commit costs nothing. Set TMPDIR to a real disk.")
    if every_score:
        seconds, rounds = seconds or 1, rounds or 1
        for line in scores.table(seconds, rounds):
            typer.echo(line)
        typer.echo(f"\n{scores.LEGEND}\n{report.conditions(scratch, seconds, rounds)}")
        return
    seconds, rounds = seconds or 5, rounds or 3
    table = [report.HEADER]
    try:
        for name in SHAPES if every_shape else shapes:
            table.append(report.rows(name, measure(name, peers, seconds, rounds)))
    finally:
        # A shape that fails does not cost the minutes spent on those before it.
        if len(table) > 1:
            typer.echo("\n".join([*table, "", report.conditions(scratch, seconds, rounds)]))


if __name__ == "__main__":
    typer.run(main)
