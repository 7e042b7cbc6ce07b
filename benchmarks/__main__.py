"""The command line: Markdown on standard output, progress on standard error."""

import secrets
from collections.abc import Collection
from contextlib import ExitStack
from typing import Annotated

import typer

from benchmarks import contenders, report, scores
from benchmarks.contenders import Contender
from benchmarks.drawn import drawn_shapes
from benchmarks.load import stop_on_error
from benchmarks.methods import PEERS
from benchmarks.shapes import CLIFFS, HEADLINE, SHAPES, TABLE, Shape

WARM_UP_SECONDS = 1


def measure(name: str, shape: Shape, peers: list[str], seconds: int, rounds: int) -> str:
    """The shape's row. Servers take turns, so that a slow spell of the machine falls on both."""
    with ExitStack() as stack:
        rivals, scouted = {}, {}
        for peer in peers:
            with stop_on_error(f"{name}, {peer}"):
                rivals[peer] = stack.enter_context(contenders.peer(peer, shape))
                scouted[peer] = _scout(rivals[peer])
        fastest = max(scouted, key=scouted.__getitem__)
        found = ", ".join(f"{peer} {report.rate_text(rate)}" for peer, rate in scouted.items())
        typer.echo(f"{name}, scouting: {found}", err=True)
        with stop_on_error(f"{name}, Coverset"):
            coverset = stack.enter_context(contenders.coverset(shape))
            _scout(coverset)
        own: list[float] = []
        theirs: list[float] = []
        for number in range(1, rounds + 1):
            for label, server, rates in (("Coverset", coverset, own), (fastest, rivals[fastest], theirs)):
                with stop_on_error(f"{name}, round {number}, {label}"):
                    rates.append(scores.checked_rate(server, seconds))
    return report.row(name, shape.connections, own, fastest, theirs)


def _scout(server: Contender) -> float:
    """A short run, which is also the warm-up. The check before it pays for the first request's set-up."""
    server.check()
    rate = server.run(WARM_UP_SECONDS).rate
    server.check()
    return rate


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
    every_shape: Annotated[bool, typer.Option("--all", help="Time the main table.")] = False,
    cliffs: Annotated[bool, typer.Option("--cliffs", help="Time variations and random shapes.")] = False,
    drawn: Annotated[
        int | None, typer.Option(min=0, help="Shapes drawn at random.", show_default="4 with --cliffs")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Of the random shapes.", show_default="random")] = None,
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
    if every_score and (shape or every_shape or cliffs or drawn or peer):
        raise typer.BadParameter("It takes no choice of shapes or peers.", param_hint="--scores")
    shapes = (TABLE if every_shape else {}) | (CLIFFS if cliffs else {})
    shapes |= {name: SHAPES[name] for name in _chosen(shape, SHAPES, "--shape")}
    peers = _chosen(peer, PEERS, "--peer") or list(PEERS)
    scratch = report.scratch_disk()
    if every_score:
        seconds, rounds = seconds or 1, rounds or 1
        for line in scores.table(seconds, rounds):
            typer.echo(line)
        typer.echo(f"\n{scores.LEGEND}\n{report.conditions(scratch, seconds, rounds)}")
        return
    seconds, rounds = seconds or 5, rounds or 3
    if count := (4 if cliffs else 0) if drawn is None else drawn:
        seed = secrets.randbelow(10**6) if seed is None else seed
        typer.echo(f"Random shapes: --drawn {count} --seed {seed}\n")
        shapes |= drawn_shapes(count, seed)
    typer.echo(report.HEADER)
    for name, chosen in (shapes or {HEADLINE: SHAPES[HEADLINE]}).items():
        typer.echo(measure(name, chosen, peers, seconds, rounds))
    typer.echo(f"\n{report.conditions(scratch, seconds, rounds)}")


if __name__ == "__main__":
    typer.run(main)
