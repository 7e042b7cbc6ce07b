from app.audit import views
from app.audit.schemas import PredictionQuery, PredictionRecord, Replay
from app.audit.search import Search
from app.calibrations.service import Calibrations
from app.db.paging import Page, bad_cursor
from app.predictions.answered import Answered
from app.predictions.ids import parse_prediction_id, prediction_ids
from app.predictions.reader import Reader
from app.predictions.stored import Stored


class Audit:
    def __init__(self, calibrations: Calibrations, reader: Reader, search: Search) -> None:
        self._calibrations = calibrations
        self._reader = reader
        self._search = search

    def get(self, prediction_id: str) -> PredictionRecord:
        return self.records([self._reader.one(prediction_id)])[0]

    def find(self, query: PredictionQuery) -> Page[PredictionRecord]:
        before = None
        if query.cursor is not None and not (before := parse_prediction_id(query.cursor)):
            raise bad_cursor()
        found, last = self._search.page(query, before, query.limit)
        return {"items": self.records(found), "next": prediction_ids(last[0], last[1:])[0] if last else None}

    def records(self, found: list[Stored]) -> list[PredictionRecord]:
        """Newest first."""
        placed = [
            entry
            for stored in found
            for entry in zip(
                stored.keys.tolist(), stored.positions.tolist(), views.records(stored), strict=True
            )
        ]
        return [record for _, _, record in sorted(placed, reverse=True)]

    def replay(self, prediction_id: str) -> Replay:
        recorded = self._reader.one(prediction_id).answered
        refitted = self._calibrations.refit(recorded.calibration, ladder=recorded.with_p_values)
        again = Answered.compute(recorded.revision, refitted, recorded.items, recorded.with_p_values)
        (before,), (after,) = (views.decisions(answered, [prediction_id]) for answered in (recorded, again))
        return {"matches": before == after, "recorded": before, "replayed": after}
