"""The adjustments that an upload of outcomes makes to adaptive thresholds.

They are stored in the outcomes' own transaction, so an outcome counts exactly when it is recorded.
"""

import sys
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from app.access.callers import Caller, visible
from app.calibrating.calibrations.calibration import Calibration
from app.conformal.adaptation import Correction, Evidence
from app.conformal.batch import NEW_LABEL, Array, Batch, Texts
from app.conformal.procedures.adaptive import Stratum
from app.feedback.outcomes.history import Entry
from app.serving.adjustments import steps
from app.serving.adjustments.derivation import Derivation
from app.serving.adjustments.steps import Owner, Step, Tail
from app.serving.predictions.answered import AnsweredItems
from app.serving.predictions.stored import Stored
from app.serving.predictors.predictor import Revision
from app.serving.tables import adjustments
from app.storage import records
from app.storage.bulk import one_of
from app.storage.packing import to_json
from app.storage.record_keys import new_keys


def measure(answered: AnsweredItems, labels: Array) -> Iterator[tuple[Any, ...]]:
    """Gives the last parts of these outcomes' entries in `outcomes.labels`; `Entry` describes them."""
    calibration, score = answered.calibration, answered.calibration.layout.score
    if score.has_classes:
        labels = np.where(labels < calibration.layout.width, labels, NEW_LABEL)
    levels = answered, *answered.other_answers()
    missed = np.concatenate([score.missed_sides(level.regions, labels) for level in levels], axis=1)
    others_missed = missed.reshape(len(labels), len(levels), -1)[:, 1:].any(axis=2).sum(axis=1).tolist()
    if not answered.revision.adapt:
        return zip(others_missed)
    rows, most = Batch(answered.items.outputs, labels, draws=answered.items.draws), sys.float_info.max
    scores = np.concatenate([score.of_labels(block)[0] for block in rows.blocks()]).clip(-most, most)
    bits = missed @ (1 << np.arange(missed.shape[1]))
    counted = np.where(calibration.procedure.can_hold(labels), scores.astype(object), np.array(None))
    return zip(others_missed, bits.tolist(), counted.tolist(), strict=True)


class Origin(NamedTuple):
    """How a request was answered under an adaptive revision."""

    revision: Revision
    calibration: Calibration
    adjustment: int
    groups: Texts | None

    def stratum(self, position: int, label: Any) -> Stratum:
        column, classes = self.calibration.procedure.stratum_column, self.calibration.layout.classes
        if column == "label" and classes:
            return classes.position(label)
        return self.groups[position] if column and self.groups else None


def origins_of(stored: Stored) -> Iterator[tuple[int, Origin]]:
    """Yields each of these whole requests' keys with its origin, if their thresholds adapt."""
    answered, groups = stored.answered, stored.answered.items.groups
    if answered.adjustments is not None:
        for start, stop in pairwise([*np.flatnonzero(stored.positions == 0).tolist(), len(stored)]):
            number, its_groups = int(answered.adjustments[start]), groups and groups[start:stop]
            yield int(stored.keys[start]), Origin(answered.revision, answered.calibration, number, its_groups)


@dataclass
class _Part:
    evidence: Evidence
    answered_by: list[int] = field(default_factory=list)
    """The number of the adjustment that answered each new outcome."""


class Moved(NamedTuple):
    owner: Owner
    last: Step | None
    step: Step
    evidence: Evidence
    tail: Tail


