"""The `coverset` command. Each command imports what it needs, so that `--help` and `demo` start at once."""

import json
import logging
import os
import resource
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer
from pydantic import ValidationError

from app.errors import Broken
from app.settings import Settings

if TYPE_CHECKING:
    from app.audit.verify.checks import Progress
    from app.wiring import Services

main = typer.Typer(
    help="Conformal prediction sets and intervals over HTTP. Settings are COVERSET_* environment variables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

SHUTDOWN_SECONDS = 25
OPEN_FILES = 65_536


def _fail(message: str) -> NoReturn:
    typer.echo(f"coverset: {message}", err=True)
    raise typer.Exit(1)


def _settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        _fail("; ".join(f"COVERSET_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors()))


@contextmanager
def _failures() -> Iterator[None]:
    """Turns a failure that the operator can put right into a one-line message and exit status 1."""
    from alembic.util import CommandError

    from app.storage.failures import Unavailable, UnusableDatabase

    logging.getLogger("app").setLevel(logging.ERROR)
    try:
        yield
    except (Broken, OSError, UnusableDatabase) as error:
        _fail(str(error))
    except Unavailable as failure:
        _fail(f"cannot use the database that COVERSET_DATABASE_URL names: {failure.reason}")
    except CommandError as error:
        _fail(f"the database has a schema that this version does not know; upgrade Coverset ({error})")
    finally:
        logging.getLogger("app").setLevel(logging.NOTSET)


def _migrate(settings: Settings) -> None:
    from app.storage.engine import Database
    from app.storage.migrate import migrate

    with _failures(), closing(Database(settings)) as database:
        migrate(database)


@contextmanager
def _records() -> Iterator[tuple["Services", "Progress"]]:
    """Gives the services of an existing database, and shows progress bars if there is a terminal."""
    from rich.console import Console
    from rich.progress import Progress as Bars
    from rich.progress import TaskID

    from app.storage.migrate import is_migrated
    from app.wiring import Services

    console, tasks = Console(stderr=True), dict[str, TaskID]()

    def advance(stage: str, done: int, total: int) -> None:
        if stage not in tasks:
            tasks[stage] = bars.add_task(stage, total=total)
        bars.advance(tasks[stage], done)

    with _failures():
        services = Services(_settings())
        with closing(services.database) as database:
            if database.file and not database.file.is_file():
                _fail(f"there is no database at {database.file}. Set COVERSET_DATABASE_URL.")
            if not is_migrated(database):
                _fail("the database's schema is not this version's. Run `coverset migrate` first.")
            with Bars(console=console, transient=True, disable=not console.is_terminal) as bars:
                yield services, advance


@contextmanager
def _shared_metrics(workers: int) -> Iterator[None]:
    """Workers keep their counts in files of one folder, which they learn of from the environment."""
    with TemporaryDirectory(prefix="coverset-metrics-") if workers > 1 else nullcontext() as folder:
        if folder:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        yield


def _allow_many_connections() -> None:
    """Under the usual limit of 1,024 open files, that many idle callers would keep all others out."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
    with suppress(ValueError):  # macOS has a lower limit than it says.
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


@main.command()
def serve(
    host: Annotated[
        str, typer.Option(help="Any but a loopback address needs COVERSET_ADMIN_KEY.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Processes that share the port.")] = 1,
) -> None:
    """Migrate the database, then serve."""
    import uvicorn

    from app.telemetry import logs
    from app.web.loopback import is_loopback
    from app.web.protocol import Protocol

    settings = _settings()
    if settings.admin_key is None and not is_loopback(host):
        _fail(f"serving on {host} would open the records to the network. Set COVERSET_ADMIN_KEY first.")
    _migrate(settings)
    _allow_many_connections()
    with _shared_metrics(workers):
        uvicorn.run(
            "app.main:Application",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            lifespan="on",
            http=Protocol,
            ws="none",
            access_log=False,
            log_config=logs.CONFIG,
            server_header=False,
            proxy_headers=False,  # The loopback rule must see the real peer.
            timeout_keep_alive=settings.keep_alive_timeout,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )


@main.command()
def migrate() -> None:
    """Bring the database to this version's schema."""
    _migrate(_settings())
    typer.echo("The database is up to date.")


@main.command()
def demo(url: Annotated[str, typer.Option(help="A running service.")] = "http://127.0.0.1:8000") -> None:
    """Take two bundled models' outputs through a running service."""
    from app.demo.client import DemoError
    from app.demo.tour import run

    key = _settings().admin_key
    try:
        run(url, key.get_secret_value() if key else None)
    except DemoError as error:
        _fail(str(error))


@main.command()
def verify(
    checkpoint: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A saved reply of /v1/audit/checkpoint.")
    ] = None,
    replay: Annotated[bool, typer.Option("--replay", help="Also compute every answer again.")] = False,
    archives: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="Also check the archive files in this folder."),
    ] = None,
) -> None:
    """Exit with 0 if every record is as it was sealed; else name the first that is not, and exit with 1."""
    from app.storage.chain import Checkpoint

    try:
        kept = Checkpoint.model_validate(json.loads(checkpoint.read_bytes())) if checkpoint else None
    except ValueError:
        _fail(f"{checkpoint} is not a checkpoint. Save the reply of GET /v1/audit/checkpoint.")
    with _records() as (services, progress):
        try:
            found = services.verifier.verify(kept, replay, archives, progress)
        except Broken as fault:
            typer.echo(f"NOT WHOLE: {fault}.")
            raise typer.Exit(1) from None
    typer.echo(
        f"Whole: {found.records:,} records under {found.seals:,} seals ({found.unsealed:,} not yet sealed), "
        f"{found.calibrations:,} calibrations computed again{', and every answer' * replay}."
    )
    if not found.records:
        typer.echo("This database is empty. If it is a copy of a SQLite file, the copy missed its -wal file.")
    if found.archived_predictions:
        files = "were checked" if archives else "were not checked; add --archives DIR"
        typer.echo(f"{found.archived_predictions:,} predictions are archived. Their files {files}.")
    if found.is_reindexing:
        typer.echo("The indexes were not checked: they are being rebuilt. `coverset reindex` finishes that.")
    if kept is None:
        typer.echo("Without --checkpoint, a chain that was rewritten or cut short would pass too.")


@main.command()
def reindex() -> None:
    """Build the indexes again from the records. Safe to interrupt, and while the service runs."""
    from app.audit.reindex import reindex

    with _records() as (services, progress):
        reindex(services.backlog, services.settings.idempotency_hours, progress)
    typer.echo("The indexes are rebuilt.")


@main.command()
def archive(
    before: Annotated[
        str, typer.Option(metavar="DATE", help="A date or an RFC 3339 time; UTC unless it says.")
    ],
    to: Annotated[Path, typer.Option(metavar="DIR", file_okay=False, help="The folder for the files.")],
) -> None:
    """Move old predictions to Parquet files. Safe to interrupt and to run again."""
    from app.storage.windows import read_moment

    try:
        moment = read_moment(before)
    except ValueError:
        _fail("--before must be a date such as 2027-01-31, or a time such as 2027-01-31T09:00:00Z.")
    if moment > datetime.now(UTC):
        _fail(f"--before {before} lies in the future, so every prediction would be moved. Give a past time.")
    with _records() as (services, progress):
        written = services.archiver.archive(moment, to, progress)
    for path, predictions in written:
        typer.echo(f"{path}: {predictions:,} predictions")
    typer.echo(
        f"Archived {sum(count for _, count in written):,} predictions from before {moment.isoformat()}."
    )
