"""Reading recorded predictions by key."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from app.access.callers import Caller, visible
from app.calibrating.calibrations.service import Calibrations
from app.errors import Refusal, quote
from app.serving.ids import parse_prediction_id
from app.serving.predictions.stored import Stored
from app.serving.predictors.service import Predictors
from app.serving.tables import archives, expiries, is_current_archive, requests
from app.storage.bulk import one_of
from app.storage.engine import Database
from app.storage.packing import unpack_keys

MAX_CHUNK_BYTES = 8 << 20


class Reader:
    def __init__(self, database: Database, calibrations: Calibrations, predictors: Predictors) -> None:
        self._database = database
        self._calibrations = calibrations
        self._predictors = predictors

    def one(self, caller: Caller, prediction_id: str) -> Stored:
        if address := parse_prediction_id(prediction_id):
            key, position = address
            for stored in self.unpack(self.rows([key], visible(caller, requests))):
                if position < len(stored):
                    return stored[position : position + 1]
        raise self.missing(caller, prediction_id)

    def missing(self, caller: Caller, prediction_id: str) -> Refusal:
        key, _ = parse_prediction_id(prediction_id) or (-1, 0)
        if archive := self._removal(caller, archives, key, is_current_archive):
            return Refusal("archived", f"This prediction was archived to the file {archive.file}.")
        if expiry := self._removal(caller, expiries, key):
            return Refusal(
                "expired", f"This prediction passed keep_days, and was removed at {expiry.created_at}."
            )
        return Refusal("not_found", f"There is no prediction {quote(prediction_id)}.")

    def _removal(self, caller: Caller, table: sa.Table, key: int, *where: Any) -> sa.Row[Any] | None:
        around = table.c.last_key >= key, table.c.first_key <= key
        found = self._database.rows(sa.select(table).where(visible(caller, table), *around, *where))
        return next((row for row in found if key in unpack_keys(row.request_keys)), None)

    def chunks(
        self, keys: Sequence[int], items: int, *where: Any, outputs: bool = True
    ) -> Iterator[list[Stored]]:
        """Reads the requests with these keys, newest first, about `items` predictions at a time."""
        size_of: Any = sa.func.length(requests.c.outputs) if outputs else sa.literal(0)
        size_of += sa.func.coalesce(sa.func.length(requests.c.item_candidates), 0)
        sizes = sa.select(requests.c.key, requests.c["items"], size_of)
        with self._database.read() as connection:
            query = sizes.where(one_of(connection, requests.c.key, keys), *where)
            found = connection.execute(query.order_by(requests.c.key.desc())).all()
        chunk, count, size = [], 0, 0
        for index, (key, its_items, its_size) in enumerate(found, 1):
            chunk.append(key)
            count, size = count + its_items, size + its_size
            if count >= items or size >= MAX_CHUNK_BYTES or index == len(found):
                yield self.unpack(self.rows(chunk, outputs=outputs))
                chunk, count, size = [], 0, 0

    def unpack(self, rows: Sequence[sa.Row[Any]]) -> list[Stored]:
        by_revision = defaultdict(list)
        for row in rows:
            by_revision[(row.project, row.predictor, row.revision), row.with_p_values].append(row)
        found = []
        for (name, with_p_values), its_rows in by_revision.items():
            revision = self._predictors.revision(name)
            load = self._calibrations.with_sorted_scores if with_p_values else self._calibrations.load
            found.append(
                Stored.unpack(its_rows, revision, load(revision.calibration_id).under(revision.adapt))
            )
        return found

    def rows(self, keys: Sequence[int], *where: Any, outputs: bool = True) -> Sequence[sa.Row[Any]]:
        with self._database.read() as connection:
            columns = (column for column in requests.c if outputs or column is not requests.c.outputs)
            query = sa.select(*columns).where(one_of(connection, requests.c.key, keys), *where)
            return connection.execute(query.order_by(requests.c.key)).all()
