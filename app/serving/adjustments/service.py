"""Showing adjustments: one by one, and summed up for a report."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sqlalchemy as sa

from app.access.callers import Caller, visible
from app.calibrating.calibrations.calibration import Calibration
from app.calibrating.calibrations.service import Calibrations
from app.calibrating.tables import calibrations
from app.conformal.adaptation import Address, Track
from app.conformal.diagnostics import number
from app.errors import invalid_field, quote
from app.inputs.spelling import text_of
from app.serving.adjustments import steps
from app.serving.adjustments.schemas import (
    Adaptation,
    AdjustmentQuery,
    AdjustmentView,
    Balance,
    Counted,
    Moment,
    StepView,
    TrackView,
)
from app.serving.adjustments.steps import Owner, Step
from app.serving.ids import format_prediction_id
from app.serving.predictors.predictor import Revision
from app.serving.predictors.service import Predictors
from app.serving.tables import adjustments
from app.storage.bulk import one_of
from app.storage.engine import Database
from app.storage.paging import Page, cursor_at
from app.storage.record_keys import time_of

OUTCOMES_A_PAGE = 20_000
MOMENTS = 100


@dataclass
class Adjustments:
    _database: Database
    _calibrations: Calibrations
    _predictors: Predictors

    def find(self, caller: Caller, name: str, query: AdjustmentQuery) -> Page[AdjustmentView]:
        """A page holds whole adjustments, and ends early once they have many outcomes."""
        predictor = self._predictors.get(caller, name)
        own = visible(caller, adjustments, predictor=name, calibration_id=query.calibration_id)
        if (text := query.stratum) is not None:
            models = (self._calibrations.load(each.calibration_id) for each in predictor.latest.values())
            own &= sa.or_(adjustments.c.stratum_tag == steps.tag_of(text), *_of_class(text, models))
        newest = sa.select(sa.func.max(adjustments.c.number)).where(own)
        items, size = list[AdjustmentView](), 0
        before = steps.NEWEST if (position := query.position()) is None else position
        before = before if query.up_to is None else min(before, query.up_to + 1)
        with self._database.read() as connection:
            while found := connection.scalar(newest.where(adjustments.c.number < before)):
                if len(items) == query.limit or size >= OUTCOMES_A_PAGE:
                    return {"items": items, "next": cursor_at(before)}
                its_steps = adjustments.select().where(own, adjustments.c.number == found)
                rows = connection.execute(its_steps.order_by(adjustments.c.key)).all()
                items.append(self._view(rows))
                before, size = found, size + sum(1 + row.outcomes for row in rows)
        return {"items": items, "next": None}

    def _view(self, rows: Sequence[sa.Row[Any]]) -> AdjustmentView:
        calibration = self._calibrations.load(rows[0].calibration_id)
        return {
            "number": rows[0].number,
            "calibration_id": calibration.id,
            "created_at": rows[0].created_at,
            "created_by": rows[0].created_by,
            "strata": [_step_view(calibration, row) for row in rows],
        }

    def summary(
        self, connection: sa.Connection, revision: Revision, stratum: str | None, keys: range
    ) -> Adaptation:
        calibration, owner = self._calibrations.load(revision.calibration_id), Owner.of(revision)
        newest, alpha = owner.newest_of_each(connection), float(calibration.recipe.alpha)
        shown = max(newest, key=lambda step: max(track.debt for track in step.tracks[alpha]), default=None)
        if stratum is not None:
            shown = next((step for step in newest if text_of(step.name(calibration)) == stratum), None)
            if shown is None:
                raise invalid_field("stratum", f"{quote(stratum)} is no group or class with an adjustment")
        served = {alpha, *map(float, revision.extra_alphas)}
        infinite = [served & {each for each, _ in step.overdrawn()} for step in newest]
        return {
            "calibration_id": calibration.id,
            "adjustment": max((step.number for step in newest), default=0),
            **_balance(newest, alpha),
            "by_alpha": [_balance(newest, float(other)) for other in revision.extra_alphas],
            "strata": len(newest),
            "infinite_strata": sum(map(bool, infinite)),
            "infinite_alphas": sorted(set[float]().union(*infinite)),
            "stratum": shown.name(calibration) if shown else None,
            "over_time": _over_time(connection, owner, shown, alpha, keys) if shown else [],
        }


def _of_class(text: str, newest: Iterable[Calibration]) -> Iterator[sa.ColumnElement[bool]]:
    """A step holds a class's position, which is the same in all the calibrations of one model."""
    for calibration in newest:
        names, model = [*map(text_of, calibration.class_names)], calibration.recipe.model_version
        if text in names:
            its_ids = sa.select(calibrations.c.id).where(calibrations.c.model_version == model)
            tag = steps.tag_of(names.index(text))
            yield sa.and_(adjustments.c.stratum_tag == tag, adjustments.c.calibration_id.in_(its_ids))


