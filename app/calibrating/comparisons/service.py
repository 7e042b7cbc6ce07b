"""Comparing scores on development data, and keeping that data out of calibrations."""

from collections.abc import Iterable
from typing import Any, cast

import numpy as np
import sqlalchemy as sa

from app.access.callers import Caller, append, visible
from app.calibrating.calibrations import fingerprints
from app.calibrating.calibrations.recipe import Recipe
from app.calibrating.calibrations.schemas import CalibrationQuery, NewCalibration, Notice, Options, RecipeBase
from app.calibrating.calibrations.service import finite_scores
from app.calibrating.calibrations.uploads import Examples, check_bounds, check_independence, read_examples
from app.calibrating.comparisons.schemas import ComparisonView, NewComparison
from app.calibrating.tables import comparisons
from app.conformal.batch import Array, Batch, Bools, distinct_texts
from app.conformal.examination import cross_examine, random_halves
from app.errors import Fault, Refusal, invalid, invalid_field, quote
from app.inputs import documents
from app.inputs.request_body import RequestBody
from app.settings import Settings
from app.storage.engine import Database
from app.storage.idempotency import Attempt
from app.storage.packing import from_json, to_json
from app.storage.paging import Page, page
from app.storage.record_keys import format_id, parse_id

_SHOWN = sa.select(*comparisons.c["key", "created_at", "created_by", "findings"])


class Comparisons:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings

    def create(self, caller: Caller, sent: RequestBody, attempt: Attempt) -> ComparisonView:
        fields, rows = sent.split("examples")
        new = documents.validate(NewComparison, fields)
        if len({score.task for score in new.scores}) > 1:
            raise invalid_field(
                "scores", "must all be for one task: classes, multilabel, candidates or numbers"
            )
        shared = new.model_dump(include=set(RecipeBase.model_fields))
        recipes = [documents.validate(NewCalibration, shared | {"score": s}).recipe for s in new.scores]
        # Scores that read and check the same fields share one reading.
        readings = {(r.score.reads, r.score.positive): r for r in recipes}
        read = {fields: read_examples(recipe, rows, self._settings) for fields, recipe in readings.items()}
        first = next(iter(read.values()))
        check_bounds(first)
        halves = _split(first)

        recipes = [recipe.settled(first.layout.classes) for recipe in recipes]
        results = [_result(r, read[r.score.reads, r.score.positive], halves) for r in recipes]
        results.sort(key=lambda result: -result.get("accepted_share", 0))
        prints = [p for e in read.values() if (p := fingerprints.of_examples(e.batch, e.layout)) is not None]
        units = distinct_texts(first.batch.units or [])
        findings = {
            **new.model_dump(include={"description", "model_version", "alpha"}),
            **{name: getattr(recipes[0], name) for name in Options.__annotations__},
            "task": first.layout.score.task,
            "classes": first.layout.class_names or None,
            "n": len(first.batch),
            "splits": len(halves),
            "results": results,
            "warnings": [
                *_too_few(first, len(units)),
                *fingerprints.labels_reused(self._database, caller, new.model_version, prints, None),
                *first.notices,
            ],
        }
        # Packed before the write lock is taken, because other callers wait for that.
        unit_prints, example_prints = fingerprints.of_texts(units).tobytes(), fingerprints.packed(prints)
        with self._database.write() as connection:
            key = append(
                connection,
                caller,
                comparisons,
                model_version=new.model_version,
                findings=to_json(findings),
                unit_fingerprints=unit_prints,
                fingerprints=example_prints,
            )
            attempt.settle(connection, [key], id=format_id("cmp", key))
            return self.get(caller, format_id("cmp", key))

    def get(self, caller: Caller, comparison_id: str) -> ComparisonView:
        named = comparisons.c.key == parse_id("cmp", comparison_id)
        if (row := self._database.first(_SHOWN.where(named, visible(caller, comparisons)))) is None:
            raise Refusal("not_found", f"There is no comparison {quote(comparison_id)}.")
        return _view(row)

    def find(self, caller: Caller, query: CalibrationQuery) -> Page[ComparisonView]:
        where = visible(caller, comparisons, model_version=query.model_version)
        return page(self._database, _SHOWN.where(where), comparisons.c.key, query, _view)

    def refuse_development_data(
        self, caller: Caller, model: str, examples: Batch, prints: Array | None
    ) -> None:
        """Refuses examples that helped to choose a score, and so are not exchangeable with new ones."""
        if prints is None and examples.units is None:
            return
        own = visible(caller, comparisons, model_version=model)
        keys = [row.key for row in self._database.rows(sa.select(comparisons.c.key).where(own))]
        has_unit = np.array([unit is not None for unit in examples.units or ()] if keys else [], bool)
        units = fingerprints.of_texts(unit or "" for unit in examples.units or () if keys)
        for key in keys:
            (used,) = self._database.rows(sa.select(comparisons).where(comparisons.c.key == key))
            if prints is not None:
                _refuse(fingerprints.among(prints, used.fingerprints), "id", examples.ids, key)
            _refuse(fingerprints.among(units, used.unit_fingerprints) & has_unit, "unit", examples.units, key)


def _refuse(reused: Bools, field: str, names: Any, key: int) -> None:
    if len(rows := np.flatnonzero(reused)):
        more = f", like {len(rows) - 1:,} more of these" if len(rows) > 1 else ""
        why = (
            f"was development data in {format_id('cmp', key)}{more}; "
            "calibrate on examples that played no part in choosing the score"
        )
        faults = (Fault(("examples", int(row), field), f"{quote(names[row])} {why}") for row in rows)
        raise invalid(faults, "development_data_reused")


def _split(examples: Examples) -> list[Bools]:
    with examples.locate_errors():
        if examples.batch.ids is None:
            why = "is required in a comparison: ids are how development data is kept out of calibrations"
            raise invalid([Fault(("examples", 0, "id"), why)])
        check_independence(examples.batch, examples.layout.procedure)
    if halves := random_halves(examples.batch):
        return halves
    raise invalid_field("examples", "cannot be split: send at least two, of different units")


def _result(recipe: Recipe, examples: Examples, halves: list[Bools]) -> dict[str, Any]:
    with examples.locate_errors():
        finite_scores(recipe.procedure(), examples.batch)
    procedure = recipe.procedure(classes=examples.layout.classes)
    found = cross_examine(procedure, examples.layout.class_names, examples.batch, halves)
    result = {
        "score": recipe.score.model_dump(),
        **found,
        "coverage": found["coverage"] and found["coverage"]["estimate"],
    }
    if not procedure.promises_every_answer:
        result["accepted_share"] = 1 - (found["empty_rate"] or 0)
    return result


def _too_few(examples: Examples, units: int) -> Iterable[Notice]:
    procedure = examples.layout.procedure
    count = units if "unit" in procedure.needs else len(examples.batch)
    if count < (needed := 2 * procedure.rule.min_n):
        message = (
            f"Half of the examples calibrate, so finite thresholds need {needed}, and there are {count}."
        )
        yield {"code": "too_few_examples", "message": message}


def _view(row: sa.Row[Any]) -> ComparisonView:
    head = {"id": format_id("cmp", row.key), "created_at": row.created_at, "created_by": row.created_by}
    return cast(
        ComparisonView, head | {"control": "coverage", "only": None, "bounds": None} | from_json(row.findings)
    )
