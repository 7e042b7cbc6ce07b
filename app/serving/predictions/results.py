"""What becomes of scored jobs: the records that are stored, and the replies that name them."""

from typing import Any

import numpy as np
import sqlalchemy as sa

from app.serving.ids import request_ids
from app.serving.predictions.jobs import Job, Predictions
from app.serving.predictions.scoring import Scored
from app.serving.predictions.stored import FORMAT
from app.serving.tables import requests
from app.storage import idempotency, records
from app.storage.idempotency import HALF, Claim
from app.storage.record_keys import new_keys
from app.web.replies import Reply


class NewRecords:
    """The rows of some jobs, with their keys and digests, ready for one transaction."""

    def __init__(self, jobs: list[Job]) -> None:
        self.jobs, self.keys = jobs, new_keys(len(jobs))
        self._run = records.Run(
            requests, FORMAT, self.keys, [job.row for job in jobs], sum([job.count for job in jobs])
        )
        self._claims = [
            Claim(j.digest[:HALF], key) for j, key in zip(jobs, self.keys, strict=True) if j.digest
        ]

    def append(self, connection: sa.Connection) -> None:
        idempotency.claim(connection, self._claims)
        self._run.append(connection)


class Drafts:
    """The replies that some records' jobs may be given once those records are durable."""

    def __init__(self, scored: list[Scored], new: NewRecords) -> None:
        self.replies: list[tuple[Job, Reply | Exception]] = []
        self.answers: list[Any] = []
        """For `Metrics.commit`."""
        keys = dict(zip(new.jobs, new.keys, strict=True))
        for jobs, answered in scored:
            if not all(is_kept := [job in keys for job in jobs]):
                answered = answered[np.flatnonzero(np.repeat(is_kept, [job.count for job in jobs]))]
                jobs = [job for job in jobs if job in keys]
            if not jobs:
                continue
            ids = [i for job in jobs for i in request_ids(keys[job], job.count)]
            predictions, start = Predictions(answered, ids), 0
            for job in jobs:
                rows = slice(start, start := start + job.count)
                try:
                    self.replies.append((job, job.codec.reply(predictions, rows)))
                except Exception as error:
                    self.replies.append((job, error))
                job.items = ()  # Freeing them takes a while, and now there is time.
            revision, conditions = answered.revision, answered.verdicts["condition"].tobytes()
            self.answers.append((revision.project, revision.predictor, revision.policy, conditions))
