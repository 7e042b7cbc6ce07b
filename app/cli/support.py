"""What the commands share: reading the settings, opening the records, and failing with one line."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from typing import TYPE_CHECKING, NoReturn

import typer
from pydantic import ValidationError

from app.errors import Broken, Refusal
from app.settings import Settings

if TYPE_CHECKING:
    from app.audit.verify.checks import Progress
    from app.wiring import Services


def fail(message: str) -> NoReturn:
    typer.echo(f"coverset: {message}", err=True)
    raise typer.Exit(1)


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        fail("; ".join(f"COVERSET_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors()))


@contextmanager
def failures() -> Iterator[None]:
    """Turns a failure that the operator can put right into a one-line message and exit status 1."""
    from alembic.util import CommandError

    from app.storage.failures import Unavailable, UnusableDatabase

    logging.getLogger("app").setLevel(logging.ERROR)
    try:
        yield
    except (Broken, OSError, UnusableDatabase) as error:
        fail(str(error))
    except Unavailable as failure:
        fail(f"cannot use the database that COVERSET_DATABASE_URL names: {failure.reason}")
    except Refusal as refusal:
        fail(refusal.detail)
    except CommandError as error:
        fail(f"the database has a schema that this version does not know; upgrade Coverset ({error})")
    finally:
        logging.getLogger("app").setLevel(logging.NOTSET)


@contextmanager
def opened(needs_room: bool = False) -> Iterator[tuple["Services", "Progress"]]:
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

    with failures():
        services = Services(read_settings())
        with closing(services.database) as database:
            if database.file and not database.file.is_file():
                fail(f"there is no database at {database.file}. Set COVERSET_DATABASE_URL.")
            with services.archiver.room.made() if needs_room else nullcontext():
                if not is_migrated(database):
                    fail("the database's schema is not this version's. Run `coverset migrate` first.")
                with Bars(console=console, transient=True, disable=not console.is_terminal) as bars:
                    yield services, advance
