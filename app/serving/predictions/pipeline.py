"""The one way from a batch of jobs to their recorded answers, whatever wire format they came in.

A round resolves each job's predictor from the cache, scores the jobs, and commits those whose predictor
turns out to be still current. Only the others take part in another round. A job's fault is its own, and no
job gets its reply before its record is durable.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from app.access.keys import Keys, not_valid
from app.calibrating.calibrations.calibration import Calibration
from app.calibrating.calibrations.service import Calibrations
from app.errors import Limit
from app.serving.adjustments.courses import Courses
from app.serving.ids import format_prediction_id
from app.serving.predictions.jobs import Job, Predictions
from app.serving.predictions.lanes import Lane
from app.serving.predictions.reader import Reader
from app.serving.predictions.results import Drafts, NewRecords
from app.serving.predictions.scoring import Group, Scored, score
from app.serving.predictors.predictor import Revision
from app.serving.predictors.service import Predictors, no_such_predictor
from app.serving.tables import requests
from app.storage import idempotency, tables
from app.storage.changes import Changes
from app.storage.engine import Database
from app.storage.failures import Unavailable
from app.storage.idempotency import HALF, idempotency_digest

Groups = dict[tuple[Revision, bool], list[Job]]
"""Jobs by the revision that serves them, and by whether they want p-values."""

# So many collisions in a row may pass without any job turning out to be a retry.
COLLISIONS = 3
WRITTEN_TABLES = (requests, tables.pending, tables.idempotency)


@dataclass
class Pipeline:
    database: Database
    changes: Changes
    keys: Keys
    calibrations: Calibrations
    predictors: Predictors
    courses: Courses
    reader: Reader
    most_reply_bytes: Limit
    on_commit: Callable[[int, list[Any]], None] = lambda requests, answers: None
    """Is told of each commit; see `Metrics.commit`."""

    async def answer(self, lane: Lane, jobs: Sequence[Job]) -> None:
        """Gives each job its result. The jobs are in the order of their arrival."""
        while jobs:
            try:
                await self._round(lane, jobs)
            except Exception as error:
                for job in jobs:
                    job.result = job.result or error
            jobs = [job for job in jobs if job.result is None]

    async def _round(self, lane: Lane, jobs: Sequence[Job]) -> None:
        oldest, targets = jobs[0], {(j.caller.project, j.predictor): (j.caller, j.predictor) for j in jobs}
        bases = {name: self.predictors.peek(*target) for name, target in targets.items()}
        if missing := [name for name in bases if bases[name] is None]:
            bases |= await lane.wait(
                oldest, lambda: {n: self.predictors.served(*targets[n]) for n in missing}
            )
        jobs, groups = await lane.compute(oldest, self._open, jobs, bases)

        ready = {group: self._peek(*group) for group in groups}
        if unready := [group for group in ready if ready[group] is None]:
            ready |= await lane.wait(oldest, lambda: {group: self._load(*group) for group in unready})
        scored, new = await lane.compute(oldest, self._score, groups, ready)

        # The replies are drafted while the disk works. Any sooner, and that would keep the GIL from the
        # statements. No job gets its reply until the commit has returned.
        written, committed = lane.wait_in_two_steps(oldest, self._settle, jobs, new)
        try:
            drafts = await lane.compute(oldest, Drafts, scored, early) if (early := await written) else None
        finally:
            new = await committed
        if drafts is None or new is not early:
            drafts = await lane.compute(oldest, Drafts, scored, new)
        for job, reply in drafts.replies:
            job.result = reply
        if drafts.replies:
            self.on_commit(len(drafts.replies), drafts.answers)

    def _peek(self, revision: Revision, with_p_values: bool) -> Calibration | None:
        calibration = self.calibrations.peek_ready(revision.calibration_id, with_p_values)
        return calibration and self.courses.peek(revision, calibration)

    def _load(self, revision: Revision, with_p_values: bool) -> Calibration:
        return self.courses.serving(revision, self.calibrations.ready(revision.calibration_id, with_p_values))

    def _open(self, jobs: Sequence[Job], bases: dict[tuple[str, str], Any]) -> tuple[list[Job], Groups]:
        """Gives the jobs of this round, without any whose Idempotency-Key an earlier one of them has."""
        opened, groups, claimed = [], defaultdict(list), set()
        for job in jobs:
            basis = bases[job.caller.project, job.predictor]
            job.basis, job.refusal = basis, None
            try:
                if job.idempotency_key is not None:
                    content = job.codec.content()
                    job.digest = idempotency_digest(
                        job.idempotency_key, job.caller.project, job.predictor, job.caller.name, content
                    )
                    if job.digest[:HALF] in claimed:
                        continue
                    claimed.add(job.digest[:HALF])
                if (served := basis.value) is None:
                    raise no_such_predictor(job.predictor)
                model_version, with_p_values = job.codec.open(served.newest_fields)
                groups[served.predictor.revision_for(model_version), with_p_values].append(job)
            except Exception as error:
                job.refusal = error
            opened.append(job)
        return opened, groups

    def _score(self, groups: Groups, ready: dict[Any, Calibration]) -> tuple[list[Scored], NewRecords]:
        each = [Group(jobs, *group, ready[group]) for group, jobs in groups.items()]
        scored = score(each, self.most_reply_bytes)
        return scored, NewRecords([job for jobs, _ in scored for job in jobs])

    def _settle(
        self, on_written: Callable[[NewRecords], None], jobs: list[Job], new: NewRecords
    ) -> NewRecords:
        """Commits the jobs that still hold and gives their records. It confirms the refusals that hold."""
        collisions = 0
        while True:
            try:
                current, new = self._commit(jobs, new, on_written)
                break
            except Unavailable as failure:
                # Either some jobs are retries, or another replica has taken the same record keys.
                if not failure.collision or collisions == COLLISIONS:
                    raise
                collisions = 0 if self._replay_retries(new.jobs) else collisions + 1
                new = NewRecords([job for job in new.jobs if job.result is None])
        if refused := [job for job in current if job.refusal]:
            self._replay_retries(refused)  # Its first reply outlives whatever would refuse a request now.
            for job in refused:
                job.result = job.result or job.refusal
        return new

    def _commit(
        self, jobs: list[Job], new: NewRecords, on_written: Callable[[NewRecords], None]
    ) -> tuple[list[Job], NewRecords]:
        """Gives the jobs whose key is still valid and whose predictor has not changed, and stores theirs."""
        with self.database.write() if new.jobs else self.database.read() as connection:
            self.changes.follow()
            revoked = self.keys.revoked()
            for job in jobs:
                if job.caller.key_id in revoked:
                    job.result = not_valid()
            current = [job for job in jobs if job.result is None and job.basis and job.basis.is_current]
            if len(current) < len(jobs):
                new = NewRecords([job for job in current if not job.refusal])
            if new.jobs:
                new.append(connection)
                on_written(new)
        return current, new

    def _replay_retries(self, jobs: list[Job]) -> bool:
        """Gives each retry among the jobs its first reply. Returns whether there were any."""
        by_digest = {job.digest[:HALF]: job for job in jobs if job.digest and job.result is None}
        claims = idempotency.earlier(self.database, by_digest) if by_digest else ()
        for claim in claims:
            job, rows = by_digest[claim.digest], self.reader.rows([claim.request_key])
            if not rows:
                job.result = self.reader.missing(job.caller, format_prediction_id(claim.request_key, 0))
            elif refusal := idempotency.mismatch(rows[0].idempotency, job.digest):
                job.result = refusal
            else:
                (stored,) = self.reader.unpack(rows)
                job.result = job.codec.reply(Predictions(stored.answered, stored.ids()), slice(None))
                job.was_replayed = True
        return bool(claims)
