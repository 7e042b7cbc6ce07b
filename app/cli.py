"""The `coverset` command. Each command imports what it needs, so that `--help` and `demo` start at once."""

from typing import Annotated, NoReturn

import typer
from pydantic import ValidationError

from app.settings import Settings

main = typer.Typer(
    help="Conformal prediction sets and intervals over HTTP. Settings are COVERSET_* environment variables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

SHUTDOWN_SECONDS = 25


def _fail(message: str) -> NoReturn:
    typer.echo(f"coverset: {message}", err=True)
    raise typer.Exit(1)


def _settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        _fail("; ".join(f"COVERSET_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors()))


def _migrate(settings: Settings) -> None:
    from alembic.util import CommandError

    from app.db.engine import Database, Unavailable
    from app.db.migrate import migrate

    try:
        database = Database(settings.database_url, settings.database_timeout)
        migrate(database)
    except ValueError as error:
        _fail(str(error))
    except Unavailable as failure:
        _fail(f"cannot use the database at {database.url.set(query={})}: {failure.reason}")
    except CommandError as error:
        _fail(f"the database has a schema that this version does not know; upgrade Coverset ({error})")
    database.close()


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

    from app.web.loopback import is_loopback

    settings = _settings()
    if settings.admin_key is None and not is_loopback(host):
        _fail(f"serving on {host} would open the records to the network. Set COVERSET_ADMIN_KEY first.")
    _migrate(settings)
    uvicorn.run(
        "app.main:Application",
        factory=True,
        host=host,
        port=port,
        workers=workers,
        lifespan="on",
        ws="none",
        access_log=False,
        server_header=False,
        proxy_headers=False,  # The loopback rule must see the real peer.
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )


@main.command()
def migrate() -> None:
    """Bring the database to this version's schema."""
    _migrate(_settings())
    typer.echo("The database is up to date.")


@main.command()
def demo(url: Annotated[str, typer.Option(help="A running service.")] = "http://127.0.0.1:8000") -> None:
    """Take the bundled digits example through a running service."""
    from app.demo.digits import DemoError, run

    key = _settings().admin_key
    try:
        run(url, key.get_secret_value() if key else None)
    except DemoError as error:
        _fail(str(error))
