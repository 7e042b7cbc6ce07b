"""Keeps a folder of Parquet the same as the service's records, with one subfolder for each day."""

import shutil
from datetime import date, timedelta
from pathlib import Path

from tqdm import tqdm

from coverset_client.clients import Client

# Readers of Parquet pass over a name that starts with an underscore. Only a folder with this file is ours.
VERSION = "_coverset_version"


def update(client: Client, folder: Path, predictor: str | None) -> None:
    # Versions are read before the records, so a change that comes in between is fetched the next time.
    wanted = {folder / f"day={date.fromisoformat(day.day)}": day for day in client.prediction_days(predictor)}
    if predictor and not wanted:
        client.predictor(predictor)  # A mistyped name must not empty the folder.
    held = {file.parent: file.read_text() for file in folder.glob(f"day=*/{VERSION}")}
    folder.mkdir(parents=True, exist_ok=True)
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
