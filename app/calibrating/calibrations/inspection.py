"""What can be read from a stored calibration's examples: themselves, their slices, and their trade-off."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from app.access.callers import Caller
from app.calibrating.calibrations import examples as stored_examples
from app.calibrating.calibrations.schemas import ExampleView, PointView, TradeOff
from app.calibrating.calibrations.service import Calibrations
from app.calibrating.calibrations.slices import SliceQuery
from app.conformal.diagnostics import Slice, number
from app.conformal.examination import Examination
from app.errors import Refusal
from app.inputs.views import as_rows, draws_of
from app.storage.engine import Database
from app.storage.paging import Page, Paging, bad_cursor, cursor_at, rows_per_page


@dataclass
class Inspection:
    _database: Database
    _calibrations: Calibrations

    def examples(self, caller: Caller, calibration_id: str, paging: Paging) -> Page[ExampleView]:
        calibration = self._calibrations.named(caller, calibration_id)
        start = paging.position() or 0
        if start >= calibration.examples:
            raise bad_cursor()
        stop = min(start + rows_per_page(paging.limit, calibration.layout.width), calibration.examples)
        sample = stored_examples.read(self._database, calibration, range(start, stop))
        scores: list[Any] = [*map(number, sample.scores.tolist())]
        if calibration.recipe.score.several_labels:
            scores = [scores[a:b] for a, b in pairwise(sample.offsets)]
        batch = sample.examples
        marks = [{"erased": True} if is_erased else {} for is_erased in batch.erased or [None] * len(batch)]
        columns = as_rows(batch, calibration.layout), scores, draws_of(batch), marks
        items: list[Any] = [
            {"id": str(position), **row, "score": score, **erased} | ({"draws": draws} if draws else {})
            for position, row, score, draws, erased in zip(range(start, stop), *columns, strict=True)
        ]
        return {"items": items, "next": cursor_at(stop) if stop < calibration.examples else None}

    def slices(self, caller: Caller, calibration_id: str, query: SliceQuery) -> Page[Slice]:
        calibration = self._calibrations.named(caller, calibration_id)
        examples = self._calibrations.all_examples(calibration)
        examination = Examination(calibration.layout.score, calibration.class_names, examples.groups)
        examination.add(self._calibrations.ready(calibration_id, with_p_values=False).procedure, examples)
        return query.page(examination.breakdown, examination.group_names)

    def trade_off(self, caller: Caller, calibration_id: str) -> TradeOff:
        calibration = self._calibrations.named(caller, calibration_id)
        procedure = calibration.procedure
        if obstacle := procedure.trade_off_obstacle():
            raise Refusal(
                "invalid_value", f"This calibration allows no bound on accepted errors: {obstacle}."
            )
        n = (
            procedure.overall(calibration.examples)["n"]
            if "unit" in procedure.needs
            else calibration.examples
        )
        points: list[PointView] = [
            {
                "threshold": number(cut),
                "share": count / n,
                "count": count,
                "errors": errors,
                "error_at_most": float(bound),
            }
            for cut, count, errors, bound in procedure.trade_off(
                stored_examples.read(self._database, calibration, range(calibration.examples))
            )
        ]
        return {"n": n, "confidence": float(procedure.trade_off_confidence), "points": points}
