"""Recording several requests' outcomes in one transaction, with the replies that each would get alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import msgspec

from app.access.callers import Caller
from app.errors import Refusal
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


def record_all(outcomes: Outcomes, caller: Caller, predictor: str, batch: Sequence[Delivery]) -> None:
    """Gives each delivery its result. They are in the order of their arrival, and several must be JSON."""

    def store(parts: Sequence[_Part]) -> Sequence[Any]:
        first, options, _ = parts[0]
        if len(parts) == 1 or options is None:
            return [outcomes.record(caller, predictor, first.sent, first.attempt)]
        joined = msgspec.Raw(msgspec.json.encode([row for part in parts for row in part.rows]))
        attempts, counts = [part.delivery.attempt for part in parts], [len(part.rows) for part in parts]
        return outcomes.store(caller, predictor, options, joined, attempts, counts)

    def record(parts: Sequence[_Part]) -> None:
        try:
            results = store(parts)
        except Exception as error:
            if isinstance(error, Unavailable) and not error.collision:
                raise
            if len(parts) > 1:
                # One of them is faulty, is a retry, or labels what another does. Halving sets it apart.
                record(parts[: len(parts) // 2])
                return record(parts[len(parts) // 2 :])
            results = [error]
        for part, result in zip(parts, results, strict=True):
            part.delivery.result = result
        return None

    try:
        # Neighbours go together if they have the same options.
        for _, run in groupby(map(_part if len(batch) > 1 else _Part, batch), _what_is_shared):
            record(list(run))
    except Unavailable as failure:
        # The rest are not tried, since each would add its own wait to that of those behind it.
        for delivery in batch:
            delivery.result = delivery.result or failure


def _what_is_shared(part: _Part) -> object:
    return part.options or id(part.delivery)


def _part(delivery: Delivery) -> _Part:
    """A body that is at all unusual is read alone, which finds the words for what is wrong with it."""
    try:
        options, listed = split(delivery.sent)
        rows = _ROWS.decode(listed) if isinstance(listed, msgspec.Raw) else ()
    except (Refusal, ValueError, RecursionError):
        return _Part(delivery)
    return _Part(delivery, options if rows else None, rows)
