"""Jobs that arrive while one batch is being committed form the next batch.

There is no timer: a lone job starts at once, and batches grow only as load does.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextvars import Context
from typing import Generic, TypeVar

Job = TypeVar("Job")

# Turns of the event loop. A request takes a few of them to get from its socket to `submit`.
QUIET_TURNS = 3
MAX_TURNS = 12


class GroupCommit(Generic[Job]):
    def __init__(
        self, work: Callable[[Sequence[Job]], Awaitable[None]], at_once: int, most_bytes: int
    ) -> None:
        self._work, self._at_once, self._most_bytes = work, at_once, most_bytes
        self._waiting: deque[tuple[Job, int, asyncio.Future[None]]] = deque()
        self._workers: set[asyncio.Task[None] | None] = set()
        self._is_busy = False

    def submit(self, job: Job, size: int) -> asyncio.Future[None]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[None] = loop.create_future()
        self._waiting.append((job, size, future))
        if len(self._workers) < self._at_once:
            # The worker outlives the request that starts it, so it must not inherit that request's id.
            self._workers.add(loop.create_task(self._work_off(), context=Context()))
        return future

    async def _work_off(self) -> None:
        try:
            while self._waiting:
                if self._is_busy:
                    await self._gather()
                await self._one_batch()
        finally:
            self._workers.discard(asyncio.current_task())

    async def _gather(self) -> None:
        """Lets the loop finish reading what has already arrived: a batch costs as much as twenty jobs."""
        quiet = 0
        for _ in range(MAX_TURNS):
            seen = len(self._waiting)
            await asyncio.sleep(0)
            quiet = quiet + 1 if len(self._waiting) == seen else 0
            if quiet == QUIET_TURNS:
                return

    async def _one_batch(self) -> None:
        jobs, futures, total = [], [], 0
        while self._waiting and total < self._most_bytes:
            job, size, future = self._waiting.popleft()
            jobs.append(job)
            futures.append(future)
            total += size
        failure = None
        try:
            if jobs:
                await self._work(jobs)
        except Exception as error:
            failure = error
        self._is_busy = len(jobs) > 1 or bool(self._waiting)
        for future in futures:
            if future.cancelled():
                continue
            if failure:
                future.set_exception(failure)
            else:
                future.set_result(None)
