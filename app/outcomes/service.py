from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import sqlalchemy as sa

from app.calibrations.service import Calibrations
from app.conformal.batch import Array, Bools
from app.db import records
from app.db.backlog import Backlog
from app.db.engine import Database
from app.db.keys import new_keys
from app.db.packing import to_json
from app.errors import Fault, invalid, quote
from app.inputs import documents
from app.inputs.files.table import Bounds
from app.inputs.sent import Sent
from app.outcomes import history
from app.outcomes.matching import match
from app.outcomes.schemas import OutcomeFields, Recorded
from app.outcomes.tables import outcomes
from app.outcomes.uploads import NOUN, Arrivals, read_outcomes
from app.predictions.reader import Reader
from app.predictions.stored import places
from app.predictions.tables import requests
from app.predictors.service import Predictors
from app.settings import Settings

ITEMS_AT_ONCE = 20_000
# Each row may touch a block of facts of its own, so it weighs more in the backlog than its labels do.
ROW_WEIGHT = 20
ROWS_A_RUN = 256

Labelled = dict[tuple[int, int], list[tuple[int, Any, float]]]
"""By request key and revision: (position, label, covered share), by position and then in the order sent."""


class Outcomes:
    def __init__(
        self,
        database: Database,
        backlog: Backlog,
        calibrations: Calibrations,
        predictors: Predictors,
        reader: Reader,
        settings: Settings,
    ) -> None:
        self._database, self._backlog, self._settings = database, backlog, settings
        self._calibrations, self._predictors, self._reader = calibrations, predictors, reader

    def record(self, predictor: str, sent: Sent, created_by: str | None) -> Recorded:
        task = self._calibrations.load(
            self._predictors.get(predictor).newest.calibration_id
        ).layout.score.task
        fields, rows = sent.split(NOUN)
        options = documents.validate(OutcomeFields, fields)
        bounds = Bounds(*map(self._settings.limit, ("max_file_bytes", "max_outcomes", "max_classes")))
        arrivals = read_outcomes(rows, task == "regression", bounds)
        with arrivals.placing():
            matches = match(self._database, self._backlog, predictor, arrivals, options)
            bounds.rows.check(len(matches))
            labelled, known = self._judge(predictor, arrivals, matches)
            if options.on_unknown == "error" and not known.all():
                raise invalid(_unknown(predictor, arrivals, known))
        # All of them or none. On SQLite that holds the write lock, hence the limit on rows.
        with self._database.write(lock=f"outcomes of {predictor}") as connection:
            result: Recorded = {"recorded": _append(connection, predictor, labelled, created_by)}
        if options.on_unknown == "skip":
            result["skipped"] = int((~known).sum())
        return result

    def _judge(self, predictor: str, arrivals: Arrivals, matches: Array) -> tuple[Labelled, Bools]:
        """Whether each answer covered its label; and which rows named a prediction at all."""
        keys, positions, rows = np.ascontiguousarray(matches.T)
        distinct = np.unique(keys).tolist()
        self._settings.limit("max_labelled_requests")._replace(what="requests to label").check(len(distinct))
        labelled: Labelled = defaultdict(list)
        known = np.zeros(len(arrivals.item_ids), bool)
        for chunk in self._reader.chunks(
            distinct, ITEMS_AT_ONCE, requests.c.predictor == predictor, outputs=False
        ):
            for stored in chunk:
                near = np.arange(*np.searchsorted(keys, [stored.keys[0] - 1, stored.keys[-1]], "right"))
                found = places(stored.keys, keys[near], positions[near])
                near, found = near[found >= 0], found[found >= 0]
                if not len(near):
                    continue
                answered, layout = stored.answered, stored.answered.calibration.layout
                labels = arrivals.labels(rows[near], layout)
                shares = layout.score.covered(answered.regions[found], labels)
                entries = zip(
                    positions[near].tolist(), layout.spell_labels(labels), shares.tolist(), strict=True
                )
                for key, entry in zip(keys[near].tolist(), entries, strict=True):
                    labelled[key, answered.revision.number].append(entry)
                known[rows[near]] = True
        return labelled, known


def _unknown(predictor: str, arrivals: Arrivals, known: Bools) -> Iterator[Fault]:
    for row in np.flatnonzero(~known).tolist():
        field, name = "prediction_id", arrivals.prediction_ids[row]
        if name is None:
            field, name = "item_id", arrivals.item_ids[row]
        yield Fault(
            (NOUN, row, field),
            f"{quote(name)} matches no prediction that {quote(predictor)} has on record (archived "
            'ones take no outcomes); "on_unknown": "skip" skips it',
        )


def _append(connection: sa.Connection, predictor: str, labelled: Labelled, created_by: str | None) -> int:
    """Stores what is new, and returns the number of predictions whose label changed."""
    before = history.read(connection, (key for key, _ in labelled))
    rows, weights, changed = [], [], 0
    for (key, revision), entries in sorted(labelled.items()):
        final = {entry[0]: entry[1] for entry in entries}
        held = {p: before[key, p][-1].label for p in final if (key, p) in before}
        news = {p for p, label in final.items() if held.get(p) != label}
        if news:
            # A label that the same request corrects is kept too; one that it only repeats is not.
            kept = []
            for position, label, share in entries:
                if position in news and held.get(position) != label:
                    held[position] = label
                    kept.append((position, label, share))
            rows.append((created_by, predictor, revision, key, to_json(kept)))
            weights.append(ROW_WEIGHT + len(kept))
            changed += len(news)
    # Later than what they label and what they correct, whatever another replica's clock said.
    after = max([0, *(key for key, _ in labelled), *(entries[-1].key for entries in before.values())])
    for start in range(0, len(rows), ROWS_A_RUN):
        run = slice(start, start + ROWS_A_RUN)
        records.Run(outcomes, new_keys(len(rows[run]), after), rows[run], sum(weights[run])).append(
            connection
        )
    return changed
