"""Takes outcomes as a plain ASGI app, so that small requests can share a commit as predictions do."""

import re
from collections.abc import Sequence
from functools import lru_cache, partial

from anyio import CapacityLimiter, to_thread
from starlette.types import Receive, Scope

from app.access.authentication import Access
from app.access.callers import Caller
from app.access.keys import Keys
from app.access.retries import REPLAYED, attempt_at, key_in
from app.feedback.outcomes.routes import DOOR
from app.feedback.outcomes.service import Outcomes
from app.feedback.outcomes.sharing import Delivery, record_all
from app.inputs.request_body import is_json
from app.settings import Settings
from app.storage.group_commit import GroupCommit
from app.storage.patience import arrival
from app.web.admission import Admission
from app.web.bodies import RawHeaders, content_type, is_heavy, receive_rows
from app.web.replies import JSON_TYPE, Reply, encode

# A longer body has enough outcomes to pay for a commit of its own.
SMALL_BYTES = 16 << 10
BATCH_BYTES = 256 << 10
QUEUES = 1024
BATCHES_AT_ONCE = 16


class OutcomeEndpoint:
    def __init__(
        self,
        outcomes: Outcomes,
        keys: Keys,
        access: Access,
        settings: Settings,
        admission: Admission,
        heavy_work: CapacityLimiter,
    ) -> None:
        self._outcomes, self._keys, self._access, self._settings = outcomes, keys, access, settings
        self._admission, self._heavy_work = admission, heavy_work
        # In a stall, batches that queued with other routes for a thread would wait once more each.
        threads = CapacityLimiter(BATCHES_AT_ONCE)
        # Each caller and predictor has its own queue, so that one which waits for a lock holds up no other.
        self._queue = lru_cache(QUEUES)(
            lambda *target: GroupCommit[Delivery](partial(self._work, threads, *target), 1, BATCH_BYTES)
        )

    async def __call__(
        self, path: re.Match[str], scope: Scope, headers: RawHeaders, receive: Receive
    ) -> Reply:
        length = int(headers.get(b"content-length", SMALL_BYTES + 1))
        is_small = length <= SMALL_BYTES and is_json(content_type(headers))
        # A revoked key is refused when its batch is stored, but must not get to send a large body first.
        caller = await self._access.authorize(headers, ("predict",), current=not is_small)
        name, key = path[1], key_in(headers)

        with self._admission.place(scope, receive) as counted:
            sent = await receive_rows(scope, headers, counted, self._settings, bare_file=True)
            new_attempt = partial(
                attempt_at, f"POST {DOOR.route.format(name=name)}", caller, key, sent.content
            )
            attempt = await to_thread.run_sync(new_attempt) if key and not is_small else new_attempt()
            delivery = Delivery(sent, attempt, arrival.get())
            if is_small:
                await self._queue(caller, name).submit(delivery, length)
            else:
                await self._work(self._heavy_work if is_heavy(sent) else None, caller, name, [delivery])
            if isinstance(delivery.result, Exception):
                raise delivery.result
        return encode(delivery.result), [JSON_TYPE, REPLAYED] if attempt.was_replayed else [JSON_TYPE]

    async def _work(
        self, limiter: CapacityLimiter | None, caller: Caller, name: str, batch: Sequence[Delivery]
    ) -> None:
        def record() -> None:
            arrival.set(batch[0].arrival)
            self._keys.check_current(caller)
            record_all(self._outcomes, caller, name, batch)

        await to_thread.run_sync(record, limiter=limiter)
