"""Keeping alarms up to date, listing them, and acknowledging them."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from itertools import islice
from typing import Any, NamedTuple

import sqlalchemy as sa

from app.access.callers import Caller, acting_in, visible
from app.calibrating.calibrations.service import Calibrations
from app.errors import Refusal, quote
from app.feedback.alarms import queue, records
from app.feedback.alarms.lifecycle import Lifecycle
from app.feedback.alarms.records import AlarmRecords
from app.feedback.alarms.schemas import AlarmQuery, AlarmView
from app.feedback.alarms.watches import LOCK, Update, Watch, Watches
from app.feedback.tables import alarms, watch_queue
from app.serving.predictors.service import Predictors
from app.storage.backlog import Backlog, require_indexes
from app.storage.bulk import batches, one_of
from app.storage.engine import Database
from app.storage.failures import Unavailable
from app.storage.idempotency import Attempt
from app.storage.paging import Page, page
from app.storage.record_keys import MAX_KEY, format_id, key_aged, parse_id

PREDICTORS_A_COMMIT = 16


class _Work(NamedTuple):
    """What was worked out for one predictor, from one snapshot."""

    caller: Caller
    name: str
    versions: dict[str, int]
    queued: list[int]
    updates: list[Update]
    has_changed: bool
    """Whether the predictor has a new revision or retirement."""


class Incident(NamedTuple):
    head: AlarmView
    """The alarm about all outcomes if there is one, and else the one whose change began first."""
    ids: list[str]
    """All of the model's open alarms, newest first."""


