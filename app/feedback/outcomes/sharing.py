"""Recording several requests' outcomes in one transaction, with the replies that each would get alone."""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import msgspec

from app.access.callers import Caller
from app.errors import Refusal
from app.feedback.outcomes.portions import Overlap
from app.feedback.outcomes.schemas import OutcomeFields
from app.feedback.outcomes.service import Outcomes
from app.feedback.outcomes.uploads import split
from app.inputs.request_body import RequestBody
from app.storage.failures import Unavailable
from app.storage.idempotency import Attempt

_ROWS = msgspec.json.Decoder(list[msgspec.Raw])


@dataclass(slots=True)
class Delivery:
    sent: RequestBody
    attempt: Attempt
    arrival: float
    """When the request had arrived in full; see `storage.patience`."""
    result: Any = None
    """The reply's content, or an exception."""


class _Part(NamedTuple):
    delivery: Delivery
    options: OutcomeFields | None = None
    """None if the delivery must be recorded alone."""
    rows: Sequence[msgspec.Raw] = ()


Parts = list[_Part]


def record_all(outcomes: Outcomes, caller: Caller, predictor: str, batch: Sequence[Delivery]) -> None:
    """Gives each delivery its result. If there are several, they must be JSON.

    None has been answered yet, so no caller can rely on the order in which they count.
    """

    def store(parts: Parts) -> Sequence[Any]:
        first, options, _ = parts[0]
        if len(parts) == 1 or options is None:
            return [outcomes.record(caller, predictor, first.sent, first.attempt)]
        joined = msgspec.Raw(msgspec.json.encode([row for part in parts for row in part.rows]))
        attempts, counts = [part.delivery.attempt for part in parts], [len(part.rows) for part in parts]
        return outcomes.store(caller, predictor, options, joined, attempts, counts)

    by_options = defaultdict(list)
    for part in map(_part if len(batch) > 1 else _Part, batch):
        by_options[part.options or id(part.delivery)].append(part)
    waiting = deque(by_options.values())
    try:
        while waiting:
            try:
                results = store(parts := waiting.popleft())
            except Exception as error:
                if isinstance(error, Unavailable) and not error.collision:
                    raise
                if len(parts) > 1:
                    waiting.extendleft(filter(None, reversed(_apart(outcomes, parts, error))))
                    continue
                results = [error]
            for part, result in zip(parts, results, strict=True):
                part.delivery.result = result
    except Unavailable as failure:
        # The rest are not tried, since each would add its own wait to that of those behind it.
        for delivery in batch:
            delivery.result = delivery.result or failure


def _apart(outcomes: Outcomes, parts: Parts, error: Exception) -> list[Parts]:
    """Splits requests that failed together, so that those which are not the cause still share a commit."""
    causes: Collection[int] = ()
    if isinstance(error, Overlap):
        causes = error.later
    elif isinstance(error, Unavailable):
        causes = outcomes.retries_among([part.delivery.attempt for part in parts])
    elif isinstance(error, Refusal):
        ends = [*accumulate(len(part.rows) for part in parts)]
        rows = (row for fault in error.faults for row in fault.loc[1:2] if isinstance(row, int))
        causes = {bisect_right(ends, row) for row in rows}
    if not causes:
        return [parts[: len(parts) // 2], parts[len(parts) // 2 :]]
    rest = [part for place, part in enumerate(parts) if place not in causes]
    aside = [parts[place] for place in sorted(causes)]
    return [rest, aside] if isinstance(error, Overlap) else [rest, *([part] for part in aside)]


def _part(delivery: Delivery) -> _Part:
    """A body that is at all unusual is read alone, which finds the words for what is wrong with it."""
    try:
        options, listed = split(delivery.sent)
        rows = _ROWS.decode(listed) if isinstance(listed, msgspec.Raw) else ()
    except (Refusal, ValueError, RecursionError):
        return _Part(delivery)
    return _Part(delivery, options if rows else None, rows)
