"""A predictor's report, added up from the facts a bounded piece at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import sqlalchemy as sa

from app.access.callers import Caller, visible
from app.calibrating.calibrations.calibration import Calibration
from app.calibrating.calibrations.schemas import Notice
from app.calibrating.calibrations.service import Calibrations
from app.calibrating.calibrations.slices import omissions
from app.conformal.diagnostics import Breakdown, Slice, each, single_class
from app.conformal.policy import ACCEPT, ACTIONS
from app.errors import invalid_field, quote
from app.feedback.alarms.service import Alarms
from app.feedback.reports.drift import Drifts
from app.feedback.reports.levels import by_alpha, loose_bound
from app.feedback.reports.schemas import Drift, Report, ReportQuery, ReportSliceQuery
from app.feedback.reports.totals import Totals
from app.serving.adjustments.service import Adjustments
from app.serving.indexes import facts, scans
from app.serving.predictors.predictor import Revision
from app.serving.predictors.service import Predictors
from app.serving.tables import revisions
from app.storage.engine import Database
from app.storage.paging import Page
from app.storage.record_keys import KEYS_A_SECOND, MAX_KEY

MAX_ALARMS = 20
MAX_PERIODS = 60
_PERIODS = (1, 10, 60, 600, 3600, 6 * 3600, 86_400, 7 * 86_400, 28 * 86_400, 364 * 86_400)


@dataclass
class Reports:
    _database: Database
    _alarms: Alarms
    _calibrations: Calibrations
    _predictors: Predictors
    _adjustments: Adjustments

    def report(self, caller: Caller, name: str, query: ReportQuery, stratum: str | None = None) -> Report:
        newest = self._predictors.get(caller, name).newest
        delay = newest.label_delay_seconds
        self._alarms.catch_up(caller, name)
        with self._database.read() as connection:
            its_revisions, in_view, totals = self._add_up(connection, caller, newest, query)
            found = totals.breakdown.result(partial(facts.names_of_groups, connection))
            drift = Drifts(self._alarms).newest(connection, caller, name, in_view, delay, query.keys.stop)
            alarms = self._alarms.open(caller, name, [calibration.id for calibration in in_view], MAX_ALARMS)
            levels, adaptation = by_alpha(connection, caller, its_revisions, query.keys), None
            if adaptive := next((revision for revision in its_revisions if revision.adapt), None):
                adaptation = self._adjustments.summary(connection, adaptive, stratum, query.keys)
            elif stratum is not None:
                raise invalid_field("stratum", "chooses an adaptive threshold, and none is in view")
        count, labelled = int(totals.by_action.sums[0].sum()), totals.labelled
        by_action = totals.by_action.slices(each(ACTIONS.__getitem__))
        report: Report = {
            "predictor": name,
            "predictions": count,
            "labelled": labelled,
            "labelled_share": labelled / count if count else None,
            "new_labels": totals.new_labels,
            "target": float(1 - in_view[0].procedure.rule.alpha) if in_view else None,
            "coverage": found["coverage"],
            "accepted_share": by_action[ACCEPT]["count"] / count if count else None,
            "spot_checks": totals.spot_checks(),
            "sizes": {
                "mean": found.get("mean_size", found.get("mean_width")),
                "empty_rate": found["empty_rate"],
                "counts": {str(part["name"]): part["count"] for part in found["by_size"]},
            },
            "actions": {action: part["count"] for action, part in zip(ACTIONS, by_action, strict=True)},
            "by_class": found["by_class"],
            "by_group": sorted(found["by_group"], key=lambda part: str(part["name"])),
            "by_size": found["by_size"],
            "by_action": [part for part in by_action if part["count"]],
            "over_time": totals.periods(),
            "period_seconds": totals.period,
            "drift": drift,
            "open_alarms": alarms,
            "warnings": [
                *_warnings(count, totals, in_view, drift),
                *omissions(found, f"/v1/predictors/{name}/report"),
            ],
        }
        if levels:
            report["by_alpha"] = levels
        if adaptation:
            report["adaptation"] = adaptation
            report["warnings"] += loose_bound(adaptation)
        for score in (calibration.layout.score for calibration in in_view[:1]):
            if score.names_one_label:
                report["single_class"] = single_class(found["by_size"])
            if score.task == "candidates":
                report["misses"] = {
                    "never_offered": totals.never_offered,
                    "dropped": totals.misses - totals.never_offered,
                }
        return report | {"omitted": found["omitted"]} if "omitted" in found else report

    def slices(self, caller: Caller, name: str, query: ReportSliceQuery) -> Page[Slice]:
        newest = self._predictors.get(caller, name).newest
        self._alarms.catch_up(caller, name)
        with self._database.read() as connection:
            *_, totals = self._add_up(connection, caller, newest, query)
            return query.page(totals.breakdown, partial(facts.names_of_groups, connection))

    def drift(self, caller: Caller, name: str, model_version: str) -> Drift:
        """Gives a model's drift as it is stored, which takes no scan of its predictions."""
        with self._database.read() as connection:
            wanted: dict[str, str | int] = {"predictor": name, "model_version": model_version}
            in_view = self._in_view(self._revisions(connection, caller, wanted, range(MAX_KEY)))
            delay = self._predictors.get(caller, name).newest.label_delay_seconds
            return Drifts(self._alarms).newest(connection, caller, name, in_view, delay)

    def _add_up(
        self, connection: sa.Connection, caller: Caller, newest: Revision, query: ReportQuery
    ) -> tuple[list[Revision], list[Calibration], Totals]:
        score = self._calibrations.load(newest.calibration_id).layout.score
        wanted = _wanted(newest.predictor, query)
        its_revisions = self._revisions(connection, caller, wanted, query.keys)
        in_view = self._in_view(its_revisions)
        models = {c.recipe.model_version: c.class_names for c in in_view if not score.several_labels}
        classes = list({facts.tag("label", c): c for names in models.values() for c in names}.values())
        totals = Totals(Breakdown(score, classes), classes, _period(connection, caller, wanted, query.keys))
        # Facts do not name their calibration, so those whose guarantees differ in scope are read apart.
        is_mixed = _is_mixed(in_view)
        for calibration in in_view if is_mixed else in_view[:1]:
            own = {"calibration_id": calibration.id} if is_mixed else {}
            for some in scans.scan(connection, caller, own | wanted, query.keys):
                totals.add(some, calibration.procedure)
        return its_revisions, in_view, totals

    def _in_view(self, its_revisions: Sequence[Revision]) -> list[Calibration]:
        """The calibrations of these revisions, newest first."""
        adapts: dict[str, bool] = {}
        for revision in its_revisions:
            adapts.setdefault(revision.calibration_id, revision.adapt)
        return [self._calibrations.load(name).under(adapt) for name, adapt in adapts.items()]

    def _revisions(
        self, connection: sa.Connection, caller: Caller, wanted: dict[str, str | int], keys: range
    ) -> list[Revision]:
        """The revisions that the filters and the window's end admit, newest first."""
        query = revisions.select().where(visible(caller, revisions, **wanted))
        rows = connection.execute(query.order_by(revisions.c.revision.desc())).all()
        if not rows:
            field = list(wanted)[-1]
            raise invalid_field(field, f"{quote(wanted[field])} matches no revision of this predictor")
        return [Revision.from_row(row) for row in rows if row.key < keys.stop]


