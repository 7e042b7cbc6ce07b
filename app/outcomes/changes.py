"""The records that an upload of outcomes adds, worked out before the write lock is taken."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import sqlalchemy as sa

from app.db import records
from app.db.bulk import one_of
from app.db.keys import new_keys
from app.db.packing import from_json, to_json
from app.outcomes import history
from app.outcomes.tables import outcomes

# Each row may touch a block of facts of its own, so it weighs more in the backlog than its labels do.
ROW_WEIGHT = 20
ROWS_A_RUN = 256
TEXT_AT_ONCE = 256 << 10

Labelled = dict[tuple[int, int], list[str]]
"""By request key and revision: JSON lists of (position, label, covered share), by position and then in the
order sent. As text they take a tenth of the memory."""


class Changes:
    def __init__(
        self, connection: sa.Connection, predictor: str, labelled: Labelled, created_by: str | None
    ) -> None:
        self._request_keys = [key for key, _ in labelled]
        self._known_records = self._count(connection)
        self.relabelled = 0
        """The number of predictions whose label is new or changed."""
        rows, weights = [], []
        # Later than what they label and what they correct, whatever another replica's clock said.
        after = max(self._request_keys, default=0)
        for some in _few_at_a_time(labelled):
            before = history.read(connection, (key for key, _ in some)) if self._known_records else {}
            after = max([after, *(entries[-1].key for entries in before.values())])
            for key, revision in some:
                entries = [*chain.from_iterable(map(from_json, labelled[key, revision]))]
                if kept := self._news(key, entries, before):
                    rows.append((created_by, predictor, revision, key, to_json(kept)))
                    weights.append(ROW_WEIGHT + len(kept))
        runs = (slice(start, start + ROWS_A_RUN) for start in range(0, len(rows), ROWS_A_RUN))
        self._runs = [
            records.Run(outcomes, new_keys(len(rows[run]), after), rows[run], sum(weights[run]))
            for run in runs
        ]

    def _news(self, key: int, entries: Sequence[Any], before: history.History) -> list[Any]:
        """A label that the same request corrects is kept too; one that it only repeats is not."""
        final = {entry[0]: entry[1] for entry in entries}
        held = {p: before[key, p][-1].label for p in final if (key, p) in before}
        changed = {p for p, label in final.items() if held.get(p) != label}
        self.relabelled += len(changed)
        kept = []
        for entry in entries:
            position, label, _ = entry
            if position in changed and held.get(position) != label:
                held[position] = label
                kept.append(entry)
        return kept

    def still_hold(self, connection: sa.Connection) -> bool:
        """Outcomes are only ever added, so an unchanged number of them means an unchanged history."""
        return self._count(connection) == self._known_records

    def append(self, connection: sa.Connection) -> None:
        for run in self._runs:
            run.append(connection)

    def _count(self, connection: sa.Connection) -> int | None:
        named = one_of(connection, outcomes.c.request_key, self._request_keys)
        return connection.scalar(sa.select(sa.func.count()).select_from(outcomes).where(named))


def _few_at_a_time(labelled: Labelled) -> Iterator[list[tuple[int, int]]]:
    some, size = [], 0
    for request in sorted(labelled):
        some.append(request)
        if (size := size + sum(map(len, labelled[request]))) >= TEXT_AT_ONCE:
            yield some
            some, size = [], 0
    if some:
        yield some
