"""Removing the predictions that have passed their project's `keep_days`, a small step at a time.

Each step leaves a record that lists what it removed, so that `verify` can tell expiry from deletion.
"""

import time
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import sqlalchemy as sa

from app.access import projects
from app.access.callers import Caller, acting_in, append, visible
from app.audit.removal import SIZE, remove_requests
from app.feedback.alarms.watches import Watches
from app.feedback.tables import outcomes, reviews
from app.serving.indexes import facts
from app.serving.indexes.tables import fact_blocks
from app.serving.tables import expiries, requests
from app.storage import wiping
from app.storage.backlog import INDEX_LOCK, Backlog, require_indexes
from app.storage.bulk import batches, one_of
from app.storage.engine import Database, also_lock
from app.storage.packing import pack_keys
from app.storage.record_keys import KEYS_A_DAY, KEYS_A_SECOND, key_aged, new_keys

# A step begins once something is this much overdue, so that steady traffic does not leave a record a second.
GRACE_SECONDS = 10
STEP_BYTES = 4 << 20
STEP_ROWS = 5000
STEP_BLOCKS = 16
# One call gives up after this long, so that the other background work and a shutdown get their turn.
ROUND_SECONDS = 2


def _cutoff(days: int) -> int:
    return key_aged(timedelta(days=days))


@dataclass
class Retention:
    _database: Database
    _backlog: Backlog
    _watches: Watches

    def count_older(self, caller: Caller, days: int) -> int:
        self._backlog.catch_up()
        cutoff, blocks = _cutoff(days), fact_blocks.c
        old = visible(caller, fact_blocks), blocks.first_key < cutoff
        with self._database.read() as connection:
            require_indexes(connection)
            whole = connection.scalar(
                sa.select(sa.func.sum(blocks.predictions)).where(*old, blocks.last_key < cutoff)
            )
            partly = connection.execute(sa.select(blocks.facts).where(*old, blocks.last_key >= cutoff)).all()
        return int(whole or 0) + int((facts.unpack(partly)["key"] < cutoff).sum())

    def expire(self) -> None:
        """Takes steps in turn for each project that has something due."""
        deadline = time.monotonic() + ROUND_SECONDS
        due = [row for row in projects.with_retention(self._database) if self._is_due(row)]
        if due:
            self._backlog.catch_up()
        while due and (start := time.monotonic()) < deadline:
            due = [setting for setting in due if self._step(setting) and self._is_due(setting)]
            time.sleep(time.monotonic() - start)  # Predictions get the write lock for at least half the time.

    def _is_due(self, setting: sa.Row[Any]) -> bool:
        caller, limit = acting_in(setting.project), _cutoff(setting.keep_days) - GRACE_SECONDS * KEYS_A_SECOND
        overdue = [sa.exists().where(visible(caller, fact_blocks), fact_blocks.c.first_key < limit)]
        overdue += [
            sa.exists().where(visible(caller, t), t.c.request_key < limit) for t in (outcomes, reviews)
        ]
        return bool(self._database.rows(sa.select(sa.or_(*overdue)))[0][0])

    def _step(self, setting: sa.Row[Any]) -> bool:
        """Returns whether it removed anything."""
        caller = acting_in(setting.project)
        with self._database.write(lock=INDEX_LOCK) as connection:
            also_lock(connection, projects.SETTINGS_LOCK)
            require_indexes(connection)
            if projects.setting(connection, caller) != setting:
                return False
            cutoff = _cutoff(setting.keep_days)
            old = _oldest_requests(connection, caller, cutoff)
            keys = [row.key for row in old]
            labels, decisions = (_feedback(connection, caller, t, keys, cutoff) for t in (outcomes, reviews))
            if not (concerned := keys + [row.request_key for row in (*labels, *decisions)]):
                return False
            append(
                connection,
                caller,
                expiries,
                new_keys(
                    after=cutoff + setting.keep_days * KEYS_A_DAY
                ).start,  # Even if the clock has stepped back.
                setting=setting.key,
                first_key=min(concerned),
                last_key=max(concerned),
                predictions=sum(row._mapping["items"] for row in old),
                request_keys=pack_keys(keys),
                outcome_keys=pack_keys([row.key for row in labels]),
                review_keys=pack_keys([row.key for row in decisions]),
            )
            if keys:
                remove_requests(connection, self._watches, caller, keys)
            for table, rows in ((outcomes, labels), (reviews, decisions)):
                connection.execute(
                    table.delete().where(one_of(connection, table.c.key, (r.key for r in rows)))
                )
                if rows:
                    wiping.note(connection, table, min(row.key for row in rows), max(row.key for row in rows))
        return True


def _oldest_requests(connection: sa.Connection, caller: Caller, cutoff: int) -> list[sa.Row[Any]]:
    """Gives the key, the number of items and the size of each request of the next step, in order."""
    oldest = sa.select(fact_blocks.c.facts).where(
        visible(caller, fact_blocks), fact_blocks.c.first_key < cutoff
    )
    blocks = connection.execute(oldest.order_by(fact_blocks.c.first_key).limit(STEP_BLOCKS)).all()
    keys = np.unique(facts.unpack(blocks)["key"])
    query = sa.select(requests.c.key, requests.c["items"], SIZE).where(
        visible(caller, requests),
        one_of(connection, requests.c.key, keys[keys < cutoff][:STEP_ROWS].tolist()),
    )
    with connection.execute(query.order_by(requests.c.key)) as found:
        return next(batches(found, lambda row: row[2], STEP_BYTES), [])


def _feedback(
    connection: sa.Connection, caller: Caller, table: sa.Table, keys: list[int], cutoff: int
) -> list[sa.Row[Any]]:
    """Gives the outcomes or reviews of these requests; with none, those of old ones that are gone."""
    query = sa.select(table.c.key, table.c.request_key)
    if keys:
        return list(connection.execute(query.where(one_of(connection, table.c.request_key, keys))))
    is_gone = ~sa.exists().where(requests.c.key == table.c.request_key)
    query = query.where(visible(caller, table), table.c.request_key < cutoff, is_gone)
    return list(connection.execute(query.order_by(table.c.request_key).limit(STEP_ROWS)))
