"""Erasing a person from the examples of calibrations, and from the fingerprints of comparisons."""

import os
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

import numpy as np
import sqlalchemy as sa

from app.access.callers import visible
from app.audit.erasure import predictions
from app.audit.erasure.steps import RECORD_BYTES, Erasure, Overtaken, Step, new_stand_in
from app.calibrating.calibrations import examples, fingerprints
from app.calibrating.calibrations.fingerprints import PRINT
from app.calibrating.tables import calibrations, comparisons, example_chunks
from app.serving.ids import parse_prediction_id
from app.storage import idempotency, wiping
from app.storage.engine import Database, is_sqlite
from app.storage.formats import FORMATS
from app.storage.packing import from_json, to_json
from app.storage.redaction import Values

# Each name is a search of its own through the examples. Past this many, every chunk is decoded instead.
MAX_NAMES = 20
_chunk = example_chunks.c

Texts = dict[str, list[Any]]
"""A chunk's `texts`, with a list for each of ids, units and erased."""


def unsearched(connection: sa.Connection, erasure: Erasure) -> list[int]:
    keys = connection.scalars(sa.select(calibrations.c.key).where(visible(erasure.caller, calibrations)))
    return [key for key in keys if key not in erasure.searched]


def steps(database: Database, erasure: Erasure) -> Iterator[Step]:
    with database.read() as connection:
        # One that held something is searched again, since its step may have been rolled back.
        keys = [key for key, held in erasure.searched.items() if held] + unsearched(connection, erasure)
    for key in keys:
        with database.read() as connection:
            step = _calibration(connection, erasure, key)
        erasure.searched[key] = step is not None
        if step:
            yield step
    for (key,) in database.rows(sa.select(comparisons.c.key).where(visible(erasure.caller, comparisons))):
        with database.read() as connection:
            step = _comparison(connection, erasure, key)
        if step:
            yield step


def discard_unpublished(connection: sa.Connection, erasure: Erasure) -> None:
    """Removes the person's chunks of uploads that are unfinished, or that a crash cut off."""
    keys = sa.select(_chunk.calibration_key).where(
        _chunk.calibration_key.not_in(sa.select(calibrations.c.key))
    )
    own = _chunk.calibration_key.in_(connection.scalars(keys).all()), visible(erasure.caller, example_chunks)
    if connection.execute(
        example_chunks.delete().where(*own, _mentions(connection, [erasure.person.name]))
    ).rowcount:
        wiping.note(connection, example_chunks)


def _mentions(connection: sa.Connection, names: Collection[str]) -> Any:
    place = sa.func.instr if is_sqlite(connection) else sa.func.strpos
    if len(names) > MAX_NAMES:
        return sa.true()
    return sa.or_(sa.false(), *(place(_chunk.texts, to_json(name)) > 0 for name in names))


def _texts_with(connection: sa.Connection, key: int, names: Collection[str]) -> dict[int, Texts]:
    """Reads the chunks that may hold one of these names, by their first rows."""
    query = sa.select(*_chunk["first_row", "examples", "texts"]).where(_chunk.calibration_key == key)
    found = {}
    for first_row, count, packed in connection.execute(query.where(_mentions(connection, names))):
        texts = from_json(packed)
        found[first_row] = texts | {
            name: texts.get(name) or [None] * count for name in ("ids", "units", "erased")
        }
    return found


def _rows(chunks: dict[int, Texts]) -> Iterator[tuple[int, int, Any, Any]]:
    for first_row, texts in chunks.items():
        for row, (its_id, unit) in enumerate(zip(texts["ids"], texts["units"], strict=True)):
            yield first_row, row, its_id, unit


def _persons_rows(connection: sa.Connection, erasure: Erasure, chunks: dict[int, Texts]) -> list[Any]:
    """An example that recalibration copied has its prediction's id, and its unit or else its item's id."""
    name, is_by_unit, sure, likely = erasure.person.name, erasure.person.field == "unit", [], []
    for found in _rows(chunks):
        *_, its_id, unit = found
        if its_id in erasure.prediction_ids or (its_id == name and not is_by_unit):
            sure.append(found)
        elif unit == name and (is_by_unit or parse_prediction_id(its_id or "")):
            likely.append(found)
    # If its prediction is on record and is not the person's, then a unit and an item merely share a name.
    others = predictions.unerased(connection, (its_id for *_, its_id, _ in likely if its_id))
    return sure + [found for found in likely if found[2] not in others]


