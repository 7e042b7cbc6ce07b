"""A calibration's examples and scores, stored in packed chunks."""

import hashlib
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa

from app.access.callers import Caller
from app.calibrating.calibrations.calibration import Calibration
from app.calibrating.tables import calibrations, example_chunks
from app.conformal.batch import Array, Batch, Offer, blocks, draw_type
from app.conformal.thresholds import Sample
from app.inputs import offers, sizes
from app.inputs.layout import Layout
from app.storage import bulk, wiping
from app.storage.engine import Database
from app.storage.formats import FORMATS
from app.storage.packing import from_json, narrowed, packable, to_json, unpack_array, unpack_floats
from app.storage.record_keys import key_aged

FORMAT = "example_chunks/2"
LOCK = "calibrations"
CHUNK_CELLS = 1 << 19
CANDIDATE_BYTES = 20
_chunk = example_chunks.c


class Hashes:
    """The hashes of a calibration's chunks, by which its record covers them."""

    def __init__(self, format_name: str = FORMAT) -> None:
        self._format = FORMATS[format_name]
        self._public, self._personal = hashlib.sha256(), hashlib.sha256()

    def add(self, chunk: Mapping[Any, Any]) -> None:
        for state, columns in zip((self._public, self._personal), self._format, strict=True):
            state.update(msgspec.msgpack.encode([chunk[column] for column in columns]))

    def columns(self) -> dict[str, str | None]:
        """Gives the values for the calibration's row."""
        names = self._personal.hexdigest() if self._format.personal else None
        return {"examples_sha256": self._public.hexdigest(), "names_sha256": names}


def write(
    database: Database, caller: Caller, key: int, layout: Layout, sample: Sample, prints: Array | None
) -> Hashes:
    hashes, offsets, columns = Hashes(), sample.offsets, FORMATS[FORMAT].columns

    def pack(rows: slice) -> tuple[Any, ...]:
        part, scored = sample.examples[rows], slice(offsets[rows.start], offsets[rows.stop])
        assert part.labels is not None
        chunk = (
            key,
            rows.start,
            caller.project,
            len(part),
            sample.scores[scored].astype("<f8").tobytes(),
            sample.inexact[scored].tobytes(),
            packable(part.labels, _label_type(layout)).tobytes(),
            None if part.weights is None else part.weights.astype("<f8").tobytes(),
            None if part.draws is None else part.draws.tobytes(),
            part.offers and offers.pack_scores(part.offers),
            narrowed(part.outputs).data.cast("B"),
            None if prints is None else prints[rows].tobytes(),
            to_json(_texts(part)),
        )
        hashes.add(dict(zip(columns, chunk, strict=True)))
        return chunk

    spans = list(blocks(len(sample.examples), layout.width, CHUNK_CELLS))
    if its_offers := sample.examples.offers:
        spans = list(sizes.steps(CANDIDATE_BYTES * np.array([1 + len(offer.scores) for offer in its_offers])))
    with ThreadPoolExecutor(1) as packer:  # Packs the next chunk while this one is being written.
        packing = packer.submit(pack, spans[0])
        for following in [*spans[1:], None]:
            chunk = packing.result()
            if following:
                packing = packer.submit(pack, following)
            with database.write() as connection:
                bulk.insert(connection, example_chunks, [chunk], columns)
    return hashes


def _texts(examples: Batch) -> dict[str, Any]:
    texts: dict[str, Any] = {name: getattr(examples, name) for name in ("ids", "groups", "units", "erased")}
    if examples.offers:
        texts["candidates"] = [None if o.labels is None else (o.labels, o.answer) for o in examples.offers]
    return texts


def _label_type(layout: Layout) -> str:
    return "?" if layout.score.several_labels else "<i4" if layout.score.names_one_label else "<f8"


def stored_chunks(connection: sa.Connection, key: int, *columns: Any) -> Iterator[sa.RowMapping]:
    """Yields all of a calibration's chunks in order, fetching one at a time."""
    own = _chunk.calibration_key == key
    first_rows = sa.select(_chunk.first_row).where(own).order_by(_chunk.first_row)
    for first_row in connection.scalars(first_rows).all():
        query = sa.select(*columns or _chunk).where(own, _chunk.first_row == first_row)
        yield connection.execute(query).mappings().one()


def count(connection: sa.Connection, key: int) -> int:
    total = sa.select(sa.func.sum(_chunk.examples)).where(_chunk.calibration_key == key)
    return connection.scalar(total) or 0


def discard_unpublished(database: Database, key: int) -> None:
    """Removes this upload's chunks, and any that a crash left behind more than a day ago."""
    stale = key_aged(timedelta(days=1))
    with database.write(lock=LOCK) as connection:
        discarded = connection.execute(
            example_chunks.delete().where(
                (_chunk.calibration_key == key) | (_chunk.calibration_key < stale),
                ~sa.exists().where(calibrations.c.key == _chunk.calibration_key),
            )
        )
        if discarded.rowcount:  # They may name someone whose erasure came too early to see them.
            wiping.note(connection, example_chunks)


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
        texts = from_json(chunk.texts)
        named = texts.pop("candidates", None) or [None] * chunk.examples
        examples = Batch(
            unpack_floats(chunk.outputs, chunk.examples, width) if outputs else np.empty((chunk.examples, 0)),
            labels=unpack_array(chunk.labels, _label_type(layout), layout.width),
            weights=unpack_array(chunk.weights, "<f8"),
            draws=unpack_array(chunk.draws, draws),
            **texts,
        )
        if chunk.candidate_scores:
            pairs = zip(offers.unpack_scores(chunk.candidate_scores), named, strict=True)
            examples.offers = [Offer(scores, *(its_texts or [None])) for scores, its_texts in pairs]
        whole = Sample(np.frombuffer(chunk.scores, "<f8"), np.frombuffer(chunk.inexact, bool), 0, examples)
        start, stop = max(rows.start - chunk.first_row, 0), min(rows.stop - chunk.first_row, chunk.examples)
        scored = slice(*whole.offsets[[start, stop]])
        parts.append((whole.scores[scored], whole.inexact[scored], examples[start:stop]))
    scores, inexact, batches = zip(*parts, strict=True)
    joined = Batch.join(batches)
    return Sample(np.concatenate(scores), np.concatenate(inexact), layout.score.tie_tolerance(joined), joined)
