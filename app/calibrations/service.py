from contextlib import suppress
from typing import Any

import numpy as np
import sqlalchemy as sa

from app.calibrations import examples as stored_examples
from app.calibrations import independence
from app.calibrations.calibration import Calibration, pack_cutoff, pack_recipe, view
from app.calibrations.digest import digest
from app.calibrations.findings import examine
from app.calibrations.schemas import CalibrationQuery, CalibrationView, ExampleView, NewCalibration
from app.calibrations.tables import calibrations
from app.conformal.batch import Batch
from app.conformal.method import Method, score_examples
from app.conformal.thresholds import fit
from app.db import records
from app.db.cache import Cache
from app.db.engine import Database, Unavailable
from app.db.keys import format_id, new_keys, parse_id
from app.db.packing import to_json
from app.db.paging import Page, Paging, bad_cursor, cursor_at, page, rows_per_page
from app.errors import Fault, Refusal, invalid, quote
from app.inputs.layout import Layout
from app.inputs.views import rows_of

# The cache's capacity, in classes; a calibration weighs a little more than its classes.
CACHED_CLASSES = 500_000


class Calibrations:
    def __init__(self, database: Database) -> None:
        self._database = database
        # Calibrations never change, so nothing here goes stale.
        self.load: Cache[str, Calibration] = Cache(
            lambda name: Calibration.from_row(self._row(name)), CACHED_CLASSES, lambda c: 100 + c.layout.width
        )

    def create(
        self, new: NewCalibration, layout: Layout, examples: Batch, created_by: str | None
    ) -> tuple[CalibrationView, bool]:
        """The calibration with this content, and whether it is new."""
        independence.check(examples)
        content = digest(new, layout.classes, examples)
        same_content = sa.select(calibrations).where(calibrations.c.digest == content)
        with self._database.read() as connection:
            if existing := connection.execute(same_content).first():
                return view(existing), False

        sample = score_examples(new.score, examples)
        if len(overflows := np.flatnonzero(~np.isfinite(sample.scores))):
            message = "its score overflows float64; rescale the labels and the outputs"
            raise invalid(Fault(("examples", int(row)), message) for row in overflows)
        method = Method(new.score, fit(new.rule, sample))
        findings = examine(new.rule, method, layout, examples)

        key = new_keys().start
        try:
            examples_sha256 = stored_examples.write(self._database, key, layout, examples, sample)
            with self._database.write(lock="calibrations") as connection:
                if existing := connection.execute(same_content).first():
                    return view(existing), False
                if stored_examples.count(connection, key) != len(examples):
                    raise Refusal("storage_unavailable", "The upload was interrupted. Send it again.")
                records.append(
                    connection,
                    calibrations,
                    key,
                    created_by=created_by,
                    id=format_id("cal", key),
                    model_version=new.model_version,
                    score=new.score.name,
                    alpha=format(new.alpha, "f"),
                    digest=content,
                    description=new.description,
                    examples=len(examples),
                    examples_sha256=examples_sha256,
                    recipe=pack_recipe(new, layout.classes),
                    cutoffs=pack_cutoff(method.cutoff),
                    findings=to_json(findings),
                )
                return view(connection.execute(same_content).one()), True
        finally:
            with suppress(Unavailable):  # A later upload sweeps up what this one cannot.
                stored_examples.discard_unpublished(self._database, key)

    def get(self, calibration_id: str) -> CalibrationView:
        return view(self._row(calibration_id))

    def find(self, query: CalibrationQuery) -> Page[CalibrationView]:
        select = sa.select(calibrations)
        if query.model_version is not None:
            select = select.where(calibrations.c.model_version == query.model_version)
        with self._database.read() as connection:
            return page(connection, select, calibrations.c.key, query, view)

    def examples(self, calibration_id: str, paging: Paging) -> Page[ExampleView]:
        calibration = self.load(calibration_id)
        start = paging.position() or 0
        if start >= calibration.examples:
            raise bad_cursor()
        stop = min(start + rows_per_page(paging.limit, calibration.layout.width), calibration.examples)
        batch, scores = stored_examples.read(self._database, calibration, slice(start, stop))
        items: list[Any] = [
            {"id": str(position), **row, "score": score}
            for position, row, score in zip(
                range(start, stop), rows_of(batch, calibration.layout), scores, strict=True
            )
        ]
        return {"items": items, "next": cursor_at(stop) if stop < calibration.examples else None}

    def refit(self, calibration: Calibration) -> Method:
        """The method worked out afresh from the stored scores, for checking against what was recorded."""
        sample = stored_examples.read_sample(self._database, calibration)
        return Method(calibration.recipe.score, fit(calibration.recipe.rule, sample))

    def _row(self, calibration_id: str) -> sa.Row[Any]:
        query = sa.select(calibrations).where(calibrations.c.key == parse_id("cal", calibration_id))
        with self._database.read() as connection:
            row = connection.execute(query).first()
        if row is None:
            raise Refusal("not_found", f"There is no calibration {quote(calibration_id)}.")
        return row
