"""Work that follows a commit, such as indexing, done in bulk and off the predict path.

A record's transaction also leaves a row in `pending`, so a crash loses no work, and it does not matter
in which order transactions commit. Any process may do the work; one at a time does.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

import sqlalchemy as sa

from app.storage.bulk import one_of
from app.storage.engine import Database
from app.storage.failures import Unavailable
from app.storage.formats import table_of
from app.storage.periodic import every
from app.storage.tables import pending

INTERVAL_SECONDS = 0.5
# Bounds on one pass, which on SQLite holds the write lock.
MAX_RUNS = 2000
MAX_WEIGHT = 50_000


class Work:
    """The records of one pass."""

    def __init__(self, runs: Sequence[sa.Row[Any]]) -> None:
        self.runs = runs
        self.keys: dict[str, list[int]] = defaultdict(list)
        for run in runs:
            self.keys[table_of(run.kind)].extend(range(run.first_key, run.first_key + run.records))


Step = Callable[[sa.Connection, Work], None]


class Backlog:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.steps: list[Step] = []

    def catch_up(self) -> None:
        """Returns once everything that was committed before the call has been worked off."""
        newest = self._database.scalar("SELECT max(first_key) FROM pending")
        while newest is not None and self._one_pass(newest):
            pass

    def _one_pass(self, newest: int) -> bool:
        """Whether more may be left."""
        query = sa.select(pending).where(pending.c.first_key <= newest)
        with self._database.write(lock="backlog") as connection:
            found = connection.execute(query.order_by(pending.c.first_key).limit(MAX_RUNS)).all()
            runs, weight = [], 0
            for run in found:
                runs.append(run)
                weight += run.weight
                if weight >= MAX_WEIGHT:
                    break
            work = Work(runs)
            connection.execute(
                pending.delete().where(one_of(connection, pending.c.first_key, (r[0] for r in runs)))
            )
            for step in self.steps if runs else ():
                step(connection, work)
        return len(runs) < len(found) or len(found) == MAX_RUNS

    def running(self) -> AbstractContextManager[None]:
        def work_off() -> None:
            with suppress(Unavailable):  # Already logged; the next round tries again.
                self.catch_up()

        return every(INTERVAL_SECONDS, work_off)
