"""Storing and reading alarms. Each firing, and each closing, also becomes an event for webhooks."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from app.access.callers import Caller, append, visible
from app.calibrating.calibrations.service import Calibrations
from app.conformal.drift import Firing
from app.feedback.alarms.schemas import AlarmView, Closed, Status
from app.feedback.alarms.watches import Watch
from app.feedback.tables import alarms, closings
from app.feedback.webhooks.events import emit, literal
from app.feedback.webhooks.schemas import EventType
from app.storage.packing import from_json, to_json
from app.storage.record_keys import format_id, new_keys, time_of

INFINITE = "infinite_threshold"
_STATUS = sa.func.coalesce(closings.c.status, "open")
_REASONS = {
    "acknowledged": "was acknowledged",
    "retracted": "was retracted: late or corrected labels undid it",
    "superseded": "was superseded: its subject no longer serves, or a later calibration has proved sound",
}


def select(caller: Caller, *statuses: Status | None, **equal: Any) -> sa.Select[*tuple[Any, ...]]:
    closed = (
        closings.c.created_at.label("closed_at"),
        closings.c.created_by.label("closed_by"),
        closings.c.note,
    )
    query = sa.select(alarms, _STATUS.label("status"), *closed).outerjoin(
        closings, closings.c.alarm == alarms.c.key
    )
    return query.where(
        visible(caller, alarms, **equal), _STATUS.in_(statuses) if any(statuses) else sa.true()
    )


def finding(alarm: AlarmView) -> str:
    """Says in words what an alarm saw. It holds no text of users'."""
    share, count = alarm["coverage"], alarm["outcomes"]
    if alarm["cause"] == "new_labels":
        return f"{1 - share:.1%} of {count:,} outcomes had a label that is none of the classes"
    if alarm["cause"] == "spot_checks":
        return f"{share:.1%} of {count:,} spot checks were right, for a target of {alarm['target']:.1%}"
    seen = f"{share:.1%} of {count:,} outcomes were covered, for a target of {alarm['target']:.1%}"
    return seen + ", and the adaptive threshold of an alpha turned infinite" * (alarm["cause"] == INFINITE)


class AlarmRecords:
    def __init__(self, calibrations: Calibrations) -> None:
        self._calibrations = calibrations

    def strata(self, watch: Watch) -> dict[str | None, Firing]:
        """Gives a watch's firings by the value that their alarms have in the column `stratum`."""
        calibration = self._calibrations.load(watch.calibration_id)
        named: Sequence[Any] = (
            calibration.procedure.named_cutoffs(calibration.class_names) if watch.firings else ()
        )
        return {None if f.place is None else to_json(named[f.place][0]): f for f in watch.firings}

    def fire(self, connection: sa.Connection, watch: Watch, stratum: str | None, firing: Firing) -> None:
        model = self._calibrations.load(watch.calibration_id).recipe.model_version
        found = {name: value for name, value in firing._asdict().items() if name != "place"}
        key = append(
            connection, watch.caller, alarms, model_version=model, stratum=stratum, **watch.wanted, **found
        )
        self._announce(connection, watch.caller, key, "alarm.fired")

    def close(
        self, connection: sa.Connection, caller: Caller, key: int, status: Closed, note: str | None = None
    ) -> None:
        append(connection, caller, closings, new_keys(after=key).start, alarm=key, status=status, note=note)
        self._announce(connection, caller, key, "alarm.closed")

    def view(self, row: sa.Row[*tuple[Any, ...]]) -> AlarmView:
        return {
            "id": format_id("alm", row.key),
            "predictor": row.predictor,
            "model_version": row.model_version,
            "calibration_id": row.calibration_id,
            "stratum": row.stratum and from_json(row.stratum),
            "cause": row.cause,
            "status": row.status,
            "fired_at": row.created_at,
            "began_at": time_of(row.began_key),
            "tipped_at": time_of(row.tipped_key),
            "outcomes": row.outcomes,
            "coverage": (row.outcomes - row.misses) / row.outcomes,
            "target": float(1 - self._calibrations.load(row.calibration_id).recipe.alpha),
            "closed_at": row.closed_at,
            "closed_by": row.closed_by,
            "note": row.note,
        }

    def _announce(self, connection: sa.Connection, caller: Caller, key: int, kind: EventType) -> None:
        def content() -> tuple[dict[str, Any], str]:
            alarm = self.view(connection.execute(select(caller, key=key)).one())
            subject = f"{literal(alarm['predictor'])}, model {literal(alarm['model_version'])}"
            if alarm["stratum"] is not None:
                noun = self._calibrations.load(alarm["calibration_id"]).procedure.stratum_noun
                subject += f", {noun} {literal(alarm['stratum'])}"
            if alarm["status"] == "open":
                since = alarm["began_at"][:16].replace("T", " ")
                text = f"Drift alarm for {subject}. Since {since} UTC, {finding(alarm)}."
            else:
                text = f"The drift alarm for {subject} {_REASONS[alarm['status']]}."
            # A note is free text, which may name a person.
            return {name: value for name, value in alarm.items() if name != "note"}, text

        emit(connection, caller, kind, content)
