"""Making, storing and loading calibrations."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import sqlalchemy as sa

from app.access.callers import Caller, append, visible
from app.calibrating.calibrations import examples as stored_examples
from app.calibrating.calibrations import fingerprints
from app.calibrating.calibrations.calibration import Calibration, pack_cutoffs, view
from app.calibrating.calibrations.findings import examine
from app.calibrating.calibrations.schemas import (
    CalibrationQuery,
    CalibrationView,
    NewCalibration,
    Notice,
)
from app.calibrating.calibrations.uploads import Examples, check_independence
from app.calibrating.tables import calibrations
from app.conformal.batch import Array, Batch, draw
from app.conformal.diagnostics import ClassName
from app.conformal.procedures.base import Procedure
from app.conformal.thresholds import Sample
from app.errors import Fault, Refusal, invalid, invalid_field, quote
from app.settings import Settings
from app.storage.cache import Cache
from app.storage.engine import Database
from app.storage.failures import Unavailable
from app.storage.idempotency import Attempt, Receipt
from app.storage.packing import from_json, to_json
from app.storage.paging import Page, page
from app.storage.record_keys import format_id, new_keys, parse_id
from app.storage.tables import erasures

A = TypeVar("A")
B = TypeVar("B")

# The caches' capacities. A calibration weighs a little more than the number of its classes and strata.
CACHED_CLASSES = 500_000
CACHED_SCORES = 4_000_000


def _weight(calibration: Calibration) -> int:
    return 100 + calibration.layout.width + len(calibration.procedure.cutoffs)


def _together(first: Callable[[], A], second: Callable[[], B]) -> tuple[A, B]:
    """Runs two calls at once. That saves time, since hashing, arithmetic and writing all release the GIL."""
    with ThreadPoolExecutor(1) as helper:
        one, other = helper.submit(first), second()
        return one.result(), other


def _with_notices(calibration: CalibrationView, notices: list[Notice]) -> CalibrationView:
    calibration["warnings"] += [notice for notice in notices if notice not in calibration["warnings"]]
    return calibration


def finite_scores(procedure: Procedure, examples: Batch) -> Sample:
    """Scores the examples, after making any random draws that they lack. Refuses a score that overflows."""
    draws = draw(procedure.example_draws, examples)
    sample = procedure.sample(replace(examples, draws=draws))
    is_bad = ~np.isfinite(sample.scores)
    if examples.labels is not None and not procedure.score.several_labels:
        is_bad &= procedure.can_hold(examples.labels)
    if len(overflows := np.flatnonzero(is_bad)):
        message = "has a score that overflows float64; rescale the labels and the outputs"
        raise invalid(Fault(("examples", int(row)), message) for row in overflows)
    return sample


class Calibrations:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings
        self.guards: list[Callable[[Caller, str, Batch, Array | None], None]] = []
        """Each guard may refuse a new calibration, given its caller, model, examples and fingerprints."""
        # Calibrations never change, so nothing here goes stale.
        self.load: Cache[str, Calibration] = Cache(
            lambda name: Calibration.from_row(self._row(name)), CACHED_CLASSES, _weight
        )
        self.with_sorted_scores: Cache[str, Calibration] = Cache(
            self._with_sorted_scores,
            CACHED_SCORES,
            lambda calibration: calibration.examples + 8 * _weight(calibration),
        )

    def create(
        self, caller: Caller, new: NewCalibration, sent: Examples, attempt: Attempt
    ) -> tuple[CalibrationView, bool]:
        """Stores a calibration, unless one has the same content. Gives it, and whether it is new."""
        if sent.layout.classes and sent.layout.classes.declared:
            new = new.model_copy(update={"classes": sent.layout.class_names})  # A file can declare them.
        with sent.locate_errors():
            return self._create(caller, new, sent, attempt)

    def recall(self, caller: Caller, receipt: Receipt) -> tuple[CalibrationView, bool]:
        """Gives a retry what `create` gave to its first attempt."""
        return _with_notices(self.get(caller, receipt["id"]), receipt["notices"]), receipt["is_new"]

    def declared_classes(self, caller: Caller, model_version: str) -> Iterator[list[ClassName]]:
        """The classes of each of the model's calibrations that declared them, newest first."""
        own = visible(caller, calibrations, model_version=model_version)
        keys = sa.select(calibrations.c.key).where(own).order_by(calibrations.c.key.desc())
        for (key,) in self._database.rows(keys):
            (row,) = self._database.rows(sa.select(calibrations.c.recipe).where(calibrations.c.key == key))
            if classes := from_json(row.recipe)["classes"]:
                yield classes

    def _create(
        self, caller: Caller, new: NewCalibration, sent: Examples, attempt: Attempt
    ) -> tuple[CalibrationView, bool]:
        examples, recipe = sent.batch, new.recipe.settled(sent.layout.classes)
        layout = replace(sent.layout, procedure=recipe.procedure(classes=sent.layout.classes))
        check_independence(examples, layout.procedure)
        if "group" in layout.procedure.needs:
            self._settings.limit("max_classes")._replace(what="groups").check(len(set(examples.groups or ())))
        content, sample = _together(
            lambda: recipe.digest(layout.classes, examples), lambda: finite_scores(layout.procedure, examples)
        )
        same_content = sa.select(calibrations).where(visible(caller, calibrations, digest=content))

        def settled(
            connection: sa.Connection, row: sa.Row[Any], is_new: bool
        ) -> tuple[CalibrationView, bool]:
            # The stored warnings are of the first upload, and this one's file may have had other columns.
            notices = [notice for notice in sent.notices if notice["code"] != "ignored_columns"]
            attempt.settle(connection, [row.key], id=row.id, is_new=is_new, notices=notices)
            return _with_notices(view(row), notices), is_new

        if existing := self._database.first(same_content):
            with self._database.write() as connection:
                return settled(connection, existing, False)
        prints = fingerprints.of_examples(examples, layout)
        for guard in self.guards:
            guard(caller, new.model_version, examples, prints)
        reused = fingerprints.labels_reused(
            self._database, caller, new.model_version, [] if prints is None else [prints], new.score
        )
        procedure = layout.procedure.fit(sample, layout.width)

        key = new_keys().start
        try:
            findings, hashes = _together(
                lambda: examine(procedure, layout, sample.examples, new.assume_missing_at_random),
                lambda: stored_examples.write(self._database, caller, key, layout, sample, prints),
            )
            findings["warnings"] += reused + sent.notices
            with self._database.write(lock=stored_examples.LOCK) as connection:
                if existing := connection.execute(same_content).first():
                    return settled(connection, existing, False)
                if stored_examples.count(connection, key) != len(examples):
                    raise Refusal("storage_unavailable", "The upload was interrupted. Send it again.")
                if sent.erasures_seen not in (None, self.erasures(caller)):
                    raise Refusal(
                        "storage_unavailable", "Someone was erased while the examples were copied. Try again."
                    )
                append(
                    connection,
                    caller,
                    calibrations,
                    key,
                    id=format_id("cal", key),
                    model_version=new.model_version,
                    score=new.score.name,
                    alpha=format(new.alpha, "f"),
                    digest=content,
                    description=new.description,
                    examples=len(examples),
                    **hashes.columns(),
                    recipe=recipe.pack(layout.classes),
                    cutoffs=pack_cutoffs(procedure.cutoffs),
                    findings=to_json(findings),
                )
                return settled(connection, connection.execute(same_content).one(), True)
        finally:
            with suppress(Unavailable):  # A later upload sweeps up what this one cannot.
                stored_examples.discard_unpublished(self._database, key)

    def erasures(self, caller: Caller) -> int:
        """Counts the project's erasures. A copy of records must not be stored once this has changed."""
        ((count,),) = self._database.rows(sa.select(sa.func.count()).where(visible(caller, erasures)))
        return int(count)

    def get(self, caller: Caller, calibration_id: str) -> CalibrationView:
        return view(self._row(calibration_id, visible(caller, calibrations)))

    def named(self, caller: Caller, calibration_id: str) -> Calibration:
        """Loads the calibration with an id that a caller gave. `load` is for ids in other records."""
        self._row(calibration_id, visible(caller, calibrations), selected=calibrations.c.key)
        return self.load(calibration_id)

    def find(self, caller: Caller, query: CalibrationQuery) -> Page[CalibrationView]:
        own = visible(caller, calibrations, model_version=query.model_version)
        return page(self._database, sa.select(calibrations).where(own), calibrations.c.key, query, view)

    def all_examples(self, calibration: Calibration) -> Batch:
        return stored_examples.read(self._database, calibration, range(calibration.examples)).examples

    def sample(self, calibration: Calibration) -> Sample:
        rows, outputs = range(calibration.examples), calibration.procedure.reads_outputs
        return stored_examples.read(self._database, calibration, rows, outputs)

    def ready(self, calibration_id: str, with_p_values: bool) -> Calibration:
        """Loads a calibration with all that it needs to answer items, which may include its sorted scores."""
        return self._cache_for(self.load(calibration_id), with_p_values)(calibration_id)

    def peek_ready(self, calibration_id: str, with_p_values: bool) -> Calibration | None:
        """As `ready`, but gives None rather than wait for the database."""
        calibration = self.load.peek(calibration_id)
        return calibration and self._cache_for(calibration, with_p_values).peek(calibration_id)

    def _cache_for(self, calibration: Calibration, with_p_values: bool) -> Cache[str, Calibration]:
        needs_scores = with_p_values or calibration.procedure.needs_sorted_scores
        return self.with_sorted_scores if needs_scores else self.load

    def refit(self, calibration: Calibration, sorted_scores: bool = False) -> Calibration:
        """Works out a calibration's thresholds again from its stored scores, to check what was recorded."""
        fitted = calibration.procedure.fit(self.sample(calibration), calibration.layout.width, sorted_scores)
        return replace(calibration, procedure=fitted)

    def referenced(self, caller: Caller, field: str, calibration_id: object) -> Calibration:
        """The calibration that a field of a request names. If there is none, the field is at fault."""
        try:
            return self.named(caller, str(calibration_id))
        except Refusal as refusal:
            if refusal.code != "not_found":
                raise
            raise invalid_field(field, refusal.detail) from None

    def _with_sorted_scores(self, calibration_id: str) -> Calibration:
        calibration = self.load(calibration_id)
        procedure = calibration.procedure.with_sorted_scores(self.sample(calibration))
        return replace(calibration, procedure=procedure)

    def _row(self, calibration_id: str, *where: Any, selected: Any = calibrations) -> sa.Row[Any]:
        query = sa.select(selected).where(calibrations.c.key == parse_id("cal", calibration_id), *where)
        if (row := self._database.first(query)) is None:
            raise Refusal("not_found", f"There is no calibration {quote(calibration_id)}.")
        return row
