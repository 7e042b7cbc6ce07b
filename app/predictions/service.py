"""The predict path: many requests, one pass of arithmetic for each revision, and one commit."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from app.calibrations.service import Calibrations
from app.conformal.draws import draw
from app.db import records
from app.db.engine import Database, Unavailable
from app.db.keys import new_keys
from app.errors import Refusal
from app.inputs.files.table import Bounds
from app.keys.service import Keys, not_valid
from app.predictions import idempotency
from app.predictions.answered import Answered
from app.predictions.ids import format_prediction_id, request_ids
from app.predictions.jobs import Job, read_together
from app.predictions.opening import Opener
from app.predictions.reader import Reader
from app.predictions.stored import pack
from app.predictions.tables import requests
from app.predictors.predictor import Revision
from app.predictors.service import Predictors
from app.settings import Settings

# Collisions in a row that may pass without any job being settled.
ATTEMPTS = 3

Scored = list[tuple[list[Job], Answered]]


class Predictions:
    def __init__(
        self,
        database: Database,
        calibrations: Calibrations,
        predictors: Predictors,
        reader: Reader,
        keys: Keys,
        settings: Settings,
    ) -> None:
        self._database, self._reader, self._keys = database, reader, keys
        self._calibrations, self._predictors = calibrations, predictors
        self._bounds = Bounds(*map(settings.limit, ("max_predict_bytes", "max_items", "max_classes")))
        self.on_commit: Callable[[int, Sequence[Answered]], None] | None = None
        """Told the number of requests in each commit, and their answers."""

    def answer(self, jobs: Sequence[Job]) -> None:
        """Gives each job its result. A job's fault is its own, and no reply exists before its commit."""
        attempts = 0
        while jobs:
            attempts += 1
            try:
                self._one_round(jobs)
            except Exception as error:
                # A collision is another replica's key, or its copy of a retry, which the next round finds.
                if not (isinstance(error, Unavailable) and error.collision and attempts < ATTEMPTS):
                    for job in jobs:
                        job.result = job.result or error
            if len(left := [job for job in jobs if job.result is None]) < len(jobs):
                jobs, attempts = left, 0

    def _one_round(self, jobs: Sequence[Job]) -> None:
        # Read after every one of these requests arrived, so none can miss a change that was answered before.
        epoch = records.current_epoch(self._database)
        revoked = self._keys.revoked_as_of(epoch)
        for job in jobs:
            if job.caller.key in revoked:
                job.result = not_valid()
        scored: Scored = []
        for (revision, with_p_values), its_jobs in self._by_revision(self._new(jobs), epoch).items():
            calibration = self._calibrations.ready(revision.calibration_id, with_p_values)
            good, items = read_together(its_jobs, calibration.layout)
            if items is not None:
                items.draws = draw(calibration.method.draws, items)
                scored.append((good, Answered.compute(revision, calibration, items, with_p_values)))
        if scored:
            keys = iter(self._commit(scored))
            for good, answered in scored:
                _reply(good, answered, [next(keys) for _ in good], [len(job.items) for job in good])

    def _new(self, jobs: Sequence[Job]) -> list[Job]:
        """Settles the retries of stored requests. A second job with one key waits for the next round."""
        new = []
        first: dict[bytes, Job] = {}
        for job in jobs:
            if job.result is not None:
                continue
            if job.idempotency_key is None:
                new.append(job)
                continue
            try:
                job.mark = idempotency.mark(job.idempotency_key, job.predictor, job.caller, job.sent)
                first.setdefault(job.mark[: idempotency.HALF], job)
            except Refusal as refusal:
                job.result = refusal
        if first:
            with self._database.read() as connection:
                for digest, key in idempotency.earlier(connection, first).items():
                    self._replay(first.pop(digest), key)
        return new + list(first.values())

    def _replay(self, job: Job, key: int) -> None:
        rows = self._reader.rows([key])
        if not rows:
            job.result = self._reader.missing(format_prediction_id(key, 0))
        elif rows[0].idempotency != job.mark:
            detail = "This Idempotency-Key came with another body before. Use a new key for a new request."
            job.result = Refusal("idempotency_key_reused", detail)
        else:
            (stored,) = self._reader.unpack(rows)
            _reply([job], stored.answered, [key], [len(stored)])
            job.replayed = True

    def _by_revision(self, jobs: Sequence[Job], epoch: int) -> dict[tuple[Revision, bool], list[Job]]:
        openers = {}
        grouped = defaultdict(list)
        for job in jobs:
            try:
                if job.predictor not in openers:
                    predictor = self._predictors.as_of((job.predictor, epoch))
                    openers[job.predictor] = Opener(predictor, self._calibrations, self._bounds)
                grouped[openers[job.predictor].open(job)].append(job)
            except Unavailable:
                raise
            except Exception as error:
                job.result = error
        return grouped

    def _commit(self, scored: Scored) -> range:
        rows, marks = [], []
        for jobs, answered in scored:
            its_marks = [job.mark for job in jobs]
            rows += pack(
                answered, [len(job.items) for job in jobs], [job.caller.name for job in jobs], its_marks
            )
            marks += its_marks
        keys = new_keys(len(rows))
        run = records.Run(requests, keys, rows, sum(len(answered.items) for _, answered in scored))
        with self._database.write() as connection:
            run.append(connection)
            if any(marks):
                idempotency.claim(connection, marks, keys)
        if self.on_commit:
            self.on_commit(len(rows), [answered for _, answered in scored])
        return keys


def _reply(jobs: Sequence[Job], answered: Answered, keys: Sequence[int], counts: Sequence[int]) -> None:
    ids: list[str] = []
    for key, count in zip(keys, counts, strict=True):
        ids += request_ids(key, count)
    views, revision, start = answered.views(ids), answered.revision, 0
    alpha = answered.calibration.recipe.alpha
    for job, count in zip(jobs, counts, strict=True):
        job.result = {
            "predictor": revision.predictor,
            "revision": revision.number,
            "calibration_id": revision.calibration_id,
            "alpha": alpha,
            "predictions": views[start : start + count],
        }
        start += count
