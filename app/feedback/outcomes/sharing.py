"""Recording several requests' outcomes in one transaction, with the replies that each would get alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import msgspec

from app.access.callers import Caller
from app.feedback.outcomes.service import Outcomes
from app.feedback.outcomes.uploads import NOUN
from app.inputs.request_body import RequestBody
from app.storage.failures import Unavailable
from app.storage.idempotency import Attempt

_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ROWS = msgspec.json.Decoder(list[msgspec.Raw])


@dataclass(slots=True)
class Delivery:
    sent: RequestBody
    attempt: Attempt
    arrival: float
    """When the request had arrived in full; see `storage.patience`."""
    result: Any = None
    """The reply's content, or an exception."""


def record_all(outcomes: Outcomes, caller: Caller, predictor: str, batch: Sequence[Delivery]) -> None:
    """Gives each delivery its result. They are in the order of their arrival, and several must be JSON."""

    def record(some: Sequence[Delivery]) -> None:
        results: list[Any]
        try:
            if len(some) == 1:
                results = [outcomes.record(caller, predictor, some[0].sent, some[0].attempt)]
            else:
                joined, counts = _joined([parts[id(each)] for each in some])
                attempts = [each.attempt for each in some]
                results = outcomes.store(caller, predictor, joined, attempts, counts)
        except Exception as error:
            if len(some) > 1 and (not isinstance(error, Unavailable) or error.collision):
                # One of them is faulty, is a retry, or labels what another does. Halving sets it apart.
                record(some[: len(some) // 2])
                return record(some[len(some) // 2 :])
            results = [error] * len(some)
        for delivery, result in zip(some, results, strict=True):
            delivery.result = result
        return None

    parts = {id(each): _split(each.sent) for each in batch} if len(batch) > 1 else {}
    # Neighbours go together if they have the same options.
    for _, run in groupby(batch, lambda each: part[0] if (part := parts.get(id(each))) else id(each)):
        record(list(run))


Parts = tuple[dict[str, msgspec.Raw], list[msgspec.Raw]]
"""A body's options, and its outcomes."""


def _split(sent: RequestBody) -> Parts | None:
    """Gives None for a body that is at all unusual. It is then read alone, which finds the words for it."""
    try:
        options = _MEMBERS.decode(sent.body)
        rows = _ROWS.decode(options.pop(NOUN))
    except (ValueError, KeyError, RecursionError):
        return None
    return (options, rows) if rows else None


def _joined(parts: Sequence[Any]) -> tuple[RequestBody, list[int]]:
    body = parts[0][0] | {NOUN: [row for _, rows in parts for row in rows]}
    return RequestBody("application/json", msgspec.json.encode(body), {}), [len(rows) for _, rows in parts]
