"""Keeps a folder of Parquet the same as the service's records, with one subfolder for each day."""

import json
import shutil
from datetime import date, timedelta
from pathlib import Path

from tqdm import tqdm

from coverset_client.clients import Client
from coverset_client.errors import UnusableInput

# Readers of Parquet pass over a name that starts with an underscore. Only a folder with this file is ours.
VERSION = "_coverset_version"
SOURCE = "_coverset_source"


def update(client: Client, folder: Path, predictor: str | None) -> None:
    # Versions are read before the records, so a change that comes in between is fetched the next time.
    wanted = {folder / f"day={date.fromisoformat(day.day)}": day for day in client.prediction_days(predictor)}
    if predictor and not wanted:
        client.predictor(predictor)  # A mistyped name must not empty the folder.
    _check_source(folder, {"url": client.url, "project": client.project, "predictor": predictor})
    held = {file.parent: file.read_text() for file in folder.glob(f"day=*/{VERSION}")}
    for place in (gone := held.keys() - wanted.keys()):
        shutil.rmtree(place)
    stale = {place: day for place, day in wanted.items() if held.get(place) != day.version}
    with tqdm(total=sum(day.predictions for day in stale.values()), unit=" rows", disable=None) as progress:
        for place, day in stale.items():
            place.mkdir(exist_ok=True)
            (place / VERSION).write_text("")
            since = date.fromisoformat(day.day)
            until = since + timedelta(days=1)
            client.export(place / "predictions.parquet", predictor=predictor, since=since, until=until)
            (place / VERSION).write_text(day.version)
            progress.update(day.predictions)
    print(f"Days: {len(stale):,} written, {len(wanted) - len(stale):,} unchanged, {len(gone):,} removed.")


def _check_source(folder: Path, source: dict[str, str | None]) -> None:
    """A forgotten option must not replace one team's or predictor's copy with another's."""
    folder.mkdir(parents=True, exist_ok=True)
    note, text = folder / SOURCE, json.dumps(source)
    if not note.exists():
        note.write_text(text)
    elif note.read_text() != text:
        raise UnusableInput(
            f"{folder} is a copy of {note.read_text()}. Use another folder; or, to replace it, delete {note}."
        )
