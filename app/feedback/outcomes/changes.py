"""The records that an upload of outcomes adds, worked out before the write lock is taken."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, TypeAlias

import sqlalchemy as sa

from app.access.callers import Caller
from app.feedback.outcomes import history
from app.feedback.outcomes.adjusting import Adjusting
from app.feedback.outcomes.lookup import Lookup, held
from app.feedback.tables import outcomes
from app.storage import records
from app.storage.bulk import batches
from app.storage.packing import from_json, to_json
from app.storage.record_keys import new_keys

# Each row may touch a block of facts of its own, so it weighs more in the backlog than its labels do.
ROW_WEIGHT = 20
# A label takes this many times as long to index as a prediction.
LABEL_WEIGHT = 5
# The backlog cannot split a row or a run, and on SQLite it holds the write lock while it works on one.
LABELS_A_ROW = 10_000
RUN_WEIGHT = 5000
TEXT_AT_ONCE = 256 << 10

Positions: TypeAlias = "array[int]"
Labelled = dict[tuple[int, int], list[str]]
"""By request key and revision: JSON lists of the entries of `outcomes.labels`, by position and then in the
order sent. As text they take a tenth of the memory."""


class Changes:
    def __init__(
        self,
        connection: sa.Connection,
        predictor: str,
        labelled: Labelled,
        caller: Caller,
        adjusting: Adjusting,
        lookup: Lookup,
    ) -> None:
        self.adjusting = adjusting
        self._request_keys = [key for key, _ in labelled]
        self._held = held(connection, self._request_keys)
        self.relabelled: dict[int, Positions] = {}
        """By request key, the positions whose label is new or changed."""
        rows, weights = [], []
        # New keys must lie after those of what they label and correct, whatever another replica's clock said.
        after = max([0, *self._request_keys, *(each.last_key for each in self._held.values())])
        texts = {key: its_texts for (key, _), its_texts in labelled.items()}

        def positions(key: int) -> Iterator[int]:
            return (entry[0] for text in texts[key] for entry in from_json(text))

        for some in batches(sorted(labelled), lambda request: sum(map(len, labelled[request])), TEXT_AT_ONCE):
            with_labels = {key: self._held[key] for key, _ in some if key in self._held}
            before = lookup.newest(connection, with_labels, positions)
            for key, revision in some:
                news = self._news(key, labelled[key, revision], before)
                while kept := list(islice(news, LABELS_A_ROW)):
                    answers = (
                        to_json([e[1].pop("answer") for e in kept]) if type(kept[0][1]) is dict else None
                    )
                    rows.append((*caller.stamp, predictor, revision, key, to_json(kept), answers))
                    weights.append(ROW_WEIGHT + LABEL_WEIGHT * len(kept))
        adjusting.derive(connection)
        self._runs = [
            records.Run(
                outcomes,
                "outcomes/2",
                new_keys(len(run), after),
                [rows[i] for i in run],
                sum(weights[i] for i in run),
            )
            for run in batches(range(len(rows)), weights.__getitem__, RUN_WEIGHT)
        ]

    def _news(
        self, key: int, texts: Sequence[str], before: Mapping[tuple[int, int], history.Entry]
    ) -> Iterator[Any]:
        """Gives the entries to store. A label that the same upload corrects is kept; a repeat is not."""
        final = {entry[0]: entry for text in texts for entry in from_json(text)}
        current = {p: before[key, p].label for p in final if (key, p) in before}
        changed = {p for p, entry in final.items() if current.get(p) != entry[1]}
        self.adjusting.add(key, ((final[p], before.get((key, p))) for p in final if p in changed))
        self.relabelled[key] = array("I", changed)
        for entry in chain.from_iterable(map(from_json, texts if changed else ())):
            position, label, *_ = entry
            if position in changed and current.get(position) != label:
                current[position] = dict(label) if type(label) is dict else label
                yield entry

    def still_hold(self, connection: sa.Connection) -> bool:
        return held(connection, self._request_keys) == self._held and self.adjusting.still_holds(connection)

    def append(self, connection: sa.Connection) -> None:
        for run in self._runs:
            run.append(connection)
