"""How long a request may wait for the database.

Each wait may last the timeout. But requests also queue behind each other, for a thread, a lock or a
connection, and in a stall each would sit out the timeouts of all those ahead of it. So for a while after any
wait has timed out, the time that a request has already spent counts against it, and every request ends
within twice the timeout. While the database works, a request may take as long as it needs.
"""

import math
import time
from contextvars import ContextVar

from app.storage.failures import OutOfTime, Unavailable

arrival: ContextVar[float] = ContextVar("arrival", default=math.inf)
"""When the request being served had arrived in full, by `time.monotonic`. Background work has none."""

TIMEOUTS_IN_A_STALL = 1.5


class Patience:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._stalled_until = 0.0

    def seconds(self) -> float:
        """How long the next wait may last. Raises if the request has no time left."""
        if not self._stalled_until or (now := time.monotonic()) > self._stalled_until:
            return self._timeout
        left = arrival.get() + TIMEOUTS_IN_A_STALL * self._timeout - now
        if left <= 0:
            raise OutOfTime("the requests ahead of this one timed out")
        return min(left, self._timeout)

    def note(self, failure: Unavailable) -> None:
        """A request that did not even try says nothing about the database, and must not prolong the stall."""
        if failure.timed_out and not isinstance(failure.cause, OutOfTime):
            self._stalled_until = time.monotonic() + self._timeout
