"""The predict path: many requests, one pass of arithmetic for each revision, and one commit."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from app.access.keys import Keys, not_valid
from app.calibrating.calibrations.service import Calibrations
from app.conformal.batch import draw
from app.errors import Refusal
from app.inputs.files.table import FileLimits
from app.serving.predictions.answered import AnsweredItems
from app.serving.predictions.decoding import RequestDecoder, inferred_columns
from app.serving.predictions.ids import format_prediction_id, request_ids
from app.serving.predictions.jobs import Job, read_together
from app.serving.predictions.reader import Reader
from app.serving.predictions.stored import pack
from app.serving.predictions.tables import requests
from app.serving.predictors.predictor import Revision
from app.serving.predictors.service import Predictors
from app.settings import Settings
from app.storage import idempotency, records, tables
from app.storage.engine import Database
from app.storage.failures import Unavailable, WouldBlock
from app.storage.idempotency import HALF, Claim
from app.storage.patience import arrival
from app.storage.record_keys import new_keys
from app.storage.threads import Threads

# Collisions in a row that may pass without any job being settled.
ATTEMPTS = 3
WRITTEN_TABLES = (requests, tables.pending, tables.idempotency)

Scored = list[tuple[list[Job], AnsweredItems]]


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
        self._bounds = FileLimits(*map(settings.limit, ("max_predict_bytes", "max_items", "max_classes")))
        self._epoch = -1
        """As last read; it may be out of date."""
        self.on_commit: Callable[[int, list[Any]], None] | None = None
        """Told the number of requests in each commit, and their answers."""

    async def answer_from_memory(self, jobs: Sequence[Job], threads: Threads) -> None:
        """As `answer`, but computing on the event loop and using a thread only to commit.

        Objects that change threads change cores, which costs a small request a tenth of its time. This
        bets that all is cached and current and that no job is a retry; if not, `answer` starts afresh.
        """
        epoch = self._epoch
        try:
            new = self._admit(jobs, epoch)
            scored = self._score(new, epoch)
            if (
                scored
                and len(new) == len(jobs)
                and not any(job.idempotency_digest and job.result for job in jobs)
            ):
                commit = _Commit(scored)
                if await threads.run(lambda: commit.store(self._database, epoch)):
                    return self._reply_all(commit)
        except WouldBlock:
            pass
        except Unavailable as failure:
            if not failure.collision:
                raise
        for job in jobs:
            job.result = None
        return await threads.run(lambda: self.answer(jobs))

    def answer(self, jobs: Sequence[Job]) -> None:
        """Gives each job its result. A job's fault is its own, and no reply exists before its commit."""
        arrival.set(jobs[0].arrival)  # Jobs are in the order of their arrival.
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
        self._epoch = epoch = records.current_epoch(self._database)
        new = self._admit(jobs, epoch)
        if marked := {job.idempotency_digest[:HALF]: job for job in new if job.idempotency_digest}:
            for claim in idempotency.earlier(self._database, marked):
                self._replay(marked[claim.digest], claim.request_key)
        if scored := self._score([job for job in new if job.result is None], epoch):
            commit = _Commit(scored)
            commit.store(self._database)
            self._reply_all(commit)

    def _admit(self, jobs: Sequence[Job], epoch: int) -> list[Job]:
        """Refuses revoked keys. A second job with one Idempotency-Key is left for the next round."""
        revoked = self._keys.revoked_as_of(epoch)
        admitted, seen = [], set()
        for job in jobs:
            if job.caller.key in revoked:
                job.result = not_valid()
            elif job.idempotency_key is None:
                admitted.append(job)
            else:
                try:
                    job.idempotency_digest = idempotency.idempotency_digest(
                        job.idempotency_key, job.predictor, job.caller.name, job.sent.content()
                    )
                except Refusal as refusal:
                    job.result = refusal
                    continue
                if (digest := job.idempotency_digest[:HALF]) not in seen:
                    seen.add(digest)
                    admitted.append(job)
        return admitted

    def _score(self, jobs: Sequence[Job], epoch: int) -> Scored:
        scored: Scored = []
        for (revision, with_p_values), its_jobs in self._by_revision(jobs, epoch).items():
            calibration = self._calibrations.ready(revision.calibration_id, with_p_values)
            good, items = read_together(its_jobs, calibration.layout)
            if items is not None:
                items.draws = draw(calibration.procedure.draws, items)
                scored.append((good, AnsweredItems.compute(revision, calibration, items, with_p_values)))
        return scored

    def _replay(self, job: Job, key: int) -> None:
        rows = self._reader.rows([key])
        if not rows:
            job.result = self._reader.missing(format_prediction_id(key, 0))
        elif rows[0].idempotency != job.idempotency_digest:
            job.result = idempotency.key_reused()
        else:
            (stored,) = self._reader.unpack(rows)
            job.inferred = inferred_columns(job.sent, stored.answered.calibration.layout, self._bounds)
            _reply([job], stored.answered, [key], [len(stored)])
            job.replayed = True

    def _by_revision(self, jobs: Sequence[Job], epoch: int) -> dict[tuple[Revision, bool], list[Job]]:
        decoders = {}
        grouped = defaultdict(list)
        for job in jobs:
            try:
                if job.predictor not in decoders:
                    predictor = self._predictors.as_of((job.predictor, epoch))
                    decoders[job.predictor] = RequestDecoder(predictor, self._calibrations, self._bounds)
                grouped[decoders[job.predictor].open(job)].append(job)
            except (Unavailable, WouldBlock):
                raise
            except Exception as error:
                job.result = error
        return grouped

    def _reply_all(self, commit: "_Commit") -> None:
        keys = iter(commit.keys)
        for jobs, answered in commit.scored:
            _reply(jobs, answered, [next(keys) for _ in jobs], [len(job.items) for job in jobs])
        if self.on_commit:
            self.on_commit(
                len(commit.keys),
                [
                    (a.revision.predictor, a.revision.policy, a.verdicts["condition"].tobytes())
                    for _, a in commit.scored
                ],
            )


class _Commit:
    """The records of a batch, ready to be stored."""

    def __init__(self, scored: Scored) -> None:
        self.scored = scored
        self._arrival = min(jobs[0].arrival for jobs, _ in scored)
        self._digests: list[bytes | None] = []
        rows = []
        for jobs, answered in scored:
            digests = [job.idempotency_digest for job in jobs]
            rows += pack(
                answered, [len(job.items) for job in jobs], [job.caller.name for job in jobs], digests
            )
            self._digests += digests
        self.keys = new_keys(len(rows))
        self._run = records.Run(requests, self.keys, rows, sum(len(answered.items) for _, answered in scored))

    def store(self, database: Database, only_in_epoch: int | None = None) -> bool:
        arrival.set(self._arrival)
        with database.write() as connection:
            if only_in_epoch is not None and not records.epoch_is(connection, only_in_epoch):
                return False
            self._run.append(connection)
            if any(self._digests):
                marked = zip(self._digests, self.keys, strict=True)
                idempotency.claim(
                    connection,
                    (
                        Claim(idempotency_digest[:HALF], key)
                        for idempotency_digest, key in marked
                        if idempotency_digest
                    ),
                )
        return True


def _reply(jobs: Sequence[Job], answered: AnsweredItems, keys: Sequence[int], counts: Sequence[int]) -> None:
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
        if job.inferred:
            job.result["columns"] = job.inferred
        start += count
