"""The threads that the pipeline hands its blocking calls to.

A `ThreadPoolExecutor` would do the same, but its futures and locks cost a lone caller a tenth of its speed.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any, Self, TypeVar

from app.serving.predictions.jobs import Job
from app.storage.patience import arrival

T = TypeVar("T")


class Lane:
    """Small requests compute on the event loop, because moving their objects to another core is slower."""

    def __init__(self, threads: int, computes_on_loop: bool) -> None:
        self.threads, self._computes_on_loop = threads, computes_on_loop
        self._calls = SimpleQueue[tuple[Any, ...]]()

    def wait(self, oldest: Job, call: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._calls.put((future, oldest.arrival, call, *arguments))
        return future

    def wait_in_two_steps(
        self, oldest: Job, call: Callable[..., T], *arguments: Any
    ) -> tuple[asyncio.Future[Any], asyncio.Future[T]]:
        """As `wait`, but `call` first gets a function by which it can hand over a value before it ends.

        The first future gives the first such value, or None if the call ends without one.
        """
        loop = asyncio.get_running_loop()
        early = loop.create_future()

        def give(value: Any) -> None:
            if not early.done():
                early.set_result(value)

        ended = self.wait(oldest, call, lambda value: loop.call_soon_threadsafe(give, value), *arguments)
        ended.add_done_callback(lambda _: give(None))
        return early, ended

    async def compute(self, oldest: Job, call: Callable[..., T], *arguments: Any) -> T:
        return call(*arguments) if self._computes_on_loop else await self.wait(oldest, call, *arguments)

    @contextmanager
    def running(self) -> Iterator[Self]:
        """When the block is left, the calls that were handed over are finished first."""
        threads = [threading.Thread(target=self._serve, daemon=True) for _ in range(self.threads)]
        for thread in threads:
            thread.start()
        try:
            yield self
        finally:
            for _ in threads:
                self._calls.put(())
            for thread in threads:
                thread.join()

    def _serve(self) -> None:
        while entry := self._calls.get():
            _run(*entry)
            del entry  # Otherwise an idle thread would keep its last call's data.


def _run(future: asyncio.Future[Any], arrived: float, call: Callable[..., Any], *arguments: Any) -> None:
    arrival.set(arrived)
    try:
        settle, value = future.set_result, call(*arguments)
    except Exception as error:
        settle, value = future.set_exception, error
    future.get_loop().call_soon_threadsafe(lambda: future.cancelled() or settle(value))
