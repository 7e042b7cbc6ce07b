"""Erasing a person from prediction requests, with their review notes and their traces in the indexes."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa

from app.access.callers import visible
from app.audit.erasure.steps import RECORD_BYTES, TRANSACTION_BYTES, Erasure, Overtaken, Step
from app.audit.removal import SIZE
from app.feedback.tables import outcomes, reviews
from app.serving.ids import format_prediction_id, parse_prediction_id
from app.serving.indexes import items
from app.serving.predictions.stored import joined_texts
from app.serving.tables import requests
from app.storage import idempotency, wiping
from app.storage.bulk import batches, one_of
from app.storage.engine import Database
from app.storage.packing import from_json, to_json
from app.storage.record_keys import MAX_KEY
from app.storage.redaction import Values
from app.storage.tables import idempotency as claims

KEYS_AT_ONCE = 200
Places = dict[int, list[int]]
"""The positions of a person's predictions, by the key of their request."""


def find(database: Database, erasure: Erasure) -> Places:
    caller, person, found = erasure.caller, erasure.person, Places()
    with database.read() as connection:
        keys = items.candidates(connection, caller, person.field, [person.name], range(MAX_KEY))[::-1]
    query = sa.select(*requests.c["key", "items", "item_ids", "item_units"]).where(visible(caller, requests))
    for start in range(0, len(keys), KEYS_AT_ONCE):
        with database.read() as connection:
            some = one_of(connection, requests.c.key, keys[start : start + KEYS_AT_ONCE].tolist())
            for row in connection.execute(query.where(some).order_by(requests.c.key)).mappings():
                if positions := positions_in(erasure, row):
                    found[row["key"]] = positions
    return found


def _listed(request: Values, column: str, entry: Any = Any) -> list[Any]:
    return joined_texts([request[column]], [request["items"]], entry) or [None] * request["items"]


def positions_in(erasure: Erasure, request: Values) -> list[int]:
    """Finds the person's items in a request. The erasure learns of them, to find their copies by."""
    name, units = erasure.person.name, _listed(request, "item_units")
    names = _listed(request, items.FIELDS[erasure.person.field])
    positions = [position for position, found in enumerate(names) if found == name]
    erasure.prediction_ids.update(format_prediction_id(request["key"], position) for position in positions)
    erasure.units.update(units[position] for position in positions if units[position] is not None)
    return positions


def changes_to(erasure: Erasure, request: Values, positions: Sequence[int]) -> dict[str, Any]:
    """Gives the new values of a request's personal columns."""
    ids, units, erased = (_listed(request, f"item_{name}") for name in ("ids", "units", "erased"))
    metadata = _listed(request, "item_metadata", msgspec.Raw)
    for position in positions:
        # Recalibration takes an item's id for its unit, if it has no other.
        units[position] = erasure.stand_ins[ids[position] if units[position] is None else units[position]]
        ids[position], metadata[position], erased[position] = None, None, True
    columns = {"item_ids": ids, "item_units": units, "item_metadata": metadata, "item_erased": erased}
    if request["item_candidates"]:
        offered = enumerate(_listed(request, "item_candidates", msgspec.Raw))
        columns["item_candidates"] = [None if erased[position] else labels for position, labels in offered]
    return {name: to_json(values) for name, values in columns.items()} | {"idempotency": None}


def steps(database: Database, erasure: Erasure, places: Places) -> Iterator[Step]:
    with database.read() as connection:
        query = sa.select(requests.c.key, SIZE + RECORD_BYTES).where(
            one_of(connection, requests.c.key, places)
        )
        sizes = connection.execute(query.order_by(requests.c.key)).all()
    for rows in batches(sizes, lambda row: row[1], TRANSACTION_BYTES):
        some = {key: places[key] for key, _ in rows}
        with database.read() as connection:
            notes = len(notes_on(connection, some))
        counts = {"predictions": sum(map(len, some.values())), "review_notes": notes}
        yield Step(counts, sum(size for _, size in rows), partial(_apply, erasure, some, notes))


def _apply(erasure: Erasure, places: Places, notes: int, connection: sa.Connection) -> None:
    project, entries = erasure.caller.project, []
    for key, positions in places.items():
        request = connection.execute(requests.select().where(requests.c.key == key)).mappings().first()
        if request is None or positions_in(erasure, request) != positions:
            raise Overtaken
        erasure.redactor.update(connection, requests, request, changes_to(erasure, request, positions))
        for field, column in items.FIELDS.items():
            listed = _listed(request, column)
            names = [listed[position] for position in positions]
            entries.append(items.entries_of(project, field, names, np.full(len(names), key)))
            if request["idempotency"]:
                _forget_key(connection, request, names)
    items.remove_entries(connection, np.concatenate(entries))
    erase_feedback(connection, erasure, places, notes)


def _forget_key(connection: sa.Connection, request: Values, names: Sequence[str | None]) -> None:
    """A claim stays, so that a retry is not stored again, unless its Idempotency-Key was the identifier."""
    sender = request["project"], request["predictor"], request["created_by"]
    claimed = request["idempotency"][: idempotency.HALF]
    if any(
        idempotency.idempotency_digest(n.encode(), *sender, ()).startswith(claimed) for n in set(names) if n
    ):
        connection.execute(claims.delete().where(claims.c.digest == claimed))
        wiping.note(connection, claims)


def notes_on(connection: sa.Connection, places: Places) -> list[sa.RowMapping]:
    return _reviews_with(connection, places, reviews.c.note.is_not(None))


def _reviews_with(connection: sa.Connection, places: Places, condition: Any) -> list[sa.RowMapping]:
    noted = reviews.select().where(one_of(connection, reviews.c.request_key, places), condition)
    return [
        row for row in connection.execute(noted).mappings() if row["position"] in places[row["request_key"]]
    ]


def erase_feedback(connection: sa.Connection, erasure: Erasure, places: Places, notes: int) -> None:
    """Erases these predictions' notes and answers' texts, and the digests of the bodies that brought them."""
    if len(notes_on(connection, places)) != notes:
        raise Overtaken
    for review in _reviews_with(
        connection, places, reviews.c.note.is_not(None) | reviews.c.answer.is_not(None)
    ):
        erasure.redactor.update(connection, reviews, review, {"note": None, "answer": None})
    named = one_of(connection, outcomes.c.request_key, places), outcomes.c.answers.is_not(None)
    for row in connection.execute(outcomes.select().where(*named)).mappings().all():
        pairs = zip(from_json(row["labels"]), from_json(row["answers"]), strict=True)
        answers = to_json([None if entry[0] in places[row["request_key"]] else text for entry, text in pairs])
        if answers != row["answers"]:
            erasure.redactor.update(connection, outcomes, row, {"answers": answers})
    idempotency.forget_bodies(connection, erasure.caller.project, sorted(places))


def unerased(connection: sa.Connection, prediction_ids: Iterable[str]) -> set[str]:
    """Gives those of these predictions that are on record, and have not been erased."""
    addresses = {name: address for name in prediction_ids if (address := parse_prediction_id(name))}
    own = one_of(connection, requests.c.key, {key for key, _ in addresses.values()})
    found = connection.execute(sa.select(*requests.c["key", "item_erased"]).where(own))
    marks = {key: from_json(listed or "[]") for key, listed in found}
    return {
        name for name, (key, at) in addresses.items() if key in marks and not any(marks[key][at : at + 1])
    }
