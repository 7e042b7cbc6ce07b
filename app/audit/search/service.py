"""Reading, exporting and replaying recorded predictions, with their outcomes and reviews."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from app.access.callers import Caller, visible
from app.audit.search.records import Records, decision_fields, newest_first, objects
from app.audit.search.schemas import (
    Filters,
    PredictionQuery,
    PredictionRecord,
    QueuedRecord,
    Replay,
)
from app.audit.search.search import Search
from app.calibrating.calibrations.service import Calibrations
from app.feedback.outcomes import history
from app.feedback.reviews.schemas import ReviewQuery
from app.feedback.reviews.service import decisions
from app.serving.adjustments.courses import Courses
from app.serving.ids import format_prediction_id, parse_prediction_id
from app.serving.predictions.answered import AnsweredItems
from app.serving.predictions.reader import Reader
from app.serving.predictions.stored import Stored
from app.serving.tables import archives, expiries, is_current_archive
from app.storage.engine import Database
from app.storage.paging import Page, Paging, bad_cursor
from app.storage.record_keys import MAX_KEY, time_of

EXPORT_PAGE = 2000


@dataclass
class Audit:
    _database: Database
    _calibrations: Calibrations
    _reader: Reader
    _search: Search
    _courses: Courses

    def get(self, caller: Caller, prediction_id: str) -> PredictionRecord:
        return self.records([self._reader.one(caller, prediction_id)])[0]

    def find(self, caller: Caller, query: PredictionQuery) -> Page[PredictionRecord]:
        return self._page(caller, query.wanted(), query.keys, query)

    def export(self, caller: Caller, filters: Filters) -> Iterator[list[Records]]:
        """Gives every match, each page from its own snapshot, so that a slow reader holds nothing open."""
        wanted, keys, before = filters.wanted(), filters.keys, None
        while True:
            found, before = self._search.page(caller, wanted, keys, before, EXPORT_PAGE)
            yield self.with_feedback(found)
            if before is None:
                return

    def queue(self, caller: Caller, query: ReviewQuery) -> Page[QueuedRecord]:
        page = self._page(caller, query.wanted(), range(MAX_KEY), query)
        items: list[Any] = [
            {**record, "prediction_id": record["id"], "status": "resolved" if record["review"] else "open"}
            for record in page["items"]
        ]
        if not caller.may("audit"):  # An outcome would lead the reviewer.
            items = [item | {"outcome": None} for item in items]
        return {"items": items, "next": page["next"]}

    def removed(self, caller: Caller, keys: range) -> dict[str, tuple[int, str, str]]:
        """Says how many predictions around a window were archived or have expired, and from when to when."""
        found = {}
        for kind, table, counts in (
            ("archived", archives, is_current_archive),
            ("expired", expiries, sa.true()),
        ):
            figures = (
                sa.func.sum(table.c.predictions),
                sa.func.min(table.c.first_key),
                sa.func.max(table.c.last_key),
            )
            overlaps = table.c.last_key >= keys.start, table.c.first_key < keys.stop
            ((count, first, last),) = self._database.rows(
                sa.select(*figures).where(visible(caller, table), *overlaps, counts)
            )
            if count:
                found[kind] = count, time_of(first), time_of(last)
        return found

    def _page(
        self, caller: Caller, wanted: dict[str, Any], keys: range, paging: Paging
    ) -> Page[PredictionRecord]:
        before = None
        if paging.cursor is not None and not (before := parse_prediction_id(paging.cursor)):
            raise bad_cursor()
        found, last = self._search.page(caller, wanted, keys, before, paging.limit)
        return {"items": self.records(found), "next": format_prediction_id(*last) if last else None}

    def records(self, found: list[Stored]) -> list[PredictionRecord]:
        return newest_first(self.with_feedback(found))

    def with_feedback(self, found: list[Stored]) -> list[Records]:
        """Gives the predictions as auditors see them, with their outcomes and reviews."""
        keys = {key for stored in found for key in stored.keys.tolist()}
        with self._database.read() as connection:
            labels, reviews = history.read(connection, keys), decisions(connection, keys)
        return [Records.of(stored, labels, reviews) for stored in found]

    def replay(self, caller: Caller, prediction_id: str) -> Replay:
        recorded = self._reader.one(caller, prediction_id).answered
        revision, calibration = recorded.revision, self._calibrations.load(recorded.calibration.id)
        if recorded.adjustments is None:
            derived = self._courses.serving(
                revision, self._calibrations.refit(calibration, recorded.with_p_values)
            )
        else:
            derived = self._courses.rederived(
                revision, calibration, int(recorded.adjustments[0]), recorded.items
            )
        again = AnsweredItems.compute(revision, derived, recorded.items, recorded.with_p_values)
        (before,), (after,) = (objects(decision_fields(each, [prediction_id])) for each in (recorded, again))
        return {"matches": before == after, "recorded": before, "replayed": after}
