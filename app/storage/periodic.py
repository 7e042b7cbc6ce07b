"""Background work at a steady pace."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)

STOP_SECONDS = 3


@contextmanager
def every(seconds: float, work: Callable[[], None]) -> Iterator[None]:
    """Runs `work` in a thread for as long as the block lasts, and once more at its end."""
    stop = threading.Event()

    def run() -> None:
        is_last = False
        while not is_last:
            is_last = stop.wait(seconds)
            try:
                work()
            except Exception:
                log.exception("Background work failed")

    thread = threading.Thread(target=run, name=work.__qualname__, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(STOP_SECONDS)
