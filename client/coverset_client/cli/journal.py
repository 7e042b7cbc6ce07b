"""The folder in which a run of `score` keeps its place, and the answers that it has so far."""

import json
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

import pyarrow as pa

from coverset_client.errors import CoversetError, UnusableInput

# The service remembers an Idempotency-Key for at least 24 hours.
REMEMBERED_SECONDS = 23.5 * 3600


def _save(path: Path, content: bytes) -> None:
    """The file appears whole or not at all, even if the machine loses power."""
    with (unfinished := path.with_suffix(".new")).open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    unfinished.replace(path)


class Journal:
    def __init__(self, target: Path) -> None:
        self.folder = target.with_name(f".{target.name}.partial")
        self._run, self._sending = self.folder / "run.json", self.folder / "sending.json"

    def exists(self) -> bool:
        return self._run.exists()

    def open(self, purpose: dict[str, Any]) -> str:
        """Starts or resumes a run, and gives the stem of its Idempotency-Keys."""
        if not self.exists():
            self.remove()
            self.folder.mkdir()
            _save(self._run, json.dumps({"key": uuid.uuid4().hex, "purpose": purpose}).encode())
        run = json.loads(self._run.read_text())
        if run["purpose"] != purpose:
            raise UnusableInput(
                f"{self.folder} holds an unfinished run with {json.dumps(run['purpose'])}. Resume it with "
                "those, or pass --overwrite to start anew and record its rows again."
            )
        return str(run["key"])

    def is_blank(self) -> bool:
        """Whether the run has surely recorded nothing."""
        return not self._sending.exists() and not any(self.folder.glob("*.arrow"))

    def remove(self) -> None:
        self._run.unlink(missing_ok=True)  # It goes first, so that half a folder is never resumed.
        shutil.rmtree(self.folder, ignore_errors=True)

    @contextmanager
    def sending(self, block: int, caller: str, resend: bool) -> Iterator[None]:
        """Marks a block whose rows the service may hold, although we do not have their answers yet."""
        mark = {"block": block, "caller": sha256(f"{self._run.read_text()}{caller}".encode()).hexdigest()}
        earlier = json.loads(self._sending.read_text()) if self._sending.exists() else {}
        is_new = earlier.get("block") != block
        if is_new:
            _save(self._sending, json.dumps(mark).encode())
        elif not resend and (
            earlier != mark or time.time() - self._sending.stat().st_mtime > REMEMBERED_SECONDS
        ):
            raise UnusableInput(
                "The run stopped while it was sending a block of up to 10,000 rows. That was a day ago or "
                "more, or under another key or project, so the service may no longer know the block. "
                "Pass --resend to go on; those rows may then have two records."
            )
        try:
            yield
        except CoversetError as error:
            if is_new and not (error.rows_done or error.may_be_stored):
                self._sending.unlink()
            raise
        self._sending.unlink()

    def keep(self, block: int, digest: str, table: Any) -> None:
        table = table.replace_schema_metadata({**table.schema.metadata, "block": digest})
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
            writer.write_table(table)
        _save(self._path(block), sink.getvalue())

    def _path(self, block: int) -> Path:
        return self.folder / f"{block}.arrow"

    def answers(self, block: int) -> Any:
        """Gives a block's answers, or None if it has none yet."""
        if not self._path(block).exists():
            return None
        return pa.ipc.open_stream(self._path(block).read_bytes()).read_all()

    def unfinished(self, target: Path) -> Path:
        return self.folder / f"answers{target.suffix}"
