"""Which keys have lately been allowed to read the metrics, so that they still can in a database outage."""

import os
import time
from contextlib import suppress
from pathlib import Path

REMEMBERED_SECONDS = 600


class Scrapers:
    """Knows a key by the hash of its secret. Several workers share this in the folder of their metrics."""

    def __init__(self) -> None:
        folder = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
        self._folder = Path(folder) if folder else None
        self._seen_at: dict[str, float] = {}

    def remember(self, digest: str) -> None:
        self._seen_at[digest] = time.time()
        if self._folder:
            with suppress(OSError):  # A full disk must not cost us the metrics.
                (self._folder / digest).touch()

    def forget(self, digest: str) -> None:
        self._seen_at.pop(digest, None)
        if self._folder:
            (self._folder / digest).unlink(missing_ok=True)

    def knows(self, digest: str) -> bool:
        try:
            seen_at = (self._folder / digest).stat().st_mtime if self._folder else self._seen_at[digest]
        except (KeyError, OSError):
            return False
        return time.time() - seen_at < REMEMBERED_SECONDS
