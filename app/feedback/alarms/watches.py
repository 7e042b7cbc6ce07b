"""A watch runs the drift tests of one calibration under one predictor, and saves their state along the way.

New or corrected labels rerun the tests from the newest saved state before them. The states thin out with age,
so that there are few, and a rerun still costs about as much as what lies after the label.

Before predictions are removed, the state after them is saved as the watch's floor. No rerun starts below
that, so archiving and expiry change nothing that the tests have found.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import timedelta
from itertools import pairwise
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
import sqlalchemy as sa

from app.access.callers import Caller, acting_in, visible
from app.calibrating.calibrations.service import Calibrations
from app.conformal.drift import DriftTests, Firing, Plan
from app.feedback.tables import outcomes, reviews, watch_states, watches
from app.serving.indexes import facts, scans
from app.serving.tables import revisions
from app.storage.bulk import one_of
from app.storage.cache import Cache
from app.storage.engine import also_lock
from app.storage.packing import to_json
from app.storage.record_keys import KEYS_A_SECOND, MAX_KEY, key_aged

LOCK = "alarms"
# A state is saved after this many facts, or after this many for each test if that is more.
FACTS_A_STATE = 4000
FACTS_A_TEST = 10
CACHED_TESTS = 500_000
_decode_firings = msgspec.json.Decoder(list[Firing]).decode


@dataclass(frozen=True)
class Watch:
    """A row of the table `watches`."""

    project: str
    predictor: str
    calibration_id: str
    version: int = 0
    """It rises with each update, so that of two processes that work one out, only one stores it."""
    last_outcome: int = 0
    """The key of the newest record of outcomes, or of a decided spot check."""
    read_until: int = 0
    """The tests have read the outcomes of the predictions before this key. A longer delay unreads none."""
    floor: int = 0
    early: int = 0
    """The key of the last prediction that had an outcome under 0.1.0; see `DriftTests.read`."""
    due: int | None = None
    """The key of the moment at which a labelled prediction that is still too young must be read."""
    outcomes: int = 0
    evidence: float = 0.0
    firings: list[Firing] = field(default_factory=list)

    @classmethod
    def all(cls, connection: sa.Connection, caller: Caller, **equal: str) -> list[Self]:
        found = connection.execute(watches.select().where(visible(caller, watches, **equal)))
        return [replace(cls(**row._asdict()), firings=_decode_firings(row.firings)) for row in found]

    @property
    def caller(self) -> Caller:
        return acting_in(self.project)

    @property
    def wanted(self) -> dict[str, Any]:
        return {"calibration_id": self.calibration_id, "predictor": self.predictor}

    def own(self, table: sa.Table) -> Any:
        return visible(self.caller, table, **self.wanted)

    def store(self, connection: sa.Connection, *columns: str) -> None:
        """Writes these columns, or the whole row if it is new."""
        values = asdict(self) | {"firings": to_json(self.firings)}
        update = watches.update().where(self.own(watches)).values({name: values[name] for name in columns})
        if not connection.execute(update).rowcount:
            connection.execute(watches.insert().values(values))


class State(NamedTuple):
    until: int
    outcomes: int
    state: bytes


class Update(NamedTuple):
    """A watch as it is after a rerun from the key `start`, with the states to save."""

    watch: Watch
    start: int
    states: list[State]


class Watches:
    def __init__(self, calibrations: Calibrations) -> None:
        self._calibrations = calibrations
        self.plan: Cache[str, tuple[Plan, list[int]]] = Cache(
            self._plan, CACHED_TESTS, lambda p: 50 + len(p[1])
        )
        """Gives a calibration's plan, and the tags of its strata."""

    def _plan(self, calibration_id: str) -> tuple[Plan, list[int]]:
        calibration = self._calibrations.load(calibration_id)
        procedure = calibration.procedure
        strata = procedure.named_cutoffs(calibration.class_names)
        tags = [facts.tag(procedure.stratum_column or "", name) for name, _ in strata]
        return procedure.drift_plan(calibration.examples), tags

    def _is_tested(self, watch: Watch) -> bool:
        return not self._calibrations.load(watch.calibration_id).procedure.drift_obstacle

    def update(self, connection: sa.Connection, watch: Watch, changed_from: int, delay: int) -> Update:
        """Works out the watch after labels have changed from a key on. This only reads."""
        watch = replace(watch, version=watch.version + 1, due=None)
        if not self._is_tested(watch):
            return Update(replace(watch, read_until=watch.floor), MAX_KEY, [])
        until = max(key_aged(timedelta(seconds=delay)), watch.read_until, watch.floor) if delay else MAX_KEY
        start, tests = self._start(connection, watch, changed_from)
        states, read_until, unsaved = list[State](), max(start, watch.read_until), 0
        for end, scanned in self._read(connection, watch, tests, range(start, until)):
            read_until, unsaved = max(read_until, end), unsaved + scanned
            if unsaved >= max(FACTS_A_STATE, FACTS_A_TEST * len(tests)):
                states, unsaved = _thinned([*states, State(end, tests.outcomes, tests.saved())]), 0
        young = (
            next(scans.labelled(connection, watch.caller, watch.wanted, range(until, MAX_KEY)), None)
            if delay
            else None
        )
        due = min(int(young.facts["key"][0]) + delay * KEYS_A_SECOND, MAX_KEY) if young else None
        return Update(replace(_summed_up(watch, tests), read_until=read_until, due=due), start, states)

    def as_of(self, connection: sa.Connection, watch: Watch, until: int) -> Watch:
        """Gives the watch as it was with only the predictions before a key."""
        if until >= watch.read_until:
            return watch
        start, tests = self._start(connection, watch, until)
        list(self._read(connection, watch, tests, range(start, until)))
        found = _summed_up(watch, tests)
        return replace(found, firings=[firing for firing in found.firings if firing.tipped_key < until])

    def save(self, connection: sa.Connection, update: Update, floor: int) -> None:
        """`floor` is the watch's floor now, which may have risen since the update was worked out."""
        watch, own = update.watch, update.watch.own(watch_states)
        watch.store(
            connection, "version", "last_outcome", "read_until", "due", "outcomes", "evidence", "firings"
        )
        connection.execute(watch_states.delete().where(own, watch_states.c.until > max(update.start, floor)))
        if new := [state for state in update.states if state.until > floor]:
            _insert(connection, watch, new)
            query = sa.select(*watch_states.c["until", "outcomes"]).where(own).order_by(watch_states.c.until)
            kept = _thinned([State(row.until, row.outcomes, b"") for row in connection.execute(query)])
            connection.execute(
                watch_states.delete().where(own, watch_states.c.until.not_in([s.until for s in kept]))
            )

    def raise_floors(self, connection: sa.Connection, caller: Caller, keys: Sequence[int]) -> None:
        """Call this in the transaction that removes these requests, while their facts are still there."""
        also_lock(connection, LOCK)
        labelled = sa.union_all(
            *(
                sa.select(*table.c["predictor", "revision", "request_key"]).where(
                    one_of(connection, table.c.request_key, keys)
                )
                for table in (outcomes, reviews)
            )
        ).subquery()
        pairs = revisions.c["predictor", "calibration_id"]
        query = sa.select(*pairs, sa.func.max(labelled.c.request_key).label("last")).group_by(*pairs)
        own = visible(caller, revisions, predictor=labelled.c.predictor, revision=labelled.c.revision)
        for row in connection.execute(query.where(own)).all():
            blank, last = Watch(caller.project, row.predictor, row.calibration_id), row.last
            (watch,) = Watch.all(connection, caller, **blank.wanted) or [blank]
            if last < watch.floor:
                continue
            if self._is_tested(watch):
                # Later states may be out of date, with their changes still in the queue.
                start, tests = self._start(connection, watch, watch.floor)
                list(self._read(connection, watch, tests, range(start, last + 1)))
                connection.execute(
                    watch_states.delete().where(watch.own(watch_states), watch_states.c.until <= last + 1)
                )
                _insert(connection, watch, [State(last + 1, tests.outcomes, tests.saved())])
            replace(watch, floor=last + 1).store(connection, "floor")

    def _start(self, connection: sa.Connection, watch: Watch, key: int) -> tuple[int, DriftTests]:
        """Gives the newest saved state that has read nothing from this key on, but none below the floor."""
        query = watch_states.select().where(
            watch.own(watch_states), watch_states.c.until <= max(key, watch.floor)
        )
        saved = connection.execute(query.order_by(watch_states.c.until.desc()).limit(1)).first()
        return saved.until if saved else 0, DriftTests(
            self.plan(watch.calibration_id)[0], saved.state if saved else None
        )

    def _read(
        self, connection: sa.Connection, watch: Watch, tests: DriftTests, keys: range
    ) -> Iterator[tuple[int, int]]:
        """Feeds the tests. After each piece it yields the next key, and how many facts it scanned."""
        procedure, (_, tags) = (
            self._calibrations.load(watch.calibration_id).procedure,
            self.plan(watch.calibration_id),
        )
        for some, scanned in scans.labelled(connection, watch.caller, watch.wanted, keys):
            covered, column = procedure.in_scope(some["covered"], some["size"]), procedure.stratum_column
            judged, checked = (
                some.compress(~np.isnan(covered)),
                some.compress(facts.matches(some, {"checked": True})),
            )
            places = facts.places_of(judged[column], tags) if column else np.zeros(len(judged), int)
            is_new = judged["label"] == facts.NEW
            tests.read(judged["key"], places, procedure.missed(judged["covered"]), is_new, watch.early)
            tests.read_spot_checks(checked["key"], checked["review"] & facts.WRONG > 0)
            yield int(some["key"][-1]) + 1, scanned


def _summed_up(watch: Watch, tests: DriftTests) -> Watch:
    return replace(watch, outcomes=tests.outcomes, evidence=tests.evidence, firings=tests.firings())


def _insert(connection: sa.Connection, watch: Watch, states: list[State]) -> None:
    connection.execute(
        watch_states.insert(), [{"project": watch.project, **watch.wanted, **s._asdict()} for s in states]
    )


def _thinned(states: list[State]) -> list[State]:
    """Drops a state if the gap that it leaves is under half of what follows. The first and the last stay."""
    kept, newest = states[-1:], states[-1].outcomes
    for earlier, state in reversed(list(pairwise(states[:-1]))):
        if 2 * (kept[-1].outcomes - earlier.outcomes) > newest - kept[-1].outcomes:
            kept.append(state)
    return [*states[:-1][:1], *reversed(kept)]
