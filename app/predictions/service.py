"""The predict path: many requests, one pass of arithmetic for each revision, and one commit."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import msgspec

from app.calibrations.service import Calibrations
from app.conformal.batch import Batch
from app.conformal.draws import draw
from app.db import records
from app.db.engine import Database, Unavailable
from app.db.keys import new_keys
from app.errors import invalid_field
from app.inputs import documents, json_rows
from app.inputs.files.rows import FileRows
from app.inputs.files.table import Bounds
from app.inputs.layout import Layout
from app.inputs.sent import Sent, Upload, is_json
from app.predictions.answered import Answered
from app.predictions.ids import prediction_ids
from app.predictions.schemas import PredictFields, PredictReply, PredictRequest
from app.predictions.stored import pack
from app.predictions.tables import requests
from app.predictors.predictor import Predictor, Revision
from app.predictors.service import Predictors
from app.settings import Settings

_REQUEST = msgspec.json.Decoder(PredictRequest)


@dataclass(slots=True)
class Job:
    predictor: str
    created_by: str | None
    sent: Sent
    items: Sequence[msgspec.Raw] | Batch = ()
    """JSON rows wait to be read together with other jobs'; a file is read on its own."""
    result: PredictReply | Exception = field(init=False)


class Predictions:
    def __init__(
        self, database: Database, calibrations: Calibrations, predictors: Predictors, settings: Settings
    ) -> None:
        self._database = database
        self._calibrations = calibrations
        self._predictors = predictors
        self._bounds = Bounds(*map(settings.limit, ("max_predict_bytes", "max_items", "max_classes")))

    def answer(self, jobs: Sequence[Job]) -> list[PredictReply | Exception]:
        """A job's fault is its own result. No reply exists until the records of all are committed."""
        scored = []
        for (revision, with_p_values), its_jobs in self._by_revision(jobs).items():
            calibration = self._calibrations.load(revision.calibration_id)
            if with_p_values or calibration.recipe.weighted:
                calibration = self._calibrations.with_ladder(calibration.id)
            good, items = _read_together(its_jobs, calibration.layout)
            if items is not None:
                items.draws = draw(calibration.method.draws, items)
                scored.append((good, Answered.compute(revision, calibration, items, with_p_values)))
        rows = [
            row
            for good, answered in scored
            for row in pack(answered, [len(job.items) for job in good], [job.created_by for job in good])
        ]
        if rows:
            keys = iter(self._commit(rows, sum(len(answered.items) for _, answered in scored)))
            for good, answered in scored:
                _reply(good, answered, [next(keys) for _ in good])
        return [job.result for job in jobs]

    def _by_revision(self, jobs: Sequence[Job]) -> dict[tuple[Revision, bool], list[Job]]:
        # Read after every one of these requests arrived, so none can miss a change that was answered before.
        epoch = records.current_epoch(self._database)
        predictors = {}
        grouped = defaultdict(list)
        for job in jobs:
            try:
                if job.predictor not in predictors:
                    predictors[job.predictor] = self._predictors.as_of((job.predictor, epoch))
                grouped[self._open(job, predictors[job.predictor])].append(job)
            except Unavailable:
                raise
            except Exception as error:
                job.result = error
        return grouped

    def _open(self, job: Job, predictor: Predictor) -> tuple[Revision, bool]:
        """Sets the job's items. Returns the revision that serves it, and whether it asks for p-values."""
        request: PredictRequest | PredictFields
        if is_json(job.sent.content_type):
            request = documents.decode(_REQUEST, job.sent.body)
            self._bounds.rows.check(len(request.items))
            revision, job.items = predictor.revision_for(request.model_version), request.items
        else:
            fields, upload = job.sent.split("items")
            request = documents.validate(PredictFields, fields)
            if not isinstance(upload, Upload):
                raise invalid_field("file", "is required: the table of items")
            revision = predictor.revision_for(request.model_version)
            job.items = FileRows(*upload, self._bounds, self._layout(revision)).read()
        if request.include:
            _check_p_values(self._layout(revision))
        return revision, bool(request.include)

    def _layout(self, revision: Revision) -> Layout:
        return self._calibrations.load(revision.calibration_id).layout

    def _commit(self, rows: Sequence[Sequence[Any]], items: int, attempts: int = 3) -> range:
        keys = new_keys(len(rows))
        try:
            with self._database.write() as connection:
                records.append_many(connection, requests, keys, rows, items)
        except Unavailable as failure:
            if failure.collision and attempts > 1:
                return self._commit(rows, items, attempts - 1)
            raise
        return keys


def _check_p_values(layout: Layout) -> None:
    if obstacles := ["intervals"] if layout.classes is None else layout.rule.options:
        raise invalid_field(
            "include",
            f"p_values are for classes under the plain rule, and this calibration has {obstacles[0]}",
        )


def _read_together(jobs: list[Job], layout: Layout) -> tuple[list[Job], Batch | None]:
    """The jobs whose items are valid, and those items. If any is not, halving finds whose it is."""
    try:
        listed = [job for job in jobs if not isinstance(job.items, Batch)]
        rows = [row for job in listed for row in cast("list[msgspec.Raw]", job.items)]
        batches = [json_rows.read(rows, layout)] if rows else []
        batches += [job.items for job in jobs if isinstance(job.items, Batch)]
        return listed + [job for job in jobs if isinstance(job.items, Batch)], Batch.join(batches)
    except Exception as error:
        if len(jobs) == 1:
            jobs[0].result = error
            return [], None
    halves = [_read_together(half, layout) for half in (jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :])]
    batches = [batch for _, batch in halves if batch is not None]
    return [job for good, _ in halves for job in good], Batch.join(batches) if batches else None


def _reply(jobs: Sequence[Job], answered: Answered, keys: Sequence[int]) -> None:
    ids = []
    for job, key in zip(jobs, keys, strict=True):
        ids += prediction_ids(key, range(len(job.items)))
    views, revision, start = answered.views(ids), answered.revision, 0
    for job in jobs:
        job.result = {
            "predictor": revision.predictor,
            "revision": revision.number,
            "calibration_id": revision.calibration_id,
            "alpha": answered.calibration.recipe.alpha,
            "predictions": views[start : start + len(job.items)],
        }
        start += len(job.items)
