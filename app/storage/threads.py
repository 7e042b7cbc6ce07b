"""Threads for the event loop to hand blocking calls to, at a third of an executor's cost for each call."""

import asyncio
import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")


class Threads:
    def __init__(self, count: int) -> None:
        self.count = count
        self._calls: queue.SimpleQueue[tuple[asyncio.Future[Any], Callable[[], Any]] | None] = (
            queue.SimpleQueue()
        )

    def run(self, call: Callable[[], T]) -> asyncio.Future[T]:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._calls.put((future, call))
        return future

    @contextmanager
    def running(self) -> Iterator[None]:
        """On leaving, the calls that were handed over are finished first."""
        threads = [
            threading.Thread(target=self._serve, name="predict", daemon=True) for _ in range(self.count)
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            for _ in threads:
                self._calls.put(None)
            for thread in threads:
                thread.join()

    def _serve(self) -> None:
        while entry := self._calls.get():
            _call(*entry)
            del entry  # Or an idle thread would keep its last call's data.


def _call(future: asyncio.Future[T], call: Callable[[], T]) -> None:
    try:
        future.get_loop().call_soon_threadsafe(_settle, future, future.set_result, call())
    except Exception as error:
        future.get_loop().call_soon_threadsafe(_settle, future, future.set_exception, error)


def _settle(future: asyncio.Future[Any], setter: Callable[[Any], None], value: Any) -> None:
    if not future.cancelled():
        setter(value)