class Adjusting:
    """Give it the new and changed labels in the order of their predictions, then `derive` and `append`."""

    def __init__(self, origins: dict[int, Origin], derivation: Derivation, caller: Caller, predictor: str):
        self._origins, self._derivation, self._caller = origins, derivation, caller
        self._parts: dict[tuple[Owner, tuple[float, ...]], dict[Stratum, _Part]] = defaultdict(dict)
        self._moved: list[list[Moved]] = []
        self._own, self._seen = visible(caller, adjustments, predictor=predictor), 0

    def add(self, key: int, entries: Iterable[tuple[list[Any], Entry | None]]) -> None:
        """Takes one request's entries, each with the label that it corrects."""
        if not (origin := self._origins.get(key)):
            return
        alphas = tuple(map(float, (origin.calibration.recipe.alpha, *origin.revision.extra_alphas)))
        parts = self._parts[Owner.of(origin.revision), alphas]

        def part_of(position: int, label: Any) -> _Part:
            stratum = origin.stratum(position, label)
            return parts.get(stratum) or parts.setdefault(stratum, _Part(Evidence(alphas)))

        for (position, label, *_, missed, score), before in entries:
            part, address = None if score is None else part_of(position, label), (key, position)
            if before and before.score is not None:
                old = part_of(position, before.label)
                new = (score, before.missed, missed) if old is part else (None, before.missed, 0)
                old.evidence.corrections.append(Correction(address, *new))
                part = None if old is part else part
            if part:
                part.evidence.addresses.append(address)
                part.evidence.scores.append(score)
                part.evidence.missed.append(missed)
                part.answered_by.append(origin.adjustment)

    def derive(self, connection: sa.Connection) -> None:
        """Works out one adjustment, unless the predictions differ in their calibration or their alphas."""
        self._seen = self._newest(connection)[0] if self._parts else 0
        earlier: dict[tuple[Owner, Stratum], list[Evidence]] = defaultdict(list)
        for (owner, _), parts in self._parts.items():
            moved = []
            for stratum, part in parts.items():
                last, evidence = owner.newest(connection, stratum), part.evidence
                unstored = earlier[owner, stratum]
                stored = last.counted if last else 0
                counted = stored + sum(len(each.scores) for each in (*unstored, evidence))
                oldest = min(part.answered_by, default=steps.NEWEST)
                later = (
                    owner.counts_since(connection, stratum, oldest) if last and last.number > oldest else []
                )
                counts = [*map(itemgetter(1), later), stored]
                evidence.lags = [
                    counted - counts[bisect_right(later, number, key=itemgetter(0))]
                    for number in part.answered_by
                ]
                unstored.append(evidence)
                tracks, tail = self._derivation.derive(connection, owner, stratum, last, *unstored)
                step = Step(0, 0, stratum, len(evidence.scores), counted, tracks)
                moved.append(Moved(owner, last, step, evidence, tail))
            self._moved += [moved] * bool(moved)

    def still_holds(self, connection: sa.Connection) -> bool:
        """Other strata may have moved meanwhile, which changes only the new adjustments' numbers."""
        if not self._moved:
            return True
        tags = {steps.tag_of(each.step.stratum) for moved in self._moved for each in moved}
        touched = adjustments.c.number > self._seen, one_of(connection, adjustments.c.stratum_tag, tags)
        return not connection.scalar(sa.select(sa.exists().where(self._own, *touched)))

    def append(self, connection: sa.Connection) -> list[tuple[Owner, Step]]:
        """Returns each step that made a threshold infinite, with its owner."""
        overdrawn = []
        newest, after = self._newest(connection) if self._moved else (0, 0)
        for number, moved in enumerate(self._moved, newest + 1):
            keys, rows = new_keys(len(moved), after), []
            for key, (owner, last, unnumbered, evidence, tail) in zip(keys, moved, strict=True):
                step = unnumbered._replace(key=key, number=number)
                stratum = to_json(step.stratum), steps.tag_of(step.stratum)
                content = step.outcomes, step.counted, steps.pack(step.tracks), steps.pack(evidence)
                rows.append((*self._caller.stamp, *owner[1:], number, *stratum, *content))
                self._derivation.remember(owner, last, step, tail)
                if step.overdrawn() - (last.overdrawn() if last else set()):
                    overdrawn.append((owner, step))
            records.Run(adjustments, steps.FORMAT, keys, rows, len(rows)).append(connection)
        return overdrawn

    def _newest(self, connection: sa.Connection) -> tuple[int, int]:
        """Gives the number of the predictor's newest adjustment, and the key of its last step."""
        number = sa.select(sa.func.max(adjustments.c.number)).where(self._own).scalar_subquery()
        newest = sa.select(*map(sa.func.max, adjustments.c["number", "key"]))
        found = connection.execute(newest.where(self._own, adjustments.c.number == number)).one()
        return found[0] or 0, found[1] or 0