def _wanted(name: str, query: ReportQuery) -> dict[str, str | int]:
    chosen = query.model_dump(include={"model_version", "revision", "calibration_id"}, exclude_none=True)
    return {"predictor": name} | chosen


def _is_mixed(in_view: Sequence[Calibration]) -> bool:
    return len({calibration.procedure.promises_every_answer for calibration in in_view}) > 1


def _period(connection: sa.Connection, caller: Caller, wanted: dict[str, str | int], keys: range) -> int:
    seconds = len(scans.span(connection, caller, wanted, keys)) / KEYS_A_SECOND
    return next((period for period in _PERIODS if seconds <= MAX_PERIODS * period), _PERIODS[-1])


def _warnings(count: int, totals: Totals, in_view: Sequence[Calibration], drift: Drift) -> Iterator[Notice]:
    labelled, checks = totals.labelled, totals.spot_checks()
    if 0 < checks["decided"] < checks["count"]:
        yield {
            "code": "spot_checks_undecided",
            "message": f"Only {checks['decided']:,} of {checks['count']:,} spot checks are decided. "
            "They are a fair sample once all are.",
        }
    if 0 < labelled < count:
        yield {
            "code": "partly_labelled",
            "message": f"Only {labelled:,} of {count:,} predictions have an outcome. If hits or misses tend "
            "to be labelled first, these figures are biased, and their intervals do not show it.",
        }
    if len(in_view) > 1:
        yield {
            "code": "several_calibrations",
            "message": f"These figures may pool {len(in_view)} calibrations, but the target is that of "
            f"{in_view[0].id}, and the drift that of {drift['calibration_id']}. Ask for one "
            "calibration_id to see them apart."
            + " Some count all answers in their coverage, and some the accepted ones."
            * _is_mixed(in_view),
        }
    if totals.outside:
        yield {
            "code": "outside_bounds",
            "message": f"{totals.outside:,} outcomes lie outside the bounds. They count as misses, and no "
            "adaptive threshold can make up for them.",
        }
    if (new_labels := totals.new_labels) and not in_view[0].layout.has_offers:
        yield {
            "code": "new_labels",
            "message": f"{new_labels:,} labels are none of the classes, and count as misses.",
        }
