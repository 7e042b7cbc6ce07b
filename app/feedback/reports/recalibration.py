"""A new calibration from a window's predictions and their outcomes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import sqlalchemy as sa
from scipy.special import bdtr

from app.access.callers import Caller
from app.calibrating.calibrations.calibration import Calibration
from app.calibrating.calibrations.schemas import CalibrationView, NewCalibration, Notice
from app.calibrating.calibrations.service import Calibrations
from app.calibrating.calibrations.uploads import Examples
from app.conformal.batch import NEW_LABEL, Batch
from app.conformal.policy import ACCEPT
from app.conformal.procedures.base import Procedure
from app.errors import Fault, Refusal, invalid_field, quote, quote_all
from app.feedback.alarms.service import Alarms
from app.feedback.outcomes import history
from app.feedback.reports.drift import Drifts
from app.feedback.reports.schemas import Recalibration
from app.inputs import documents, validation
from app.inputs.layout import Layout
from app.serving.indexes import scans
from app.serving.predictions.reader import Reader
from app.serving.predictions.stored import Stored
from app.serving.predictors.service import Predictors
from app.settings import Settings
from app.storage.engine import Database
from app.storage.idempotency import Attempt
from app.storage.record_keys import time_of

COMPLETE_PERCENT = 99
# Labels that are missing at random are taken for biased ones this often.
BIAS_LEVEL = 0.001
ITEMS_AT_ONCE = 20_000
_UNWEIGHTED: Notice = {
    "code": "weights_dropped",
    "message": "These examples come from production itself, so the old weights do not apply to them. "
    "Once you promote this calibration, send items without a weight.",
}
_UNWATCHED: Notice = {
    "code": "no_drift_test",
    "message": 'Under per_unit there is no drift alarm. Later recalibrations keep it until "per_unit": null.',
}
_ERASED: Notice = {
    "code": "erased_units",
    "message": "Some of these predictions were erased. Those that one erasure took from a unit still count "
    "as one unit, but any others of that unit count as a second, which the guarantee does not cover.",
}


@dataclass
class Recalibrations:
    _database: Database
    _alarms: Alarms
    _calibrations: Calibrations
    _predictors: Predictors
    _reader: Reader
    _settings: Settings

    def create(
        self, caller: Caller, name: str, request: Recalibration, attempt: Attempt
    ) -> tuple[CalibrationView, bool]:
        predictor = self._predictors.get(caller, name)
        model = request.model_version or predictor.newest.model_version
        if model not in predictor.latest:
            models = quote_all(list(predictor.latest))
            raise Refusal("model_mismatch", f"{quote(name)} has no model {quote(model)}, only {models}.")
        newest = self._calibrations.load(predictor.latest[model].calibration_id)
        changes = request.model_dump(include={"per_unit"}, exclude_unset=True) | {"weighted": False}
        new = documents.validate(NewCalibration, newest.recipe.carried_over() | changes)
        layout = replace(newest.layout, score=new.score, procedure=new.recipe.procedure(), labelled=True)

        erasures_seen = self._calibrations.erasures(caller)
        self._alarms.catch_up(caller, name)
        with self._database.read() as connection:
            keys, count, labelled = self._labelled_requests(
                connection, caller, name, model, request, newest.procedure
            )
            batch = self._examples(connection, keys, newest, layout)
            began_at = Drifts(self._alarms).newest(connection, caller, name, [newest], 0, request.keys.stop)[
                "began_at"
            ]
        notices = [_UNWEIGHTED] * ("weight" in newest.procedure.needs)
        notices += [_UNWATCHED] * ("unit" in layout.procedure.needs)
        notices += [_ERASED] * ("unit" in layout.procedure.needs and any(batch.erased or ()))
        if began_at and time_of(keys[0]) < began_at:
            message = (
                f"The window begins before the drift did, at about {began_at}, so it may mix old and new."
            )
            notices.append({"code": "window_spans_drift", "message": f"{message} Consider a later `since`."})
        with _naming_predictions(batch), validation.faults_within(layout.noun):
            validation.check(batch, layout)
        origin = f"From {labelled:,} labelled predictions, of {count:,} that {name} made in the window."
        at_random = request.assume_missing_at_random and labelled < count
        noted = {"description": request.description or origin, "assume_missing_at_random": at_random}
        new = new.model_copy(update=noted)
        examples = Examples(
            layout, batch, notices, partial(_naming_predictions, batch), erasures_seen=erasures_seen
        )
        return self._calibrations.create(caller, new, examples, attempt)

    def _labelled_requests(
        self,
        connection: sa.Connection,
        caller: Caller,
        name: str,
        model: str,
        request: Recalibration,
        procedure: Procedure,
    ) -> tuple[list[int], int, int]:
        limit = self._settings.limit("max_examples")._replace(what="labelled predictions in its window")
        keys, count, labelled, table = [], 0, 0, np.zeros(4, np.int64)
        for some in scans.scan(connection, caller, {"model_version": model, "predictor": name}, request.keys):
            found = some["key"][~np.isnan(some["covered"])]
            count, labelled = count + len(some), labelled + len(found)
            limit.check(labelled)
            table += np.bincount(2 * (some["action"] == ACCEPT) + ~np.isnan(some["covered"]), minlength=4)
            keys += np.unique(found).tolist()
        if labelled and not procedure.promises_every_answer:
            _check_labelled_alike(table.reshape(2, 2))
        if not labelled or (
            100 * labelled < COMPLETE_PERCENT * count and not request.assume_missing_at_random
        ):
            advice = "Send their outcomes." if count else "Choose another window."
            if labelled:
                advice = (
                    "Labels that arrive first are often the easy ones, which would bias the threshold. End "
                    "the window earlier with `until`; or, if chance alone decides which are missing, send "
                    '"assume_missing_at_random": true.'
                )
            raise Refusal(
                "incomplete_outcomes",
                f"{labelled:,} of the window's {count:,} predictions are labelled. {advice}",
            )
        return keys, count, labelled

    def _examples(
        self, connection: sa.Connection, keys: list[int], newest: Calibration, layout: Layout
    ) -> Batch:
        parts, addresses = [], []
        for chunk in self._reader.chunks(keys, ITEMS_AT_ONCE):
            for stored in chunk:
                known = history.newest(connection, np.unique(stored.keys).tolist())
                rows = [row for row, address in enumerate(stored.addresses()) if address in known]
                labelled = stored[np.array(rows, np.int64)]
                entries = [known[address] for address in labelled.addresses()]
                for offer, entry in zip(labelled.answered.items.offers or (), entries, strict=False):
                    offer.answer = entry.label["answer"]
                labels = _labels(entries, layout)
                parts.append(_as_examples(labelled, labels, newest))
                addresses.append(np.stack([labelled.positions, labelled.keys]))
        return Batch.join(parts)[np.lexsort(np.hstack(addresses))]


def _check_labelled_alike(table: np.ndarray) -> None:
    """Refuses labels that depend on what was accepted. Those of accepted items alone would accept everything.

    `table` counts predictions: others and accepted ones in its rows, unlabelled and labelled in its columns.
    """
    (others, accepted), counts = table[:, 1].tolist(), table.sum(axis=1).tolist()
    # If labels are missing at random, the share of either kind that is accepted is a fair draw from all.
    share = counts[1] / sum(counts)
    chance = min(
        min(bdtr(k, k + rest, share), bdtr(rest, k + rest, 1 - share))
        for rest, k in table.T.tolist()
        if k + rest
    )
    if all(counts) and (not (others and accepted) or chance < BIAS_LEVEL / 4):
        raise Refusal(
            "incomplete_outcomes",
            f"{accepted:,} of {counts[1]:,} accepted predictions are labelled, and {others:,} of the "
            f"{counts[0]:,} others. A bound on accepted errors needs items that were labelled whether they "
            "were accepted or not. Label a random sample of all, or all of a shorter window. Spot checks and "
            "reviews do not count.",
        )


def _labels(entries: list[history.Entry], layout: Layout) -> np.ndarray:
    """A label that is none of the classes gets an infinite score, since no set can hold it."""
    if layout.has_offers:
        return np.array([entry.label["place"] for entry in entries], np.int32)
    if not any(entry.is_new for entry in entries):
        return validation.read_labels([entry.label for entry in entries], layout)
    if layout.score.several_labels:
        raise invalid_field(
            "since",
            "lets in outcomes with a label that is none of the classes, which a multilabel calibration "
            "cannot allow for; calibrate a model that knows it",
        )
    labels = validation.read_labels([layout.class_names[0] if e.is_new else e.label for e in entries], layout)
    labels[[entry.is_new for entry in entries]] = NEW_LABEL
    return labels


@contextmanager
def _naming_predictions(examples: Batch) -> Iterator[None]:
    """The caller sent no examples, so a fault names the prediction that one was made from."""
    try:
        yield
    except Refusal as refusal:
        if not (ids := examples.ids):
            raise
        raise refusal.changed(lambda f: Fault((str(ids[int(f.loc[1])]), *f.loc[2:]), f.message)) from None


def _as_examples(stored: Stored, labels: np.ndarray, newest: Calibration) -> Batch:
    items, revision, score = stored.answered.items, stored.answered.revision, newest.layout.score
    outputs = stored.answered.calibration.layout.outputs_for(score, items.outputs)
    if outputs is None:
        raise invalid_field(
            "since",
            f"lets in revision {revision.number}, whose inputs lack what {score.name} needs; start later",
        )
    ids, nothing = stored.ids(), [None] * len(items)
    names = zip(items.units or nothing, items.ids or nothing, ids, strict=True)
    # An item that was predicted twice is one unit, unless the caller said otherwise.
    units = [next(name for name in choices if name is not None) for choices in names]
    return Batch(
        outputs,
        labels,
        ids=[*ids],
        groups=items.groups,
        units=[*units],
        offers=items.offers,
        erased=items.erased,
    )
