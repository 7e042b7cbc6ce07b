"""A calibration's examples and scores, stored in packed chunks."""

import hashlib
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa

from app.calibrations.calibration import Calibration
from app.calibrations.tables import calibrations, example_chunks
from app.conformal.batch import Batch, blocks
from app.conformal.thresholds import Sample
from app.db import bulk
from app.db.engine import Database
from app.db.keys import key_at
from app.db.packing import from_json, narrowed, to_json, unpack_floats
from app.inputs.layout import Layout

CHUNK_CELLS = 1 << 19
_chunk = example_chunks.c


def _label_type(layout: Layout) -> str:
    return "<i4" if layout.classes else "<f8"


def write(database: Database, key: int, layout: Layout, examples: Batch, sample: Sample) -> str:
    """Stores the chunks, and returns the SHA-256 of them all."""
    state = hashlib.sha256()
    for rows in blocks(len(examples), layout.width, CHUNK_CELLS):
        part = examples[rows]
        assert part.labels is not None
        chunk = (
            key,
            rows.start,
            len(part),
            sample.scores[rows].astype("<f8").tobytes(),
            sample.inexact[rows].tobytes(),
            part.labels.astype(_label_type(layout)).tobytes(),
            to_json({"ids": part.ids, "groups": part.groups, "units": part.units}),
            narrowed(part.outputs).tobytes(),
        )
        state.update(msgspec.msgpack.encode(chunk))
        with database.write() as connection:
            bulk.insert(connection, example_chunks, [chunk])
    return state.hexdigest()


def count(connection: sa.Connection, key: int) -> int:
    return (
        connection.scalar(sa.select(sa.func.sum(_chunk.examples)).where(_chunk.calibration_key == key)) or 0
    )


def discard_unpublished(database: Database, key: int) -> None:
    """Removes this upload's chunks, and any that a crash left behind more than a day ago."""
    stale = key_at(datetime.now(UTC) - timedelta(days=1))
    with database.write(lock="calibrations") as connection:
        connection.execute(
            example_chunks.delete().where(
                (_chunk.calibration_key == key) | (_chunk.calibration_key < stale),
                ~sa.exists().where(calibrations.c.key == _chunk.calibration_key),
            )
        )


def _chunks(
    database: Database, calibration: Calibration, columns: list[Any], rows: slice
) -> Iterator[sa.Row[Any]]:
    """The chunks that hold these rows, fetched one at a time."""
    row, stop, _ = rows.indices(calibration.examples)
    while row < stop:
        query = sa.select(_chunk.first_row, _chunk.examples, *columns)
        query = query.where(_chunk.calibration_key == calibration.key, _chunk.first_row <= row)
        with database.read() as connection:
            chunk = connection.execute(query.order_by(_chunk.first_row.desc()).limit(1)).first()
        if chunk is None or chunk.first_row + chunk.examples <= row:
            raise LookupError(f"example {row} of {calibration.id} is missing from the database")
        yield chunk
        row = chunk.first_row + chunk.examples


def read(database: Database, calibration: Calibration, rows: slice) -> tuple[Batch, list[float]]:
    """These examples, and their scores."""
    layout, parts, scores = calibration.layout, [], []
    for chunk in _chunks(
        database, calibration, [_chunk.scores, _chunk.labels, _chunk.texts, _chunk.outputs], rows
    ):
        outputs = unpack_floats(chunk.outputs, chunk.examples * layout.width).reshape(-1, layout.width)
        part = Batch(outputs, np.frombuffer(chunk.labels, _label_type(layout)), **from_json(chunk.texts))
        wanted = slice(max(rows.start - chunk.first_row, 0), rows.stop - chunk.first_row)
        parts.append(part[wanted])
        scores += np.frombuffer(chunk.scores, "<f8")[wanted].tolist()
    return Batch.join(parts), scores


def read_sample(database: Database, calibration: Calibration) -> Sample:
    chunks = list(_chunks(database, calibration, [_chunk.scores, _chunk.inexact], slice(None)))
    return Sample(
        np.frombuffer(b"".join(chunk.scores for chunk in chunks), "<f8"),
        np.frombuffer(b"".join(chunk.inexact for chunk in chunks), bool),
        calibration.recipe.score.tolerance,
    )
