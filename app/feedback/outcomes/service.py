"""Recording outcomes, each with whether its prediction covered it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, cast

import numpy as np
import sqlalchemy as sa

from app.access.callers import Caller, visible
from app.calibrating.calibrations.service import Calibrations
from app.conformal.batch import Array, Bools, blocks
from app.errors import Fault, Refusal, invalid, quote
from app.feedback.outcomes.adjusting import Adjusting, Origin, measure, origins_of
from app.feedback.outcomes.changes import Changes, Labelled
from app.feedback.outcomes.lookup import Lookup
from app.feedback.outcomes.matching import match
from app.feedback.outcomes.portions import Portions
from app.feedback.outcomes.schemas import OutcomeFields, Recorded
from app.feedback.outcomes.uploads import NOUN, OutcomeRows, read_outcomes, split
from app.feedback.tables import feedback_lock
from app.inputs import new_labels
from app.inputs.files.table import FileLimits
from app.inputs.layout import Layout
from app.inputs.new_labels import OnNewLabel
from app.inputs.request_body import RequestBody, Rows
from app.serving.adjustments.derivation import Derivation
from app.serving.adjustments.steps import Owner, Step
from app.serving.predictions.answered import AnsweredItems
from app.serving.predictions.reader import Reader
from app.serving.predictions.stored import places
from app.serving.predictors.service import Predictors
from app.serving.tables import requests, revisions
from app.settings import Settings
from app.storage.backlog import Backlog
from app.storage.engine import Database, also_lock
from app.storage.idempotency import Attempt, retries_among, settle_all
from app.storage.packing import to_json
from app.storage.redaction import count_redactions

ITEMS_AT_ONCE = 20_000
CELLS_A_MATCH = 20
"""The memory of a match's Python objects, counted in the cells of an array."""
TRIES_OUTSIDE_THE_LOCK = 2


