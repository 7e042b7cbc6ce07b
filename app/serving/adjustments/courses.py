"""Gives a calibration as a revision serves it: with its extra alphas, and its adaptive thresholds.

Adjustments do not move the epoch, which every predictor would pay for. Instead each batch for an adaptive
predictor asks for the steps that are new, once its requests have arrived.
"""

from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import sqlalchemy as sa

from app.calibrating.calibrations.calibration import Calibration
from app.calibrating.calibrations.service import CACHED_SCORES, Calibrations
from app.conformal.batch import Batch
from app.conformal.procedures.adaptive import Course
from app.conformal.procedures.base import Procedure
from app.serving.adjustments import steps
from app.serving.adjustments.derivation import Derivation
from app.serving.adjustments.steps import NEWEST, Owner, Step
from app.serving.predictors.predictor import Revision
from app.serving.tables import adjustments
from app.storage.cache import Cache, Shelf
from app.storage.engine import Database

CACHED_THRESHOLDS = 2_000_000
# Further behind than this, it is quicker to read each stratum's newest step.
MOST_STEPS_BEHIND = 20_000

_number = adjustments.c.number
_NEWS = sa.union_all(
    steps.WITHOUT_EVIDENCE.where(adjustments.c.key == sa.bindparam("key")),
    steps.WITHOUT_EVIDENCE.where(
        steps.OWN, _number > sa.bindparam("after"), _number <= sa.bindparam("until", type_=sa.BigInteger)
    ),
).limit(MOST_STEPS_BEHIND)

Setup = tuple[str, tuple[Decimal, ...]]
"""A calibration's id, and the extra alphas that it is served with."""


class _Known(NamedTuple):
    key: int
    """That of the newest step in the course, or 0."""
    course: Course
    served: Calibration


@dataclass
class _Fitted:
    others: list[Procedure]
    start: Course | None
    weight: int


class Courses:
    def __init__(self, database: Database, calibrations: Calibrations) -> None:
        self._database, self._calibrations = database, calibrations
        self._fitted: Cache[tuple[Setup, bool], _Fitted] = Cache(self._fit, CACHED_SCORES, lambda f: f.weight)
        self._known: Shelf[tuple[Owner, Setup, bool], _Known] = Shelf(
            CACHED_THRESHOLDS, lambda known: 100 + known.course.limits.size
        )

    def _fit(self, wanted: tuple[Setup, bool]) -> _Fitted:
        (calibration_id, extra_alphas), adapts = wanted
        calibration = self._calibrations.load(calibration_id)
        own, sample = calibration.procedure, self._calibrations.sample(calibration)
        others = [own.at(Fraction(alpha)).fit(sample, calibration.layout.width) for alpha in extra_alphas]
        size = calibration.examples if own.needs_sorted_scores else 8 * len(own.cutoffs)
        start = Course.start([own, *others], sample) if adapts else None
        return _Fitted(others, start, 100 + size * (len(others) + adapts))

    def peek(self, revision: Revision, calibration: Calibration) -> Calibration | None:
        """As `serving`, but gives None rather than wait for the database."""
        if revision.adapt or not revision.extra_alphas:
            return None if revision.adapt else calibration
        fitted = self._fitted.peek(((calibration.id, revision.extra_alphas), False))
        return replace(calibration, others=fitted.others) if fitted else None

    def serving(self, revision: Revision, calibration: Calibration, until: int = NEWEST) -> Calibration:
        """Counts all adjustments that were committed before this call, or those up to a number."""
        if revision.adapt:
            return self._follow(revision, calibration, until).served
        if not revision.extra_alphas:
            return calibration
        fitted = self._fitted(((calibration.id, revision.extra_alphas), False))
        return replace(calibration, others=fitted.others)

    def rederived(
        self, revision: Revision, calibration: Calibration, number: int, item: Batch
    ) -> Calibration:
        """As `serving`, with the steps that answered an item derived again from those before them."""
        owner, derivation, changed = Owner.of(revision), Derivation(self._calibrations), {}
        course = self._follow(revision, calibration, number).course
        is_by_group = calibration.procedure.stratum_column == "group"
        with self._database.read() as connection:
            for stratum in (item.groups or ()) if is_by_group else course.places:
                if step := owner.newest(connection, stratum, number):
                    last = owner.newest(connection, stratum, step.number - 1)
                    evidence = steps.evidence_of(connection, step)
                    changed[stratum], _ = derivation.derive(connection, owner, stratum, last, evidence)
        return _served(calibration, course.after(changed), number)

    def _follow(self, revision: Revision, calibration: Calibration, until: int) -> _Known:
        owner, setup = Owner.of(revision), (calibration.id, revision.extra_alphas)
        name = owner, setup, until == NEWEST  # An audit of the past must not set the present back.
        known = self._known.peek(name)
        with self._database.read() as connection:
            news = _news(connection, owner, known, until) if known else None
            if known and news == []:
                return known
            if not known or news is None:
                start = self._fitted((setup, True)).start
                assert start is not None
                known, news = _Known(0, start, calibration), owner.newest_of_each(connection, until)
        course = known.course.after({step.stratum: step.tracks for step in news})
        key, number = (news[-1].key, news[-1].number) if news else (0, 0)
        known = _Known(key, course, _served(calibration, course, number))
        self._known.put(name, known)
        return known


def _news(connection: sa.Connection, owner: Owner, known: _Known, until: int) -> list[Step] | None:
    """Gives the steps that follow what is known, oldest first; or None if it is no basis to go on from."""
    number = known.served.adjustment or 0
    parameters = {**owner._asdict(), "key": known.key, "after": number, "until": until}
    rows = connection.execute(_NEWS, parameters).all()
    news = sorted(Step.of(row) for row in rows if row.key != known.key)
    is_lost = known.key and len(news) == len(rows)  # A failover can lose commits.
    return None if is_lost or until < number or len(rows) == MOST_STEPS_BEHIND else news


def _served(calibration: Calibration, course: Course, number: int) -> Calibration:
    own, *others = course.procedures()
    return replace(calibration, procedure=own, others=others, adjustment=number)
