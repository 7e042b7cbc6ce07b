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
        self._seen: dict[str, tuple[float, str]] = {}

    def remember(self, digest: str, project: str) -> None:
        self._seen[digest] = time.time(), project
        if self._folder:
            # A full disk must not cost us the metrics. Appending never leaves the file empty for a moment.
            with suppress(OSError), (self._folder / digest).open("a") as file:
                file.write("" if file.tell() else f"{project}\n")
                os.utime(file.fileno())

    def forget(self, digest: str) -> None:
        self._seen.pop(digest, None)
        if self._folder:
            (self._folder / digest).unlink(missing_ok=True)

    def project_of(self, digest: str) -> str | None:
        """Gives None unless the key has scraped lately."""
        try:
            if path := self._folder and self._folder / digest:
                seen_at, project = path.stat().st_mtime, path.read_text().partition("\n")[0]
            else:
                seen_at, project = self._seen[digest]
        except (KeyError, OSError):
            return None
        return project if time.time() - seen_at < REMEMBERED_SECONDS else None
