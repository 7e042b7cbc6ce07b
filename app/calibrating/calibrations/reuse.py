"""Noticing labels that have already chosen a threshold, and now help to choose a score."""

from typing import Any

import sqlalchemy as sa

from app.access.callers import Caller
from app.access.ownership import visible
from app.calibrating.calibrations import fingerprints
from app.calibrating.calibrations.calibration import unpack_recipe
from app.calibrating.calibrations.schemas import Notice
from app.calibrating.calibrations.tables import calibrations, example_chunks
from app.conformal.batch import Array
from app.conformal.scores import Score
from app.errors import listing
from app.storage.engine import Database


def of_model(caller: Caller, model_version: str | None, table: sa.Table = calibrations) -> list[Any]:
    """The conditions on a caller's calibrations or comparisons of one model; with None, of any."""
    return [
        visible(caller, table),
        *([] if model_version is None else [table.c.model_version == model_version]),
    ]


def labels_reused(
    database: Database, caller: Caller, model: str, prints: list[Array], score: Score | None
) -> list[Notice]:
    """A warning if this model's calibrations hold any of these examples, under any score but `score`."""
    if not prints:
        return []
    named = sa.select(example_chunks.c.fingerprints).where(example_chunks.c.fingerprints.is_not(None))
    columns = calibrations.c["key", "id", "recipe"]
    with database.read() as connection:
        earlier = connection.execute(sa.select(*columns).where(*of_model(caller, model))).all()
    found = []
    for calibration in earlier:
        # Moving to a score's newest version is not a choice among scores.
        if score is None or unpack_recipe(calibration.recipe)[0].score.newest() != score.newest():
            with database.read() as connection:
                known = b"".join(
                    connection.scalars(named.where(example_chunks.c.calibration_key == calibration.key))
                )
            if any(fingerprints.among(some, known).any() for some in prints):
                found.append(calibration.id)
    if not found:
        return []
    message = (
        f"Some of these examples are also in {listing(sorted(found))}. Choosing a score on calibration "
        "labels voids the guarantee: compare on development data, then calibrate on fresh examples."
    )
    return [{"code": "labels_reused", "message": message}]
