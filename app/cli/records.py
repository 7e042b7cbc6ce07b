"""The commands that check, reindex, archive and erase records."""

import json
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from app.cli.support import fail, opened
from app.errors import Broken, listing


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
        fail(f"{checkpoint} is not a checkpoint. Save the reply of GET /v1/audit/checkpoint.")
    with opened() as (services, progress):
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
    if found.expired_predictions:
        typer.echo(f"{found.expired_predictions:,} predictions have expired, each after its keep_days.")
    if found.erasures:
        typer.echo(f"Erasures: {found.erasures:,}. GET /v1/erasures lists their receipts.")
    if found.unfinished_erasures:
        typer.echo(f"Erasures that changed records and have no receipt: {found.unfinished_erasures:,}.")
    if found.is_reindexing:
        typer.echo("The indexes were not checked: they are being rebuilt. `coverset reindex` finishes that.")
    if kept is None:
        typer.echo("Without --checkpoint, a chain that was rewritten or cut short would pass too.")


def reindex() -> None:
    """Build the indexes again from the records. Safe to interrupt, and while the service runs."""
    from app.audit.reindex import reindex

    with opened() as (services, progress):
        reindex(services.backlog, services.settings.idempotency_hours, progress)
    typer.echo("The indexes are rebuilt.")


def archive(
    before: Annotated[
        str, typer.Option(metavar="DATE", help="A date or an RFC 3339 time; UTC unless it says.")
    ],
    to: Annotated[Path, typer.Option(metavar="DIR", file_okay=False, help="The folder for the files.")],
    project: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this one; by default all.")
    ] = None,
) -> None:
    """Move old predictions to Parquet files. Safe to interrupt and to run again."""
    from app.access.callers import LOCAL
    from app.storage.windows import read_moment

    try:
        moment = read_moment(before)
    except ValueError:
        fail("--before must be a date such as 2027-01-31, or a time such as 2027-01-31T09:00:00Z.")
    if moment > datetime.now(UTC):
        fail(f"--before {before} lies in the future, so every prediction would be moved. Give a past time.")
    with opened(needs_room=True) as (services, progress):
        names = services.projects.names() if project is None else [project]
        callers = [services.projects.choose(LOCAL, name) for name in names]
        written = services.archiver.archive(callers, moment, to, progress)
    for path, predictions in written:
        typer.echo(f"{path}: {predictions:,} predictions")
    typer.echo(
        f"Archived {sum(count for _, count in written):,} predictions from before {moment.isoformat()}."
    )


def erase(
    unit: Annotated[str | None, typer.Option(help="The person's unit.")] = None,
    item_id: Annotated[str | None, typer.Option(help="Or the id of the person's item.")] = None,
    archives: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="The folder of the archive files.")
    ] = None,
    project: Annotated[str | None, typer.Option(metavar="NAME", help="Needed if there are several.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count.")] = False,
) -> None:
    """Erase one person from the database and the archive files, and print the receipt. Safe to run again."""
    from app.access.callers import LOCAL
    from app.audit.archive_files import locked
    from app.audit.erasure.files import Folder
    from app.audit.erasure.schemas import Person
    from app.audit.erasure.steps import Erasure
    from app.inputs.documents import validate

    if (unit is None) == (item_id is None):
        fail("give either --unit or --item-id, to say whose records to erase.")
    with opened() as (services, _), locked(archives) if archives else nullcontext():
        person = validate(Person, {"unit": unit, "item_id": item_id})
        if project is None and len(names := services.projects.names()) > 1:
            fail(f"say with --project whose records to search: {listing(names)}.")
        caller = LOCAL if project is None else services.projects.choose(LOCAL, project)
        folder = Folder(services.database, archives) if archives else None
        receipt = services.erasures.erase(caller, person, dry_run, folder)
        if folder and not dry_run:
            folder.remove_replaced()
        typer.echo(json.dumps(receipt, indent=2))
        if strangers := folder and folder.strangers(Erasure(caller, person)):
            files = listing([path.name for path in strangers])
            fail(f"these files hold the identifier too, but this database did not seal them: {files}.")
    if missed := receipt["archives_not_searched"]:
        fail(f"archive files that were not searched: {missed:,}. Give their folder as --archives.")
