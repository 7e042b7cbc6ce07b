"""A predictor's report, added up from the facts a bounded piece at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
import sqlalchemy as sa

from app.access.callers import Caller, visible
from app.calibrating.calibrations.calibration import Calibration
from app.calibrating.calibrations.schemas import Notice
from app.calibrating.calibrations.service import Calibrations
from app.conformal.diagnostics import Breakdown, ClassName, Slice, Tally
from app.conformal.policy import ACTIONS, EMPTY
from app.errors import invalid_field, quote
from app.feedback.reports.drift import watch
from app.feedback.reports.schemas import Report, ReportQuery
from app.serving.indexes import facts
from app.serving.predictors.service import Predictors
from app.serving.tables import revisions
from app.storage.backlog import Backlog
from app.storage.engine import Database
from app.storage.record_keys import KEYS_A_SECOND, time_of

MAX_PERIODS = 60
_PERIODS = (1, 10, 60, 600, 3600, 6 * 3600, 86_400, 7 * 86_400, 28 * 86_400, 364 * 86_400)


class Reports:
    def __init__(
        self, database: Database, backlog: Backlog, calibrations: Calibrations, predictors: Predictors
    ) -> None:
        self._database, self._backlog = database, backlog
        self._calibrations, self._predictors = calibrations, predictors

    def report(self, caller: Caller, name: str, query: ReportQuery) -> Report:
        newest = self._predictors.get(caller, name).newest
        wanted = {"predictor": name} | query.model_dump(
            include={"model_version", "revision"}, exclude_none=True
        )
        self._backlog.catch_up()
        with self._database.read() as connection:
            in_view = self._in_view(connection, caller, wanted, query.keys)
            models = {calibration.recipe.model_version: calibration.class_names for calibration in in_view}
            classes = list({facts.tag("label", c): c for names in models.values() for c in names}.values())
            task = self._calibrations.load(newest.calibration_id).layout.score
            totals = _Totals(
                Breakdown(task, classes), classes, _period(connection, caller, wanted, query.keys)
            )
            for some in facts.scan(connection, caller, wanted, query.keys):
                totals.add(some)
            found = totals.breakdown.result(lambda tag: facts.group_name(connection, tag))
            watched = in_view[0] if in_view else None
            drift = watch(connection, caller, name, watched, newest.label_delay_seconds, query.keys.stop)
        count, labelled = (int(total) for total in totals.by_action.sums[:2].sum(axis=1))
        by_action = totals.by_action.slices(ACTIONS.__getitem__)
        return {
            "predictor": name,
            "predictions": count,
            "labelled": labelled,
            "labelled_share": labelled / count if count else None,
            "target": float(1 - watched.procedure.rule.alpha) if watched else None,
            "coverage": found["coverage"],
            "sizes": {
                "mean": found.get("mean_size", found.get("mean_width")),
                "empty_rate": found["empty_rate"],
                "counts": {str(part["name"]): part["count"] for part in found["by_size"]},
            },
            "actions": {action: part["count"] for action, part in zip(ACTIONS, by_action, strict=True)},
            "by_class": [] if task.task == "multilabel" else found["by_class"],
            "by_group": sorted(found["by_group"], key=lambda part: str(part["name"])),
            "by_size": found["by_size"],
            "by_action": [part for part in by_action if part["count"]],
            "over_time": totals.periods(),
            "period_seconds": totals.period,
            "drift": drift,
            "warnings": list(_warnings(count, labelled, in_view)),
        }

    def _in_view(
        self, connection: sa.Connection, caller: Caller, wanted: dict[str, str | int], keys: range
    ) -> list[Calibration]:
        """The calibrations that the filters and the window's end admit, newest first."""
        query = sa.select(*revisions.c["key", "calibration_id"]).where(visible(caller, revisions, **wanted))
        rows = connection.execute(query.order_by(revisions.c.revision.desc())).all()
        if not rows:
            field = list(wanted)[-1]
            raise invalid_field(field, f"{quote(wanted[field])} matches no revision of this predictor")
        ids = dict.fromkeys(row.calibration_id for row in rows if row.key < keys.stop)
        return [self._calibrations.load(calibration_id) for calibration_id in ids]


class _Totals:
    def __init__(self, breakdown: Breakdown, classes: Sequence[ClassName], period: int) -> None:
        self.breakdown, self.period = breakdown, period
        self._class_tags = [facts.tag("label", name) for name in classes]
        self.by_action, self._over_time = Tally(range(len(ACTIONS))), Tally()

    def add(self, some: np.ndarray) -> None:
        covered = some["covered"].astype(np.float64)
        labels = facts.places_of(some["label"], self._class_tags) if self._class_tags else None
        self.breakdown.add(some["size"], some["condition"] == EMPTY, covered, labels, some["group"])
        self.by_action.add(some["action"].astype(np.int64), covered)
        self._over_time.add(some["key"] // (self.period * KEYS_A_SECOND), covered)

    def periods(self) -> list[Slice]:
        return self._over_time.slices(lambda index: time_of(index * self.period * KEYS_A_SECOND))


def _period(connection: sa.Connection, caller: Caller, wanted: dict[str, str | int], keys: range) -> int:
    seconds = len(facts.span(connection, caller, wanted, keys)) / KEYS_A_SECOND
    return next((period for period in _PERIODS if seconds <= MAX_PERIODS * period), _PERIODS[-1])


def _warnings(count: int, labelled: int, in_view: Sequence[Calibration]) -> Iterator[Notice]:
    if 0 < labelled < count:
        yield {
            "code": "partly_labelled",
            "message": f"Only {labelled:,} of {count:,} predictions have an outcome. If hits or misses tend "
            "to be labelled first, these figures are biased, and their intervals do not show it.",
        }
    if len(in_view) > 1:
        yield {
            "code": "several_calibrations",
            "message": f"These figures may pool {len(in_view)} calibrations, but drift and target are those "
            f"of the newest, {in_view[0].id}. Ask for one revision or model_version to see them apart.",
        }
