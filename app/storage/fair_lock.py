"""A lock that is granted in the order of asking."""

import threading
from collections import deque


class FairLock:
    """With a plain lock, a thread that writes in a loop takes it back before any waiter has woken."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._line: deque[threading.Lock] = deque()

    def acquire(self, timeout: float) -> bool:
        ticket = threading.Lock()
        ticket.acquire()
        with self._guard:
            self._line.append(ticket)
            if len(self._line) == 1:
                return True
        ticket.acquire(timeout=timeout)
        with self._guard:
            if self._line[0] is ticket:
                return True
            self._line.remove(ticket)
            return False

    def release(self) -> None:
        with self._guard:
            self._line.popleft()
            if self._line:
                self._line[0].release()
