"""Erasing a person from archive files. A new file is sealed in the old one's place before that is removed."""

from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute
import sqlalchemy as sa

from app.access.callers import append, visible
from app.audit import archive_files
from app.audit.archive_files import SCHEMA, Packed
from app.audit.erasure import predictions
from app.audit.erasure.predictions import Places
from app.audit.erasure.steps import TRANSACTION_BYTES, Erasure, Step
from app.audit.verify.checks import checking, count
from app.audit.verify.removals import check_file
from app.errors import Broken
from app.serving.ids import parse_prediction_id
from app.serving.tables import archives, is_current_archive, requests
from app.storage.engine import Database
from app.storage.formats import FORMATS, format_of, table_of
from app.storage.packing import from_json, to_json
from app.storage.record_keys import new_keys
from app.storage.redaction import Values, salted
from app.storage.tables import DEFAULT_PROJECT


class Folder:
    """The archive files in one folder, whose lock the caller holds."""

    def __init__(self, database: Database, path: Path) -> None:
        self._database, self.path = database, path

    def current(self, erasure: Erasure) -> list[sa.Row[Any]]:
        """The project's archives whose files are here."""
        query = archives.select().where(visible(erasure.caller, archives), is_current_archive)
        return [row for row in self._database.rows(query) if (self.path / row.file).is_file()]

    def find(self, erasure: Erasure) -> list[tuple[sa.Row[Any], Places]]:
        found = ((archive, _places(erasure, self.path / archive.file)) for archive in self.current(erasure))
        return [(archive, places) for archive, places in found if places]

    def strangers(self, erasure: Erasure) -> list[Path]:
        """The files that hold the identifier, and that this database knows nothing of."""
        known = {row.file for row in self._database.rows(sa.select(archives.c.file))}
        unknown = (path for path in sorted(self.path.glob("*.parquet")) if path.name not in known)
        return [path for path in unknown if _places(erasure, path)]

    def remove_replaced(self) -> None:
        """Removes each file whose replacement is here. That also finishes a run that was cut off."""
        found = self._database.rows(
            sa.select(*archives.c["key", "file", "replaces"]).order_by(archives.c.key.desc())
        )
        heirs: dict[int, str] = {}
        for row in found:
            newest = heirs.get(row.key, row.file)
            if row.replaces:
                heirs[row.replaces] = newest
            if newest != row.file and (self.path / row.file).exists() and (self.path / newest).is_file():
                archive_files.remove(self.path / row.file)

    def step(self, erasure: Erasure, archive: sa.Row[Any], places: Places, dry_run: bool) -> Step:
        with self._database.read() as connection:
            notes = len(predictions.notes_on(connection, places))
        counts = {"archived_predictions": sum(map(len, places.values())), "review_notes": notes}
        if dry_run:
            return Step(counts, 0, lambda _: None)
        check_file(self.path / archive.file, archive)  # Or the new file would cover up a change to the old.
        changed: list[tuple[Values, Values]] = []
        tables = (
            _erased(erasure, table, places, changed)
            for table in archive_files.pieces(self.path / archive.file)
        )
        with archive_files.draft(self.path, tables) as draft:
            summary = archive_files.read_back(draft)
            path = archive_files.publish(draft, [archive.first_key, archive.last_key], summary)

        def apply(connection: sa.Connection) -> None:
            if not count(connection, archives, archives.c.key == archive.key, is_current_archive):
                raise Broken(f"another command has replaced {archive.file}, in a copy of this folder")
            for old, new in changed:
                erasure.redactor.seal(connection, requests, old, new)
            same = {name: archive._mapping[name] for name in ("first_key", "last_key", "request_keys")}
            key = new_keys(after=archive.key).start
            append(
                connection,
                erasure.caller,
                archives,
                key,
                file=path.name,
                replaces=archive.key,
                **same,
                **summary._asdict(),
            )
            predictions.erase_feedback(connection, erasure, places, notes)

        return Step(counts, TRANSACTION_BYTES, apply)


def _places(erasure: Erasure, path: Path) -> Places:
    person, places = erasure.person, Places()
    with checking(f"the archive file {path}"):
        for table in archive_files.pieces(path, ["id", "item_id", "unit"]):
            for row in table.filter(pyarrow.compute.equal(table[person.field], person.name)).to_pylist():
                key, position = parse_prediction_id(row["id"]) or (0, 0)
                places.setdefault(key, []).append(position)
                erasure.prediction_ids.add(row["id"])
                erasure.units |= {row["unit"]} - {None}
    return places


def _erased(erasure: Erasure, table: Any, places: Places, changed: list[tuple[Values, Values]]) -> Any:
    """Gives a piece of a file without the person, and adds each changed record, old and new, to `changed`."""
    addresses = [parse_prediction_id(name) or (0, 0) for name in table["id"].to_pylist()]
    if not any(key in places for key, _ in addresses):
        return table
    rows = table.to_pylist()
    for row, (key, position) in zip(rows, addresses, strict=True):
        if key in places and position == 0:
            old = _unpacked(row["record"], row["personal"])
            new = old | salted(predictions.changes_to(erasure, old, places[key]))
            form = FORMATS[format_of(requests.name, new)]
            row["record"], row["personal"] = Packed.of(*([new[column] for column in part] for part in form))
            changed.append((old, new))
        if position in places.get(key, ()):
            kept = {k: v for k, v in from_json(row["input"]).items() if k not in ("id", "unit", "metadata")}
            gone: dict[str, None] = {"note": None}
            if "candidates" in kept:
                kept["candidates"] = [candidate | {"label": None} for candidate in kept["candidates"]]
                row.update(set=to_json([None] * row["size"]), best_guess=None, label=None)
                gone["label"] = None
            review = row["review"] and to_json(from_json(row["review"]) | gone)
            row.update(item_id=None, unit=None, input=to_json(kept), review=review, erased=True)
    return pa.Table.from_pylist(rows, SCHEMA)


def _unpacked(public: bytes, personal: bytes | None) -> dict[str, Any]:
    """The numbers of a record's values tell its format."""
    parts = msgspec.msgpack.decode(public), msgspec.msgpack.decode(personal) if personal else []
    form = next(
        form
        for name, form in FORMATS.items()
        if table_of(name) == requests.name and [*map(len, form)] == [*map(len, parts)]
    )
    absent = dict.fromkeys(requests.c.keys()) | {"project": DEFAULT_PROJECT}
    return absent | dict(zip(form.columns, parts[0] + parts[1], strict=True))
