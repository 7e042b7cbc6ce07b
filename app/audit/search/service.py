"""Reading, exporting and replaying recorded predictions, with their outcomes and reviews."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import msgspec
import sqlalchemy as sa

from app.access.callers import Caller, visible
from app.audit.search.schemas import (
    Decision,
    Filters,
    PredictionQuery,
    PredictionRecord,
    QueuedRecord,
    Replay,
)
from app.audit.search.search import Search
from app.calibrating.calibrations.service import Calibrations
from app.feedback.outcomes import history
from app.feedback.reviews.schemas import ReviewQuery, ReviewView
from app.feedback.reviews.service import decisions
from app.inputs.views import as_rows, draws_of, erased_marks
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

    def export(self, caller: Caller, filters: Filters) -> Iterator[list[PredictionRecord]]:
        """Gives every match, each page from its own snapshot, so that a slow reader holds nothing open."""
        wanted, keys, before = filters.wanted(), filters.keys, None
        while True:
            found, before = self._search.page(caller, wanted, keys, before, EXPORT_PAGE)
            yield self.records(found)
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
        """Gives the predictions as auditors see them, with their outcomes and reviews, newest first."""
        keys = {key for stored in found for key in stored.keys.tolist()}
        with self._database.read() as connection:
            labels, reviews = history.read(connection, keys), decisions(connection, keys)
        placed = [
            entry
            for stored in found
            for entry in zip(stored.addresses(), _records(stored, labels, reviews), strict=True)
        ]
        return [record for _, record in sorted(placed, reverse=True)]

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
        (before,), (after,) = (_decisions(answered, [prediction_id]) for answered in (recorded, again))
        return {"matches": before == after, "recorded": before, "replayed": after}


def _decisions(answered: AnsweredItems, ids: list[str]) -> list[Decision]:
    calibration, items = answered.calibration, answered.items
    used = answered.verdicts[["threshold", "tolerance"]]
    cutoffs = calibration.procedure.explain(items, used, calibration.examples, calibration.class_names)
    views = msgspec.to_builtins(answered.views(ids), builtin_types=[Decimal])
    if answered.adjustments is not None:
        for view, number in zip(views, answered.adjustments.tolist(), strict=True):
            view.update(adaptive=True, adjustment=number)
    return [view | cutoff for view, cutoff in zip(views, cutoffs, strict=True)]


def _records(
    stored: Stored, labels: history.History, reviews: dict[tuple[int, int], ReviewView]
) -> list[PredictionRecord]:
    """Gives each prediction with enough to work its answer out by hand."""
    answered = stored.answered
    revision, calibration = answered.revision, answered.calibration
    shared = {
        "predictor": revision.predictor,
        "revision": revision.number,
        "policy": revision.policy.model_dump(),
        "calibration_id": calibration.id,
        "model_version": revision.model_version,
        "score": calibration.recipe.score.model_dump(),
        "alpha": calibration.recipe.alpha,
        **calibration.options(),
        "classes": calibration.class_names or None,
    }
    times = {key: time_of(key) for key in set(stored.keys.tolist())}
    found: list[Any] = [
        {
            **decision,
            "created_at": times[address[0]],
            "created_by": caller,
            **shared,
            "input": row,
            "draws": draws,
            "outcome": history.view(labels[address]) if address in labels else None,
            "review": reviews.get(address),
            **erased,
        }
        for decision, address, caller, row, draws, erased in zip(
            _decisions(answered, stored.ids()),
            stored.addresses(),
            stored.created_by.tolist(),
            as_rows(answered.items, calibration.layout),
            draws_of(answered.items),
            erased_marks(answered.items),
            strict=True,
        )
    ]
    return found
