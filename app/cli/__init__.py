"""The `coverset` command. Each command imports what it needs, so that `--help` and `demo` start at once."""

import atexit
import gc

import typer

from app.cli.records import archive, erase, reindex, verify
from app.cli.server import demo, migrate, serve

main = typer.Typer(
    help="Conformal prediction sets and intervals over HTTP. Settings are COVERSET_* environment variables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@main.callback()
def _collect_seldom() -> None:
    # Imports and records make many objects and few cycles. Python would look for cycles far too often,
    # and would spend a third of a short command on its last look, as the process ends.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)


for command in (serve, migrate, demo, verify, reindex, archive, erase):
    main.command()(command)
