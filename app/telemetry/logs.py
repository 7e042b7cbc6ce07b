"""Writes the service's log, as JSON lines on standard error."""

import logging
import os
import sys
import traceback
from collections import deque
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import msgspec

from app.storage.record_keys import SHIFT, time_of

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

# If whoever reads the log stops, the oldest lines are dropped. The audit trail is the database, not this.
MAX_WAITING_LINES = 50_000
_encoder = msgspec.json.Encoder()


def _time(seconds: float) -> str:
    return time_of(int(seconds * 1000) * 1000 << SHIFT)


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
            # The exception's message is left out, since it may quote what a caller sent.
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
    # These loggers are silenced: they report bad input, which the caller is told of, and may quote it.
    "loggers": {name: {"level": "CRITICAL"} for name in ("python_multipart", "py.warnings")},
}


class Finished(msgspec.Struct, gc=False):
    """A request that has been answered. These are the fields of its line."""

    time: Any
    request_id: str
    method: str
    route: str
    """The route's pattern is logged, and not the path, which holds text from the caller."""
    status: int
    ms: float
    level: str = "info"
    message: str = "request"


class RequestLog:
    """Writes a line for each request, in bulk: `logging` would add a tenth to a prediction's time."""

    def __init__(self) -> None:
        self._waiting: deque[Finished] = deque(maxlen=MAX_WAITING_LINES)
        self.add = self._waiting.extend

    def flush(self) -> None:
        lines = [self._waiting.popleft() for _ in range(len(self._waiting))]
        for line in lines:
            line.time = _time(line.time)
            if line.status >= 500:
                line.level = "error"
        with suppress(OSError):
            # A pipe keeps only small writes whole, and several workers may share it.
            for start in range(0, len(lines), 12):
                os.write(sys.stderr.fileno(), _encoder.encode_lines(lines[start : start + 12]))
