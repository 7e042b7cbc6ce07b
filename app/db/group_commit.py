"""Jobs that arrive while one batch is being committed form the next batch.

There is no timer: a lone job starts at once, and batches grow only as load does.
"""

import asyncio
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, TypeVar

Job = TypeVar("Job")
Futures = list[asyncio.Future[None]]

# Turns of the event loop. A request takes a few of them to get from its socket to `submit`.
QUIET_TURNS = 3
MAX_TURNS = 12


class GroupCommit(Generic[Job]):
    """Batches are formed on the event loop, and worked on in threads."""

    def __init__(self, work: Callable[[Sequence[Job]], None], threads: int, most_bytes: int) -> None:
        """`work` leaves each job's result, or its failure, on the job."""
        self._work, self._most_bytes = work, most_bytes
        self._threads = self._idle = threads
        self._gathering, self._quiet_turns = False, 0
        self._waiting: deque[tuple[Job, int, asyncio.Future[None]]] = deque()
        self._batches: queue.SimpleQueue[tuple[list[Job], Futures] | None] = queue.SimpleQueue()

    def submit(self, job: Job, size: int) -> asyncio.Future[None]:
        future: asyncio.Future[None] = self._loop.create_future()
        self._waiting.append((job, size, future))
        if self._idle and not self._gathering:
            self._gather()
        return future

    @contextmanager
    def running(self) -> Iterator[None]:
        """On leaving, the batches that have begun are finished first."""
        self._loop = asyncio.get_running_loop()
        threads = [
            threading.Thread(target=self._run, name="predict", daemon=True) for _ in range(self._threads)
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            for _ in threads:
                self._batches.put(None)
            for thread in threads:
                thread.join()

    def _gather(self, seen: int = 0, quiet: int = 0, turns: int = 0) -> None:
        """Lets the loop finish reading what has already arrived.

        A thread beside a busy loop fights it for the GIL at every system call, and gets small batches.
        """
        quiet = quiet + 1 if len(self._waiting) == seen else 0
        self._gathering = quiet < self._quiet_turns and turns < MAX_TURNS
        if self._gathering:
            self._loop.call_soon(self._gather, len(self._waiting), quiet, turns + 1)
        else:
            self._dispatch()

    def _dispatch(self) -> None:
        while self._idle and self._waiting:
            jobs, futures, total = [], [], 0
            while self._waiting and total < self._most_bytes:
                job, size, future = self._waiting.popleft()
                jobs.append(job)
                futures.append(future)
                total += size
            self._idle -= 1
            self._batches.put((jobs, futures))

    def _run(self) -> None:
        while batch := self._batches.get():
            self._work(batch[0])
            self._loop.call_soon_threadsafe(self._finish, batch[1])
            del batch  # Or an idle thread would keep its last bodies.

    def _finish(self, futures: Futures) -> None:
        self._idle += 1
        for future in futures:
            if not future.cancelled():
                future.set_result(None)
        # A lone caller has nobody to wait for.
        self._quiet_turns = QUIET_TURNS if len(futures) > 1 or self._waiting else 0
        if self._waiting and not self._gathering:
            self._gather()
