"""A calibration's examples and scores, stored in packed chunks."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa

from app.calibrating.calibrations.calibration import Calibration
from app.calibrating.tables import calibrations, example_chunks
from app.conformal.batch import Array, Batch, blocks, draw_type
from app.conformal.thresholds import Sample
from app.inputs.layout import Layout
from app.storage import bulk
from app.storage.engine import Database
from app.storage.formats import FORMATS, covered_values
from app.storage.packing import from_json, narrowed, packable, to_json, unpack_array, unpack_floats
from app.storage.record_keys import key_at

CHUNK_CELLS = 1 << 19
_chunk = example_chunks.c


def write(database: Database, key: int, layout: Layout, sample: Sample, prints: Array | None) -> str:
    """Stores the chunks, and returns the SHA-256 of them all."""
    state, offsets = hashlib.sha256(), sample.offsets

    def pack(rows: slice) -> tuple[Any, ...]:
        part, scored = sample.examples[rows], slice(offsets[rows.start], offsets[rows.stop])
        assert part.labels is not None
        chunk = (
            key,
            rows.start,
            len(part),
            sample.scores[scored].astype("<f8").tobytes(),
            sample.inexact[scored].tobytes(),
            packable(part.labels, _label_type(layout)).tobytes(),
            None if part.weights is None else part.weights.astype("<f8").tobytes(),
            None if part.draws is None else part.draws.tobytes(),
            None if prints is None else prints[rows].tobytes(),
            to_json({"ids": part.ids, "groups": part.groups, "units": part.units}),
            narrowed(part.outputs).data.cast("B"),
        )
        state.update(msgspec.msgpack.encode(chunk))
        return chunk

    spans = list(blocks(len(sample.examples), layout.width, CHUNK_CELLS))
    with ThreadPoolExecutor(1) as packer:  # Packs the next chunk while this one is being written.
        packing = packer.submit(pack, spans[0])
        for following in [*spans[1:], None]:
            chunk = packing.result()
            if following:
                packing = packer.submit(pack, following)
            with database.write() as connection:
                bulk.insert(connection, example_chunks, [chunk], FORMATS["example_chunks"])
    return state.hexdigest()


def _label_type(layout: Layout) -> str:
    return "?" if layout.score.several_labels else "<i4" if layout.classes else "<f8"


def sha256_of_stored(connection: sa.Connection, key: int, format_name: str) -> str:
    state, own = hashlib.sha256(), _chunk.calibration_key == key
    first_rows = sa.select(_chunk.first_row).where(own).order_by(_chunk.first_row)
    for first_row in connection.scalars(first_rows).all():
        chunk = connection.execute(sa.select(example_chunks).where(own, _chunk.first_row == first_row)).one()
        state.update(msgspec.msgpack.encode(covered_values(format_name, chunk)))
    return state.hexdigest()


def count(connection: sa.Connection, key: int) -> int:
    total = sa.select(sa.func.sum(_chunk.examples)).where(_chunk.calibration_key == key)
    return connection.scalar(total) or 0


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


def chunks(database: Database, key: int, rows: range, outputs: bool = True) -> Iterator[sa.Row[Any]]:
    """Yields the chunks that hold these rows, fetching one at a time."""
    columns = [column for column in _chunk if outputs or column is not _chunk.outputs]
    row = rows.start
    while row < rows.stop:
        query = sa.select(*columns).where(_chunk.calibration_key == key, _chunk.first_row <= row)
        chunk = database.first(query.order_by(_chunk.first_row.desc()).limit(1))
        if chunk is None or chunk.first_row + chunk.examples <= row:
            raise LookupError(f"example {row} is missing from the database")
        yield chunk
        row = chunk.first_row + chunk.examples


def read(database: Database, calibration: Calibration, rows: range, outputs: bool = True) -> Sample:
    """Returns these examples with their scores. Fitting needs no `outputs`, which are most of the bytes."""
    layout, width, parts = calibration.layout, calibration.layout.width, []
    # The tie tolerance of a number follows from its outputs, which are only a column or two.
    outputs = outputs or layout.score.task == "regression"
    draws = draw_type(layout.procedure.example_draws)
    for chunk in chunks(database, calibration.key, rows, outputs):
        examples = Batch(
            unpack_floats(chunk.outputs, chunk.examples, width) if outputs else np.empty((chunk.examples, 0)),
            labels=unpack_array(chunk.labels, _label_type(layout), layout.width),
            weights=unpack_array(chunk.weights, "<f8"),
            draws=unpack_array(chunk.draws, draws),
            **from_json(chunk.texts),
        )
        whole = Sample(np.frombuffer(chunk.scores, "<f8"), np.frombuffer(chunk.inexact, bool), 0, examples)
        start, stop = max(rows.start - chunk.first_row, 0), min(rows.stop - chunk.first_row, chunk.examples)
        scored = slice(*whole.offsets[[start, stop]])
        parts.append((whole.scores[scored], whole.inexact[scored], examples[start:stop]))
    scores, inexact, batches = zip(*parts, strict=True)
    joined = Batch.join(batches)
    return Sample(np.concatenate(scores), np.concatenate(inexact), layout.score.tie_tolerance(joined), joined)