def _balance(newest: Sequence[Step], alpha: float) -> Balance:
    found = [step.tracks[alpha] for step in newest if alpha in step.tracks]
    return {
        "alpha": alpha,
        "outcomes": sum(sides[0].outcomes for sides in found),
        "misses": sum(track.misses for sides in found for track in sides),
        "allowed_misses": round(
            sum(track.allowed_misses(alpha / len(sides)) for sides in found for track in sides), 6
        ),
    }


def _over_time(
    connection: sa.Connection, owner: Owner, shown: Step, alpha: float, keys: range
) -> list[Moment]:
    key, tagged = adjustments.c.key, adjustments.c.stratum_tag == steps.tag_of(shown.stratum)
    every = sorted(
        connection.scalars(sa.select(key).where(owner.own, tagged, key >= keys.start, key < keys.stop))
    )
    chosen = [
        every[at] for at in np.linspace(0, len(every) - 1, min(len(every), MOMENTS)).round().astype(int)
    ]
    found: list[Moment] = []
    for row in connection.execute(
        steps.WITHOUT_EVIDENCE.where(one_of(connection, key, chosen)).order_by(key)
    ):
        upper, *lower = steps.unpack_tracks(row.tracks)[alpha]
        found.append(
            {
                "adjustment": row.number,
                "created_at": time_of(row.key),
                "threshold": number(upper.threshold),
                "outcomes": upper.outcomes,
                "misses": sum(track.misses for track in (upper, *lower)),
            }
        )
        if lower:
            found[-1]["lower_threshold"] = number(lower[0].threshold)
    return found


def _step_view(calibration: Calibration, row: sa.Row[Any]) -> StepView:
    step, evidence = Step.of(row), steps.unpack_evidence(row.evidence)
    thresholds = [view for alpha in evidence.alphas for view in _track_views(alpha, step.tracks[alpha])]

    def flags(bits: int) -> list[bool]:
        return [bool(bits >> bit & 1) for bit in range(len(thresholds))]

    def counted(address: Address, score: float | None, bits: int) -> Counted:
        return {"prediction_id": format_prediction_id(*address), "score": score, "missed": flags(bits)}

    new = zip(evidence.addresses, evidence.scores, evidence.missed, evidence.lags, strict=True)
    return {
        "stratum": step.name(calibration),
        "outcomes": [counted(address, score, bits) | {"lag": lag} for address, score, bits, lag in new],
        "corrections": [
            counted(each.address, each.score, each.missed) | {"missed_before": flags(each.missed_before)}
            for each in evidence.corrections
        ],
        "thresholds": thresholds,
    }


def _track_views(alpha: float, sides: Sequence[Track]) -> list[TrackView]:
    views: list[TrackView] = [
        {
            "alpha": alpha,
            "threshold": number(track.threshold),
            "debt": track.debt,
            "slack": track.slack,
            "outcomes": track.outcomes,
            "misses": track.misses,
            "allowed_misses": round(track.allowed_misses(alpha / len(sides)), 6),
        }
        for track in sides
    ]
    if len(views) > 1:
        views[0]["side"], views[1]["side"] = "upper", "lower"
    return views
