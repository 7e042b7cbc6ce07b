"""Answering the jobs of each revision in one pass of arithmetic, without using the database."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from app.calibrating.calibrations.calibration import Calibration
from app.conformal.batch import Batch, draw
from app.errors import Limit, invalid_field
from app.inputs import json_rows
from app.inputs.layout import Layout
from app.inputs.validation import faults_within
from app.serving.predictions.answered import AnsweredItems
from app.serving.predictions.jobs import Job
from app.serving.predictions.stored import pack
from app.serving.predictors.predictor import Revision

P_VALUE_BYTES = 20

Scored = tuple[list[Job], AnsweredItems]
"""Jobs, and their items one after another."""


class Group(NamedTuple):
    """Jobs that one revision answers in one pass."""

    jobs: list[Job]
    revision: Revision
    with_p_values: bool
    calibration: Calibration


def score(groups: Sequence[Group], most_reply: Limit) -> list[Scored]:
    """Gives each job its row to store, or else its refusal. A group that is all refused is left out."""
    # Each step is taken for all groups before the next. With many small groups that is far quicker, since
    # the step's code stays in the processor's cache.
    read = [_read(group, most_reply) for group in groups]
    scored = [
        (jobs, _answer(group, items))
        for group, (jobs, items) in zip(groups, read, strict=True)
        if items is not None
    ]
    for jobs, answered in scored:
        counts, stamps = [job.count for job in jobs], [job.caller.stamp for job in jobs]
        for job, row in zip(jobs, pack(answered, counts, stamps, [job.digest for job in jobs]), strict=True):
            job.row = row
    return scored


def _read(group: Group, most_reply: Limit) -> tuple[list[Job], Batch | None]:
    jobs, _, with_p_values, calibration = group
    layout, readable = calibration.layout, []
    # At worst every class is in each of an item's sets, and again among the uncalibrated ones.
    p_value_bytes = with_p_values * P_VALUE_BYTES * len(layout.classes or ())
    sets = 2 + len(calibration.others)
    most_item_bytes = sets * layout.classes.total_json_size + p_value_bytes if layout.classes else 0
    for job in jobs:
        try:
            job.items = job.codec.read(layout)
            job.count = len(job.items)
            if with_p_values and (obstacle := calibration.procedure.p_value_obstacle()):
                why = f"cannot have p_values: they need classes and the plain rule, not {obstacle}"
                raise invalid_field("include", why)
            if job.count * most_item_bytes > most_reply.value:
                _check_reply_size(job, calibration, p_value_bytes, most_reply)
            readable.append(job)
        except Exception as error:
            job.refusal = error
    return _join(readable, layout)


def _answer(group: Group, items: Batch) -> AnsweredItems:
    _, revision, with_p_values, calibration = group
    items.draws = draw(calibration.procedure.draws + revision.policy.draws, items)
    return AnsweredItems.compute(revision, calibration, items, with_p_values)


def _check_reply_size(job: Job, calibration: Calibration, p_value_bytes: int, most: Limit) -> None:
    """A reply repeats the names of classes for every item, and so can dwarf its request."""
    procedure, classes = calibration.procedure, calibration.layout.classes
    assert classes is not None
    # The sets are worked out on trial, since one reply that is too large must not fail a whole batch.
    job.items = items = job.items if isinstance(job.items, Batch) else _checked(job.items, calibration.layout)
    uncalibrated = 0 if procedure.uncalibrated is None else int(procedure.uncalibrated @ classes.json_sizes)
    size = len(items) * (uncalibrated + p_value_bytes)
    for block in items.blocks():
        drawn = replace(block, draws=draw(procedure.draws, block))
        for each in (procedure, *calibration.others):
            size += int(each.answer(drawn).regions.sum(axis=0) @ classes.json_sizes)
        most._replace(what="bytes of classes and p-values in its reply").check(size)


def _checked(rows: Any, layout: Layout) -> Batch:
    with faults_within(layout.noun):
        return json_rows.to_batch(rows, layout)


def _join(jobs: list[Job], layout: Layout) -> tuple[list[Job], Batch | None]:
    """The jobs whose items are valid, and those items. If any is not, halving finds whose it is."""
    unchecked, checked, batches = [], [], []
    rows: list[Any] = []
    for job in jobs:
        if isinstance(job.items, Batch):
            checked.append(job)
            batches.append(job.items)
        else:
            unchecked.append(job)
            rows += job.items
    try:
        good, batches = unchecked + checked, [_checked(rows, layout), *batches] if rows else batches
    except Exception as error:
        if len(jobs) == 1:
            jobs[0].refusal = error
            return [], None
        halves = [_join(half, layout) for half in (jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :])]
        good = [job for its_jobs, _ in halves for job in its_jobs]
        batches = [batch for _, batch in halves if batch is not None]
    return good, Batch.join(batches) if batches else None
