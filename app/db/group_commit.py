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
Result = TypeVar("Result")


class GroupCommit(Generic[Job, Result]):
    def __init__(
        self, work: Callable[[Sequence[Job]], Sequence[Result | Exception]], threads: int, most_bytes: int
    ) -> None:
        """`work` runs in a thread, and returns only after its commit, with one result for each job."""
        self._work = work
        self._threads = threads
        self._most_bytes = most_bytes
        self._queue: queue.SimpleQueue[tuple[Job, int, asyncio.Future[Result]] | None] = queue.SimpleQueue()

    def submit(self, job: Job, size: int) -> asyncio.Future[Result]:
        future: asyncio.Future[Result] = self._loop.create_future()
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
            try:
                results = self._work(jobs)
            except Exception as error:
                results = [error] * len(jobs)
            self._loop.call_soon_threadsafe(_deliver, futures, results)
        return entry is not None


def _deliver(futures: Sequence[asyncio.Future[Result]], results: Sequence[Result | Exception]) -> None:
    for future, result in zip(futures, results, strict=True):
        if future.cancelled():
            continue
        if isinstance(result, Exception):
            future.set_exception(result)
        else:
            future.set_result(result)