def _calibration(connection: sa.Connection, erasure: Erasure, key: int) -> Step | None:
    chunks = _texts_with(connection, key, erasure.units | {erasure.person.name})
    if not (found := _persons_rows(connection, erasure, chunks)):
        return None
    units = {unit for *_, unit in found if unit is not None}
    chunks = _texts_with(connection, key, units) | chunks
    erased: dict[int, list[int]] = {}
    for first_row, row, its_id, _ in found:
        if not chunks[first_row]["erased"][row]:
            erased.setdefault(first_row, []).append(row)
            chunks[first_row]["ids"][row] = None if its_id is None else new_stand_in()
            chunks[first_row]["erased"][row] = True
            if offered := chunks[first_row].get("candidates"):
                offered[row] = None
    # A threshold depends on which rows share a unit, so a unit keeps its name until all its rows are erased.
    sharing = [(first_row, row, unit) for first_row, row, _, unit in _rows(chunks) if unit in units]
    kept = {unit for first_row, row, unit in sharing if not chunks[first_row]["erased"][row]}
    for first_row, row, unit in sharing:
        if unit not in kept:
            erased.setdefault(first_row, [])
            chunks[first_row]["units"][row] = erasure.stand_ins[unit]
    if not erased:
        return None
    stored = connection.execute(calibrations.select().where(calibrations.c.key == key)).mappings().one()
    return _rewrite(
        connection, erasure, stored, {first: (chunks[first], rows) for first, rows in erased.items()}
    )


def _rewrite(
    connection: sa.Connection, erasure: Erasure, stored: Values, erased: dict[int, tuple[Texts, list[int]]]
) -> Step:
    """Hashes the chunks as they are and as they will be. `erased` has the new texts, and the rows that go."""
    is_old, key, changed = stored["salt"] is None, stored["key"], dict[int, dict[str, Any]]()
    before, after = examples.Hashes(example_chunks.name if is_old else examples.FORMAT), examples.Hashes()
    # The numbers are most of the bytes, and only version 1 hashes them together with the names.
    form = FORMATS[examples.FORMAT]
    needed = form.columns if is_old else ("first_row", *form.personal)
    for found in examples.stored_chunks(connection, key, *_chunk[needed]):
        chunk: dict[Any, Any] = dict.fromkeys(form.columns) | dict(found)
        before.add(chunk)
        if (first_row := chunk["first_row"]) in erased:
            texts, rows = erased[first_row]
            lists = {name: v if v and v.count(None) < len(v) else None for name, v in texts.items()}
            changed[first_row] = {"texts": to_json(lists), "fingerprints": _blurred(erasure, chunk, rows)}
        after.add(chunk | changed.get(first_row, {}))
    unread = {} if is_old else {"examples_sha256": stored["examples_sha256"]}
    old = {**stored, **before.columns(), **unread}
    changes = {**after.columns(), **unread, "digest": None}

    def apply(connection: sa.Connection) -> None:
        _check_unchanged(connection, calibrations, stored)
        erasure.redactor.update(connection, calibrations, old, changes)
        for first_row, values in changed.items():
            own = _chunk.calibration_key == key, _chunk.first_row == first_row
            connection.execute(example_chunks.update().where(*own).values(values))
        idempotency.forget_bodies(connection, erasure.caller.project, [key])
        wiping.note(connection, example_chunks)
        wiping.note(connection, calibrations)

    counts = {"calibrations": 1, "examples": sum(len(rows) for _, rows in erased.values())}
    return Step(counts, sum(RECORD_BYTES + len(values["texts"]) for values in changed.values()), apply)


def _blurred(erasure: Erasure, chunk: Values, rows: list[int]) -> bytes | None:
    """Gives a chunk's fingerprints, with random ones for these rows."""
    if chunk["fingerprints"] is None:
        return None
    prints = np.frombuffer(chunk["fingerprints"], PRINT).copy()
    erasure.fingerprints.update(prints[rows].tolist())
    prints[rows] = np.frombuffer(os.urandom(PRINT.itemsize * len(rows)), PRINT)
    return prints.tobytes()


def _comparison(connection: sa.Connection, erasure: Erasure, key: int) -> Step | None:
    person = erasure.person
    unwanted = {
        "unit_fingerprints": fingerprints.of_texts([person.name] if person.field == "unit" else []),
        "fingerprints": np.array(list(erasure.fingerprints), PRINT),
    }
    if not any(map(len, unwanted.values())):
        return None
    stored = connection.execute(comparisons.select().where(comparisons.c.key == key)).mappings().one()
    held = {column: np.frombuffer(stored[column], PRINT) for column in unwanted}
    changes = {
        column: prints[~np.isin(prints, unwanted[column])].tobytes() for column, prints in held.items()
    }
    if all(stored[column] == value for column, value in changes.items()):
        return None
    size = RECORD_BYTES + sum(map(len, changes.values()))
    return Step({"comparisons": 1}, size, partial(_change_comparison, erasure, stored, changes))


def _change_comparison(erasure: Erasure, stored: Values, changes: Values, connection: sa.Connection) -> None:
    _check_unchanged(connection, comparisons, stored)
    erasure.redactor.update(connection, comparisons, stored, changes)
    idempotency.forget_bodies(connection, erasure.caller.project, [stored["key"]])


def _check_unchanged(connection: sa.Connection, table: sa.Table, stored: Values) -> None:
    if connection.scalar(sa.select(table.c.salt).where(table.c.key == stored["key"])) != stored["salt"]:
        raise Overtaken
