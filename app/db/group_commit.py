"""Jobs that arrive while one batch is being committed form the next batch.

There is no timer: a lone job starts at once, and batches grow only as load does.
"""

import asyncio
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Generic, TypeVar

Job = TypeVar("Job")


class GroupCommit(Generic[Job]):
    def __init__(self, work: Callable[[Sequence[Job]], None], threads: int, most_bytes: int) -> None:
        """`work` runs in a thread and leaves each job's result, or its failure, on the job."""
        self._work = work
        self._threads = threads
        self._most_bytes = most_bytes
        self._queue: queue.SimpleQueue[tuple[Job, int, asyncio.Future[None]] | None] = queue.SimpleQueue()

    def submit(self, job: Job, size: int) -> asyncio.Future[None]:
        future: asyncio.Future[None] = self._loop.create_future()
        self._queue.put((job, size, future))
        return future

    @contextmanager
    def running(self) -> Iterator[None]:
        """On leaving, every job that was submitted is finished first."""
        self._loop = asyncio.get_running_loop()
        threads = [
            threading.Thread(target=self._run, name="predict", daemon=True) for _ in range(self._threads)
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._queue.put(None)
            for thread in threads:
                thread.join()

    def _run(self) -> None:
        while self._run_batch():
            pass
        self._queue.put(None)  # Passes the word to the other threads.

    def _run_batch(self) -> bool:
        jobs, futures, total = [], [], 0
        entry = self._queue.get()
        with suppress(queue.Empty):
            while entry is not None:
                jobs.append(entry[0])
                futures.append(entry[2])
                total += entry[1]
                if total >= self._most_bytes:
                    break
                entry = self._queue.get_nowait()
        if jobs:
            self._work(jobs)
            self._loop.call_soon_threadsafe(_wake, futures)
        return entry is not None


def _wake(futures: Sequence[asyncio.Future[None]]) -> None:
    for future in futures:
        if not future.cancelled():
            future.set_result(None)
