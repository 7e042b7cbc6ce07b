"""Concurrent callers."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.support.replies import ok
from tests.support.system import wait_until


class Load:
    """Callers that predict numbers without pause, until the block ends or the server goes away."""

    def __init__(self, predictor, callers=12):
        self.answered = []
        self._predictor = predictor
        self._callers = callers
        self._done = threading.Event()
        self._pool = ThreadPoolExecutor(callers)

    def __enter__(self):
        self._running = [self._pool.submit(self._call, caller) for caller in range(self._callers)]
        return self

    def __exit__(self, *_):
        self._done.set()
        self._pool.shutdown()
        for caller in self._running:
            caller.result()

    def wait_for(self, more):
        """Return once that many more predictions have been answered."""
        target = len(self.answered) + more
        wait_until(lambda: len(self.answered) >= target or self._failed(), f"{more} more answers")

    def _failed(self):
        return any(caller.done() for caller in self._running)

    def _call(self, caller):
        while not self._done.is_set():
            try:
                response = self._predictor.try_predict(*range(caller, caller + 1 + caller % 3))
            except httpx.TransportError:
                return
            self.answered.extend(ok(response)["predictions"])


def at_once(call, arguments):
    """The results of one call for each argument, all released together."""
    barrier = threading.Barrier(len(arguments))

    def when_all_are_ready(argument):
        barrier.wait()
        return call(argument)

    with ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(when_all_are_ready, arguments))