class Alarms:
    def __init__(
        self, database: Database, backlog: Backlog, calibrations: Calibrations, predictors: Predictors
    ) -> None:
        self._database, self._backlog, self._predictors = database, backlog, predictors
        self.watches, self.records = Watches(calibrations), AlarmRecords(calibrations)
        self._lifecycle = Lifecycle(calibrations, self.records)

    def catch_up(self, caller: Caller, predictor: str | None = None) -> None:
        """Returns once the project's alarms, or one predictor's, count all outcomes stored so far."""
        self._backlog.catch_up()
        self.update(caller.project, predictor)

    def update(self, project: str | None = None, predictor: str | None = None) -> None:
        """Tests what is indexed. That takes no lock, so a process that another one beats looks again."""
        with self._database.read() as connection:
            due = queue.due(connection, key_aged(timedelta()), project=project, predictor=predictor)
        for some in batches(due, lambda _: 1, PREDICTORS_A_COMMIT):
            waiting = some
            while waiting:
                with self._database.read() as connection:
                    require_indexes(connection)
                    found = [
                        self._work_out(connection, acting_in(project), name) for project, name in waiting
                    ]
                if not (found := [work for work in found if work.queued or work.updates]):
                    break
                with self._database.write(lock=LOCK) as connection:
                    waiting = [(w.caller.project, w.name) for w in found if not self._store(connection, w)]

    def _work_out(self, connection: sa.Connection, caller: Caller, name: str) -> _Work:
        watches = {watch.calibration_id: watch for watch in Watch.all(connection, caller, predictor=name)}
        versions = {calibration_id: watch.version for calibration_id, watch in watches.items()}
        queued = connection.execute(
            watch_queue.select().where(visible(caller, watch_queue, predictor=name))
        ).all()
        # A revision may have changed the delay, so whatever waits for that is looked at too.
        now = MAX_KEY if queued else key_aged(timedelta())
        changed = {
            c: MAX_KEY
            for c, w in watches.items()
            if (w.due is not None and w.due <= now) or w.floor > w.read_until
        }
        for row in (row for row in queued if row.revision):
            calibration_id = self._predictors.revision((caller.project, name, row.revision)).calibration_id
            watch = watches.get(calibration_id) or Watch(caller.project, name, calibration_id)
            watches[calibration_id] = replace(watch, last_outcome=max(watch.last_outcome, row.key))
            changed[calibration_id] = min(changed.get(calibration_id, MAX_KEY), row.first_request)
        delay = self._predictors.get(caller, name).newest.label_delay_seconds if changed else 0
        updates = [self.watches.update(connection, watches[c], key, delay) for c, key in changed.items()]
        return _Work(
            caller,
            name,
            versions,
            [row.key for row in queued],
            updates,
            not all(row.revision for row in queued),
        )

    def _store(self, connection: sa.Connection, work: _Work) -> bool:
        """Returns False, having stored nothing, if another process has updated the watches first."""
        before = {
            watch.calibration_id: watch for watch in Watch.all(connection, work.caller, predictor=work.name)
        }
        if {calibration_id: watch.version for calibration_id, watch in before.items()} != work.versions:
            return False
        now = before | {update.watch.calibration_id: update.watch for update in work.updates}
        for update in work.updates:
            self.watches.save(connection, update, before.get(update.watch.calibration_id, update.watch).floor)
        if work.has_changed or any(watch.firings for watch in (*before.values(), *now.values())):
            predictor = self._predictors.get(work.caller, work.name)
            self._lifecycle.follow(connection, work.caller, predictor, before, now)
        connection.execute(watch_queue.delete().where(one_of(connection, watch_queue.c.key, work.queued)))
        return True

    def find(self, caller: Caller, query: AlarmQuery) -> Page[AlarmView]:
        with suppress(Unavailable):  # Stored alarms matter most when something else is failing.
            self.catch_up(caller, query.predictor)
        selected = records.select(
            caller, query.status, predictor=query.predictor, model_version=query.model_version
        )
        return page(self._database, selected, alarms.c.key, query, self.records.view)

    def open(
        self, caller: Caller, predictor: str, calibration_ids: Sequence[str] | None, most: int
    ) -> list[AlarmView]:
        """Gives the newest open alarms as they are stored: of these calibrations, or with None of any."""
        found = self._database.rows(
            records.select(caller, "open", predictor=predictor).order_by(alarms.c.key.desc())
        )
        wanted = (row for row in found if calibration_ids is None or row.calibration_id in calibration_ids)
        return [*map(self.records.view, islice(wanted, most))]

    def incidents(self, caller: Caller, predictor: str | None = None) -> list[Incident]:
        """Gives the open alarms of each model together, newest first. One change can fire thousands."""
        with suppress(Unavailable):
            self.catch_up(caller, predictor)
        by_model = defaultdict(list)
        query = records.select(caller, "open", predictor=predictor).order_by(alarms.c.key.desc())
        for row in self._database.rows(query):
            by_model[row.predictor, row.model_version].append(row)
        return [
            Incident(
                self.records.view(min(rows, key=lambda row: (row.stratum is not None, row.began_key))),
                [format_id("alm", row.key) for row in rows],
            )
            for rows in by_model.values()
        ]

    def get(self, caller: Caller, alarm_id: str) -> AlarmView:
        return self.records.view(self._row(caller, alarm_id))

    def acknowledge(self, caller: Caller, alarm_id: str, note: str | None, attempt: Attempt) -> AlarmView:
        with self._database.write(lock=LOCK) as connection:
            alarm = self._row(caller, alarm_id)
            if alarm.status == "open":
                self.records.close(connection, caller, alarm.key, "acknowledged", note)
            elif alarm.status != "acknowledged" or note not in (None, alarm.note):
                raise Refusal(
                    "alarm_closed",
                    f"Nothing was recorded: this alarm was {alarm.status} at {alarm.closed_at}.",
                )
            attempt.settle(connection)
            return self.get(caller, alarm_id)

    def _row(self, caller: Caller, alarm_id: str) -> sa.Row[*tuple[Any, ...]]:
        if row := self._database.first(
            records.select(caller).where(alarms.c.key == parse_id("alm", alarm_id))
        ):
            return row
        raise Refusal("not_found", f"There is no alarm {quote(alarm_id)}.")
