"""JSON lines on standard error."""

import logging
import sys
import threading
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import msgspec

from app.db.keys import SHIFT, time_of

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

FLUSH_SECONDS = 0.1
# If whoever reads the log stops, the oldest lines are dropped. The audit trail is the database, not this.
MAX_WAITING_LINES = 50_000
_encoder = msgspec.json.Encoder()


def _time(seconds: float) -> str:
    return time_of(int(seconds * 1e6) << SHIFT)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "time": _time(record.created),
            "level": record.levelname.lower(),
            "message": record.getMessage().strip(),
        }
        if current := request_id.get():
            line["request_id"] = current
        if record.exc_info and record.exc_info[0]:
            # The type and the frames, but not the message, which may quote what a caller sent.
            line["error"] = record.exc_info[0].__name__
            line["trace"] = [
                f"{f.filename}:{f.lineno} {f.name}" for f in traceback.extract_tb(record.exc_info[2])
            ]
        return _encoder.encode(line).decode()


CONFIG: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": f"{__name__}.JsonFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "INFO"},
    # These report bad input, which its sender has been told of, and may quote it.
    "loggers": {name: {"level": "CRITICAL"} for name in ("python_multipart", "bs4", "py.warnings")},
}


class RequestLog:
    """A line for each request, written in bulk by a thread: `logging` would cost a tenth of a prediction."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[float, str, str, str, int, float]] = deque(maxlen=MAX_WAITING_LINES)
        self.add = self._waiting.append
        """Takes the time, request id, method, route, status and seconds."""

    @contextmanager
    def running(self) -> Iterator[None]:
        stop = threading.Event()

        def run() -> None:
            while not stop.wait(FLUSH_SECONDS):
                self._flush()
            self._flush()

        thread = threading.Thread(target=run, name="request log", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join(timeout=2)

    def _flush(self) -> None:
        entries = [self._waiting.popleft() for _ in range(len(self._waiting))]
        lines = [
            {
                "time": _time(at),
                "level": "error" if status >= 500 else "info",
                "message": "request",
                "request_id": its_id,
                "method": method,
                "route": route,
                "status": status,
                "ms": int(seconds * 1e5) / 100,
            }
            for at, its_id, method, route, status, seconds in entries
        ]
        with suppress(OSError), open(sys.stderr.fileno(), "wb", buffering=0, closefd=False) as stream:
            # A pipe keeps only small writes whole, and several workers may share it.
            for start in range(0, len(lines), 12):
                stream.write(_encoder.encode_lines(lines[start : start + 12]))
