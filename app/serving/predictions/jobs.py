"""A prediction request on its way through a batch, and the reading of its items."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from app.access.callers import Caller
from app.conformal.batch import Batch
from app.inputs import json_rows
from app.inputs.layout import Layout
from app.inputs.request_body import RequestBody
from app.inputs.validation import faults_within
from app.serving.predictions.schemas import PredictReply


@dataclass(slots=True)
class Job:
    predictor: str
    caller: Caller
    sent: RequestBody
    arrival: float
    """See `patience.arrival`."""
    idempotency_key: bytes | None = None

    idempotency_digest: bytes | None = None
    items: Sequence[Any] | Batch = ()
    """Decoded JSON rows wait to be checked together with other jobs'; anything else is read on its own."""
    inferred: dict[str, str] | None = None
    """The file's columns that were taken for a field although they have another name."""
    result: PredictReply | Exception | None = None
    replayed: bool = False


def read_together(jobs: list[Job], layout: Layout) -> tuple[list[Job], Batch | None]:
    """The jobs whose items are valid, and those items. If any is not, halving finds whose it is."""
    try:
        listed, already_read, batches = [], [], []
        rows: list[Any] = []
        for job in jobs:
            if isinstance(job.items, Batch):
                already_read.append(job)
                batches.append(job.items)
            else:
                listed.append(job)
                rows += job.items
        if rows:
            with faults_within(layout.noun):
                batches.insert(0, json_rows.to_batch(rows, layout))
        return listed + already_read, Batch.join(batches)
    except Exception as error:
        if len(jobs) == 1:
            jobs[0].result = error
            return [], None
    halves = [read_together(half, layout) for half in (jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :])]
    batches = [batch for _, batch in halves if batch is not None]
    return [job for good, _ in halves for job in good], Batch.join(batches) if batches else None
