"""Concurrent callers."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.support.replies import ok, problem
from tests.support.system import wait_until


def assert_unavailable(response):
    body = problem(response, 503)
    assert int(response.headers["retry-after"]) >= 1
    assert "predictions" not in body
    return body["code"]


def intervals(predictions):
    return {prediction["id"]: prediction["interval"] for prediction in predictions}


def assert_none_lost(server, predictor, answered):
    """Each answer is in the record as it was given, and the record is whole."""
    assert len(intervals(answered)) == len(answered) > 0
    assert intervals(answered).items() <= intervals(predictor.records(limit=1000)).items()
    server.verify()


class Load:
    """Callers that predict numbers without pause, until the block ends or the server goes away.

    With `outage` the server must stay, and may answer 503; `refused` collects the codes.
    """

    def __init__(self, predictor, callers=12, outage=False):
        self.answered = []
        self.refused = []
        self._outage = outage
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

    def wait_for_refusals(self, more):
        target = len(self.refused) + more
        wait_until(lambda: len(self.refused) >= target or self._failed(), f"{more} more refusals")

    def _failed(self):
        return any(caller.done() for caller in self._running)

    def _call(self, caller):
        items = [{"id": str(n), "prediction": n} for n in range(caller, caller + 1 + caller % 3)]
        while not self._done.is_set():
            try:
                response = self._predictor.try_predict(*items)
            except httpx.TransportError:
                if self._outage:
                    raise
                return
            if self._outage and response.status_code != 200:
                self.refused.append(assert_unavailable(response))
                self._done.wait(0.05)
            else:
                self.answered.extend(ok(response)["predictions"])


def at_once(call, arguments):
    """The results of one call for each argument, all released together."""
    barrier = threading.Barrier(len(arguments))

    def when_all_are_ready(argument):
        barrier.wait()
        return call(argument)

    with ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(when_all_are_ready, arguments))
