"""Carrying out an erasure, and listing the receipts."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any, cast

import sqlalchemy as sa

from app.access.callers import Caller, append, visible
from app.audit.erasure import examples, predictions
from app.audit.erasure.files import Folder
from app.audit.erasure.schemas import Counts, ErasureView, Person
from app.audit.erasure.steps import TRANSACTION_BYTES, Erasure, Overtaken, Step
from app.audit.verify.checks import count
from app.calibrating.calibrations.examples import LOCK as CALIBRATIONS_LOCK
from app.feedback.tables import feedback_lock
from app.serving.tables import archives, is_current_archive
from app.storage.backlog import INDEX_LOCK, Backlog, require_indexes
from app.storage.bulk import batches
from app.storage.engine import Database, also_lock
from app.storage.failures import Unavailable
from app.storage.packing import from_json, to_json
from app.storage.paging import Page, Paging, page
from app.storage.record_keys import format_id
from app.storage.tables import erasures
from app.storage.wiping import wipe

# If readers keep SQLite's log for longer than this many tries, the background work wipes it later.
WIPES = 10
# Between two transactions, this lets other processes have SQLite's write lock.
REST_SECONDS = 0.003


@dataclass
class Erasures:
    _database: Database
    _backlog: Backlog

    def erase(
        self, caller: Caller, person: Person, dry_run: bool, folder: Folder | None = None
    ) -> ErasureView:
        """Copies go before the predictions that lead to them, so one that is cut off can be sent again."""
        erasure, done = Erasure(caller, person), Counter(dict.fromkeys(Counts.__annotations__, 0))
        self._backlog.catch_up()
        if dry_run:
            for step in self._steps(erasure, folder, dry_run):
                done.update(step.counts)
            done["archives_not_searched"] = self._unsearched_files(erasure, folder)
            head = {"id": None, "created_at": None, "created_by": caller.name, "by": person.field}
            return cast(ErasureView, head | dict(done))
        while not (receipt := self._database.first(erasures.select().where(erasures.c.key == erasure.key))):
            done = self._apply(erasure, folder, done)
        with suppress(Unavailable):  # The erasure is stored by now.
            for _ in range(WIPES):
                if wipe(self._database):
                    break
                time.sleep(REST_SECONDS)
        return _view(receipt)

    def find(self, caller: Caller, paging: Paging) -> Page[ErasureView]:
        return page(
            self._database, erasures.select().where(visible(caller, erasures)), erasures.c.key, paging, _view
        )

    def _steps(self, erasure: Erasure, folder: Folder | None, dry_run: bool) -> Iterator[Step]:
        places, in_files = predictions.find(self._database, erasure), folder.find(erasure) if folder else []
        yield from examples.steps(self._database, erasure)
        yield from predictions.steps(self._database, erasure, places)
        for archive, its_places in in_files:
            assert folder is not None
            yield folder.step(erasure, archive, its_places, dry_run)

    def _unsearched_files(self, erasure: Erasure, folder: Folder | None) -> int:
        with self._database.read() as connection:
            files = count(connection, archives, visible(erasure.caller, archives), is_current_archive)
            return files - (len(folder.current(erasure)) if folder else 0)

    def _apply(self, erasure: Erasure, folder: Folder | None, done: Counter[str]) -> Counter[str]:
        """Commits steps until the receipt is stored or they are overtaken. Returns the counts so far."""
        counts = done.copy()

        def finish(connection: sa.Connection) -> None:
            # A calibration that was stored meanwhile may be a copy. After the receipt, no copy is stored.
            if examples.unsearched(connection, erasure):
                raise Overtaken
            examples.discard_unpublished(connection, erasure)
            totals = dict(counts) | {"archives_not_searched": self._unsearched_files(erasure, folder)}
            append(
                connection,
                erasure.caller,
                erasures,
                erasure.key,
                by=erasure.person.field,
                counts=to_json(totals),
            )

        every_step = chain(self._steps(erasure, folder, dry_run=False), [Step({}, 0, finish)])
        with suppress(Overtaken):
            for number, steps in enumerate(batches(every_step, lambda step: step.size, TRANSACTION_BYTES)):
                time.sleep(REST_SECONDS if number else 0)
                with self._database.write(lock=INDEX_LOCK) as connection:
                    also_lock(connection, CALIBRATIONS_LOCK)
                    also_lock(connection, feedback_lock(erasure.caller))
                    require_indexes(connection)
                    for step in steps:
                        step.apply(connection)
                        counts.update(step.counts)
                done = counts.copy()
        return done


def _view(row: sa.Row[Any]) -> ErasureView:
    head = {"id": format_id("era", row.key), "created_at": row.created_at, "created_by": row.created_by}
    return cast(ErasureView, head | {"by": row.by} | from_json(row.counts))
