"""What a PUT would do to a model's callers, judged by its recent predictions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from app.access.callers import Caller
from app.calibrating.calibrations.calibration import Calibration
from app.calibrating.calibrations.schemas import Notice
from app.calibrating.calibrations.service import Calibrations
from app.conformal.batch import Batch, draw
from app.conformal.diagnostics import number
from app.conformal.policy import ACTIONS
from app.errors import Refusal, quote
from app.inputs import validation
from app.serving.adjustments.courses import Courses
from app.serving.indexes import scans
from app.serving.predictions.answered import AnsweredItems
from app.serving.predictions.reader import Reader
from app.serving.predictors.predictor import Revision
from app.serving.predictors.schemas import Preview, Service
from app.serving.predictors.service import Proposal
from app.serving.predictors.warnings import warnings_of
from app.storage.backlog import Backlog
from app.storage.engine import Database
from app.storage.failures import Unavailable
from app.storage.record_keys import MAX_KEY

RECENT_PREDICTIONS = 1000


@dataclass
class Previews:
    _database: Database
    _backlog: Backlog
    _calibrations: Calibrations
    _reader: Reader
    _courses: Courses

    def preview(self, caller: Caller, proposal: Proposal) -> Preview:
        recent, before = self._recent(caller, proposal), proposal.before
        current, was = before and before.serving.get(proposal.model), None
        if before and current:
            was = self._service(
                replace(current, label_delay_seconds=before.newest.label_delay_seconds), recent
            )
        return {
            "name": proposal.name,
            "model_version": proposal.model,
            "adds_revision": proposal.adds_revision,
            "recent_predictions": sum(len(answered.items) for answered in recent),
            "before": was,
            "after": self._service(proposal.revision, recent),
            "warnings": [
                *warnings_of(proposal.revision, proposal.calibration),
                *self._warnings(proposal, recent),
            ],
        }

    def warnings(self, caller: Caller, proposal: Proposal) -> list[Notice]:
        recent: list[AnsweredItems] = []
        if (old := self._in_service(proposal)) and _demands(old) != _demands(_proposed(proposal)):
            with suppress(Unavailable):  # A rollback must not wait for the indexes.
                recent = self._recent(caller, proposal)
        return list(self._warnings(proposal, recent))

    def _in_service(self, proposal: Proposal) -> Calibration | None:
        current = proposal.before and proposal.before.serving.get(proposal.model)
        return self._calibrations.load(current.calibration_id).under(current.adapt) if current else None

    def _recent(self, caller: Caller, proposal: Proposal) -> list[AnsweredItems]:
        """Gives the model's newest predictions under this predictor."""
        self._backlog.catch_up()
        wanted, recent = {"model_version": proposal.model, "predictor": proposal.name}, list[AnsweredItems]()
        with self._database.read() as connection:
            for keys in scans.matching_requests(connection, caller, wanted, range(MAX_KEY)):
                for chunk in self._reader.chunks(keys[:RECENT_PREDICTIONS].tolist(), RECENT_PREDICTIONS):
                    for stored in chunk:
                        room = RECENT_PREDICTIONS - sum(len(answered.items) for answered in recent)
                        recent.append(stored.answered[-room:])
                        if len(stored) >= room:
                            return recent
        return recent

    def _service(self, revision: Revision, recent: Sequence[AnsweredItems]) -> Service:
        ready = self._calibrations.ready(revision.calibration_id, with_p_values=False)
        calibration, policy, actions = self._courses.serving(revision, ready), revision.policy, Counter[int]()
        sizes = 0.0
        for answered in recent:
            if items := _accepted(calibration, answered):
                # The recorded draws are kept, so that chance does not pass for a change.
                items = replace(items, draws=draw(calibration.procedure.draws, items))
                answers = calibration.procedure.answer(items)
                actions.update(policy.judge(answers)[1].tolist())
                sizes += sum(answers.size.tolist())
        return {
            "calibration_id": calibration.id,
            "policy": policy,
            "label_delay_seconds": revision.label_delay_seconds,
            "adapt": revision.adapt,
            "extra_alphas": list(revision.extra_alphas),
            "target": float(1 - calibration.recipe.alpha),
            "fields": _fields(calibration),
            "actions": {action: actions[code] for code, action in enumerate(ACTIONS)},
            "refused": sum(len(answered.items) for answered in recent) - actions.total(),
            "mean_size": number(sizes / actions.total()) if actions else None,
        }

    def _warnings(self, proposal: Proposal, recent: Sequence[AnsweredItems]) -> Iterator[Notice]:
        yield from proposal.warnings
        new, old = _proposed(proposal), self._in_service(proposal)
        if old is None or _demands(old) == _demands(new):
            return
        reasons = [f"items must now hold {field}" for field in _fields(new) if field not in _fields(old)]
        reasons += ["items may no longer hold a weight"] * ("weight" in set(_fields(old)) - set(_fields(new)))
        reasons += ["p_values are no longer given"] * any(
            _lacks_p_values(new, answered) for answered in recent
        )
        total = sum(len(answered.items) for answered in recent)
        refused = total - sum(len(_accepted(new, answered) or ()) for answered in recent)
        message = f"{refused:,} of its last {total:,} predictions lack that, as far as their records show"
        if not (reasons and (refused or not recent)):
            reasons = []
        if _takes_positions(old) and not _takes_positions(new):
            # Records do not say in which form the outputs came.
            reasons, refused = [*reasons, "outputs must now name their classes"], 0
        if reasons:
            yield {
                "code": "callers_refused",
                "message": f"Callers of {quote(proposal.model)} will be refused unless they change: "
                f"{'; '.join(reasons)}.{f' {message}.' * bool(refused)}",
            }


def _proposed(proposal: Proposal) -> Calibration:
    return proposal.calibration.under(proposal.revision.adapt)


def _fields(calibration: Calibration) -> list[str]:
    return [
        *calibration.layout.score.reads,
        *(name for name in calibration.procedure.needs if name != "unit"),
    ]


def _takes_positions(calibration: Calibration) -> bool:
    return bool(calibration.layout.classes and calibration.layout.classes.declared)


def _demands(calibration: Calibration) -> tuple[object, ...]:
    """Two calibrations accept the same requests if these are equal."""
    return _fields(calibration), _takes_positions(calibration), bool(calibration.procedure.p_value_obstacle())


def _lacks_p_values(calibration: Calibration, answered: AnsweredItems) -> bool:
    return answered.with_p_values and bool(calibration.procedure.p_value_obstacle())


def _accepted(calibration: Calibration, answered: AnsweredItems) -> Batch | None:
    """Gives those of some recorded items that this calibration would answer, in the form that it reads."""
    items, needs = answered.items, calibration.procedure.needs
    outputs = answered.calibration.layout.outputs_for(calibration.layout.score, items.outputs)
    if (
        outputs is None
        or ("weight" in needs) != (items.weights is not None)
        or _lacks_p_values(calibration, answered)
    ):
        return None
    items = replace(items, outputs=outputs)
    if "group" in needs:
        items = items[np.flatnonzero([group is not None for group in items.groups or ()])]
    try:
        validation.check(items, calibration.layout)
    except Refusal:
        return None
    return items
