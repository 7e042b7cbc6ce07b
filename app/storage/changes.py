"""Keeping cached values current on every worker and replica.

Whoever changes something that is cached adds one to the epoch, and notes in the table `changes` what it was.
Reading the epoch is cheap. Only when it has moved does a worker read what changed, and reload just that.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import sqlalchemy as sa
from cachetools import LRUCache

from app.storage.engine import Database
from app.storage.tables import changes, epoch

V = TypeVar("V")

CACHED = 4096


def announce(connection: sa.Connection, subject: str) -> None:
    """Call this in the transaction that changes the subject. Such transactions commit one after another."""
    connection.execute(epoch.update().values(value=epoch.c.value + 1))
    connection.execute(
        changes.insert().from_select(changes.c.keys(), sa.select(epoch.c.value, sa.literal(subject)))
    )


@dataclass
class _History:
    epoch: int
    changed_at: dict[str, int] = field(default_factory=dict)
    is_void: bool = False


@dataclass(slots=True)
class Snapshot(Generic[V]):
    value: V
    subject: str
    epoch: int
    history: _History

    @property
    def is_current(self) -> bool:
        """True if no change to the subject had been committed when `Changes.follow` last ran."""
        return self.history.changed_at.get(self.subject, 0) <= self.epoch and not self.history.is_void


class Changes:
    """One process's knowledge of the changes, and the snapshots that it has cached."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._history = _History(-1, is_void=True)
        self._snapshots: LRUCache[str, Snapshot[Any]] = LRUCache(CACHED)
        self._lock = threading.Lock()

    def follow(self) -> tuple[_History, int]:
        """Learns of all that was changed before this call. Call it after a request has arrived."""
        history = self._history
        known, now = history.epoch, self._database.scalar("SELECT value FROM epoch")
        if history.is_void or now < known:  # The epoch falls back if a failover has lost commits.
            with self._lock:
                self._history.is_void = True
                self._history = history = _History(now)
        elif now > known:
            found = self._database.rows(sa.select(changes).where(changes.c.epoch > known))
            with self._lock:
                for row in found:
                    history.changed_at[row.subject] = max(row.epoch, history.changed_at.get(row.subject, 0))
                history.epoch = max(history.epoch, now)
        return history, now

    def peek(self, subject: str) -> Snapshot[Any] | None:
        """The cached snapshot, unless it is known to be out of date. This never waits for the database."""
        with self._lock:
            snapshot = self._snapshots.get(subject)
        return snapshot if snapshot and snapshot.is_current else None

    def get(self, subject: str, load: Callable[[], V]) -> Snapshot[V]:
        if snapshot := self.peek(subject):
            return snapshot
        history, now = self.follow()  # First, so that the value is at least as new as its epoch.
        snapshot = Snapshot(load(), subject, now, history)
        with self._lock:
            self._snapshots[subject] = snapshot
        return snapshot