@dataclass
class Outcomes:
    _database: Database
    _backlog: Backlog
    _calibrations: Calibrations
    _predictors: Predictors
    _reader: Reader
    _settings: Settings
    _derivation: Derivation
    _on_infinite: Callable[[sa.Connection, Owner, Step], None]
    """Is told of each threshold that turns infinite, in the transaction that stores its adjustment."""
    _lookup: Lookup = field(default_factory=Lookup)

    def record(self, caller: Caller, predictor: str, sent: RequestBody, attempt: Attempt) -> Recorded:
        def store(_: Attempt) -> Any:
            return self.store(caller, predictor, *split(sent), [attempt])[0]

        # The first attempt's receipt is its whole reply.
        return cast(Recorded, attempt.run(self._database, store, lambda receipt: receipt))

    def retries_among(self, attempts: Sequence[Attempt]) -> set[int]:
        return retries_among(self._database, attempts)

    def store(
        self,
        caller: Caller,
        predictor: str,
        options: OutcomeFields,
        rows: Rows,
        attempts: Sequence[Attempt],
        counts: Sequence[int] = (),
    ) -> list[Recorded]:
        """Stores all or nothing. If several requests sent the rows, `counts` says how many each sent."""
        newest = self._calibrations.load(self._predictors.current(caller, predictor).newest.calibration_id)
        bounds = FileLimits(*map(self._settings.limit, ("max_file_bytes", "max_outcomes", "max_classes")))
        outcome_rows = read_outcomes(rows, newest.layout, bounds)
        with outcome_rows.locate_errors():
            matches = match(
                self._database, self._backlog, caller, predictor, outcome_rows, options, bounds.rows
            )
            portions = Portions(matches, outcome_rows, counts or [len(outcome_rows.item_ids)])
            # A label's text must not be stored after an erasure of its prediction that came in between.
            guarded = np.unique(matches[:, 0]).tolist() if newest.layout.has_offers else []
            with self._database.read() as connection:
                redactions = count_redactions(connection, requests, guarded)
            labelled, known, origins = self._judge(
                caller, predictor, outcome_rows, matches, options.on_new_label
            )
            if options.on_unknown == "error" and not known.all():
                raise invalid(_unknown(predictor, outcome_rows, known), count=int((~known).sum()))

        def work_out(connection: sa.Connection) -> Changes:
            adjusting = Adjusting(origins, self._derivation, caller, predictor)
            return Changes(connection, predictor, labelled, caller, adjusting, self._lookup)

        subjects = portions.subjects(known, labels_are_personal=bool(guarded))
        tries = 0
        while True:
            with self._database.read() as connection:
                changes = work_out(connection)
            # One transaction stores them all. On SQLite it holds the write lock, so their number is limited.
            with self._database.write(lock=f"outcomes of {caller.project} {predictor}") as connection:
                if not changes.still_hold(connection):
                    if (tries := tries + 1) < TRIES_OUTSIDE_THE_LOCK:
                        continue
                    changes = work_out(connection)
                if guarded:
                    also_lock(connection, feedback_lock(caller))
                    if count_redactions(connection, requests, guarded) != redactions:
                        raise Refusal("storage_unavailable", "Someone was erased meanwhile. Try again.")
                changes.append(connection)
                for owner, step in changes.adjusting.append(connection):
                    self._on_infinite(connection, owner, step)
                results = portions.results(changes.relabelled, known, options.on_unknown == "skip")
                settle_all(connection, zip(attempts, subjects, results, strict=True))
                return results

    def _judge(
        self,
        caller: Caller,
        predictor: str,
        outcome_rows: OutcomeRows,
        matches: Array,
        on_new_label: OnNewLabel,
    ) -> tuple[Labelled, Bools, dict[int, Origin]]:
        """Works out whether each answer covered its label, and which rows named a prediction at all."""
        keys, positions, rows = np.ascontiguousarray(matches.T)
        distinct = np.unique(keys).tolist()
        self._settings.limit("max_labelled_requests")._replace(what="requests to label").check(len(distinct))
        labelled: Labelled = defaultdict(list)
        known = np.zeros(len(outcome_rows.item_ids), bool)
        layouts: dict[str, Layout] = {}
        origins: dict[int, Origin] = {}
        own = visible(caller, requests, predictor=predictor)
        adaptive = sa.select(revisions.c.key).where(visible(caller, revisions, predictor=predictor, adapt=1))
        needs_scores = self._database.first(adaptive.limit(1)) is not None
        for chunk in self._reader.chunks(distinct, ITEMS_AT_ONCE, own, outputs=needs_scores):
            for stored in chunk:
                answered, calibration = stored.answered, stored.answered.calibration
                near = np.arange(*np.searchsorted(keys, [stored.keys[0] - 1, stored.keys[-1]], "right"))
                found = places(stored.keys, keys[near], positions[near])
                if answered.items.offers and (erased := answered.items.erased):
                    # No label can be held against erased candidates.
                    found[np.array(erased, bool)[found]] = -1
                near, found = near[found >= 0], found[found >= 0]
                layout = layouts.setdefault(
                    calibration.id, new_labels.opened(calibration.layout, on_new_label)
                )
                spare = layout.classes.room if layout.classes and layout.score.several_labels else 0
                for block in blocks(len(near), layout.width + spare + CELLS_A_MATCH):
                    some = near[block]
                    labels = outcome_rows.labels(rows[some], layout)
                    entries = iter(_entries(answered[found[block]], layout, positions[some], labels))
                    for key, its_matches in groupby(keys[some].tolist()):
                        its_entries = [next(entries) for _ in its_matches]
                        labelled[key, answered.revision.number].append(to_json(its_entries))
                known[rows[near]] = True
                origins.update(origins_of(stored))
        return labelled, known, origins


def _entries(answered: AnsweredItems, layout: Layout, positions: Array, labels: Array) -> list[Any]:
    """Holds labels against their answers, and gives their entries in `outcomes.labels`."""
    spelt, shares, has_new, at = new_labels.judge(layout, answered.regions, labels, answered.items.offers)
    if at is not None:
        spelt = [{"place": place, "answer": text} for place, text in zip(at.tolist(), spelt, strict=True)]
    entries: list[Any] = [*zip(positions.tolist(), spelt, shares.tolist(), strict=True)]
    if answered.revision.adapt or answered.revision.extra_alphas:
        more = zip(entries, has_new.tolist(), measure(answered, labels if at is None else at), strict=True)
        return [(*entry, is_new, *measured) for entry, is_new, measured in more]
    for row in has_new.nonzero()[0]:
        entries[row] += (True,)
    return entries


def _unknown(predictor: str, outcome_rows: OutcomeRows, known: Bools) -> Iterator[Fault]:
    for row in np.flatnonzero(~known).tolist():
        column, name = "prediction_id", outcome_rows.prediction_ids[row]
        if name is None:
            column, name = "item_id", outcome_rows.item_ids[row]
        yield Fault(
            (NOUN, row, column),
            f"{quote(name)} matches no prediction that {quote(predictor)} has on record (archived "
            "and expired ones take no outcomes, nor do erased candidates); "
            '"on_unknown": "skip" skips it',
        )
