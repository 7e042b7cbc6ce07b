"""The commands that prepare a database, serve it, and load the demo."""

import os
import resource
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from app.cli.support import fail, failures, read_settings
from app.settings import Settings

SHUTDOWN_SECONDS = 25
OPEN_FILES = 65_536


def _migrate(settings: Settings) -> bool:
    """Returns whether the schema changed."""
    from app.storage.failures import Unavailable
    from app.storage.migrate import migrate
    from app.storage.room import compact
    from app.wiring import Services

    with failures(), closing((services := Services(settings)).database) as database:
        has_changed = migrate(database)
        try:
            compact(database)
            if has_changed:  # A migration may ask for new indexes, and searches would be refused until then.
                list(services.backlog.passes())
                services.alarms.update()
        except Unavailable as failure:
            advice = (
                "Until it succeeds, free pages may keep what is erased. It is tried again at the next start"
            )
            typer.echo(f"coverset: could not tidy the database ({failure.reason}). {advice}.", err=True)
    return has_changed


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

    settings = read_settings()
    if settings.admin_key is None and not is_loopback(host):
        fail(f"serving on {host} would open the records to the network. Set COVERSET_ADMIN_KEY first.")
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


def migrate() -> None:
    """Bring the database to this version's schema."""
    typer.echo(f"The database {'is now' if _migrate(read_settings()) else 'was already'} up to date.")


def demo(url: Annotated[str, typer.Option(help="A running service.")] = "http://127.0.0.1:8000") -> None:
    """Take two bundled models' outputs through a running service."""
    from app.demo.client import DemoError
    from app.demo.tour import run

    key = read_settings().admin_key
    try:
        run(url, key.get_secret_value() if key else None)
    except DemoError as error:
        fail(str(error))
