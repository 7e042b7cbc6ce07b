"""The labels that are on record for predictions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from app.feedback.outcomes.schemas import LabelView, OutcomeView
from app.feedback.tables import outcomes
from app.storage.bulk import one_of
from app.storage.packing import from_json
from app.storage.record_keys import time_of


class Entry(NamedTuple):
    label: Any
    """Under `candidates`: an object with the `answer`, and the `place` of the best right candidate."""
    share: float
    key: int
    created_by: str | None
    is_new: bool = False
    """Whether the label is, or holds one that is, none of the classes."""
    others_missed: int = 0
    """How many of the answers at extra alphas miss it. They are nested, so those are the largest alphas."""
    missed: int = 0
    """Under `adapt`: the bits that `adaptation.Evidence` describes."""
    score: float | None = None
    """Under `adapt`: None if no answer can hold the label, so that it moves no threshold."""

    @property
    def as_sent(self) -> Any:
        return self.label["answer"] if type(self.label) is dict else self.label

    @property
    def is_covered(self) -> bool:
        return self.share == 1


History = dict[tuple[int, int], list[Entry]]
"""Each prediction's labels, oldest first, by its request's key and its position."""


def read(connection: sa.Connection, request_keys: Iterable[int]) -> History:
    history = defaultdict(list)
    for address, entry in _entries(connection, request_keys):
        history[address].append(entry)
    return history


def newest(
    connection: sa.Connection, keys: Iterable[int], by: sa.ColumnElement[int] = outcomes.c.request_key
) -> dict[tuple[int, int], Entry]:
    """Reads only each prediction's newest label, by its request's key and its position."""
    return dict(_entries(connection, keys, by))


def _entries(
    connection: sa.Connection, keys: Iterable[int], by: sa.ColumnElement[int] = outcomes.c.request_key
) -> Iterator[tuple[tuple[int, int], Entry]]:
    query = sa.select(*outcomes.c["request_key", "key", "created_by", "labels", "answers"])
    query = query.where(one_of(connection, by, keys))
    for request_key, key, caller, labels, answers in connection.execute(
        query.order_by(*outcomes.c["request_key", "key"])
    ).all():
        entries = from_json(labels)
        for entry, answer in zip(entries, from_json(answers) if answers else (), strict=False):
            entry[1]["answer"] = answer
        for position, label, share, *more in entries:
            yield (request_key, position), Entry(label, share, key, caller, *more)


def view(entries: Sequence[Entry]) -> OutcomeView:
    newest, *older = map(_label_view, reversed(entries))
    return {**newest, "superseded": older}


def _label_view(entry: Entry) -> LabelView:
    found: LabelView = {
        "label": entry.as_sent,
        "covered": entry.is_covered,
        "created_at": time_of(entry.key),
        "created_by": entry.created_by,
    }
    if isinstance(entry.label, list):
        found["covered_share"] = entry.share
    if isinstance(entry.label, dict):
        found["offered"] = not entry.is_new
    elif entry.is_new:
        found["new_label"] = True
    return found
