"""Answers every row of a file, a block at a time, and resumes where it was interrupted."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from tqdm import tqdm

from coverset_client.cli.journal import Journal
from coverset_client.cli.sources import Block, open_source, read_ahead
from coverset_client.cli.targets import check_target, write_answers
from coverset_client.clients import Client
from coverset_client.connection import path_to
from coverset_client.errors import CoversetError, Refusal, ServiceError, UnusableInput
from coverset_client.pieces import in_pieces
from coverset_client.rows import form
from coverset_client.twins import finish

ARROW = "application/vnd.apache.arrow.stream"


class _Changed(UnusableInput):
    """The file is no longer the one that the run began with."""


@dataclass
class Scoring:
    client: Client
    predictor: str
    source: Path
    target: Path
    options: dict[str, Any]
    _header_line: int | None = None
    """The line of a CSV's header, once the service has found it."""
    _decimal: str | None = None
    """A CSV's decimal mark, once a piece has shown it. The later pieces are held to it."""
    _answered: int = 0

    def run(self, overwrite: bool, resend: bool) -> None:
        check_target(self.target)
        source, journal = open_source(self.source), Journal(self.target)
        if self.target.exists() and self.target.samefile(self.source):
            raise UnusableInput(f"The answers would replace {self.source}. Give them another name.")
        if overwrite:
            journal.remove()
        elif self.target.exists() and not journal.exists():
            raise UnusableInput(
                f"{self.target} exists. Pass --overwrite to answer and record every row again."
            )
        # A decimal mark is left out, since only a later block may need it, and it alters no earlier one.
        key = journal.open({"predictor": self.predictor, **self.options, "decimal": None})
        blocks = 0
        try:
            with tqdm(total=source.size, unit=source.unit, unit_scale=True, disable=None) as progress:
                for blocks, (block, digest) in enumerate(read_ahead(source.blocks), 1):
                    self._finish_block(journal, blocks, block, digest, key, resend)
                    progress.update(block.progress - progress.n)
        except (CoversetError, OSError, KeyboardInterrupt) as error:
            if journal.is_blank():
                journal.remove()
            elif not isinstance(error, _Changed):
                error.add_note(f"Rows answered so far: {self._answered:,}. Run the command again to resume.")
            raise
        if journal.answers(blocks + 1):
            raise self._changed()
        if not blocks:
            journal.remove()
            raise UnusableInput(f"{self.source} has no rows.")
        write_answers(
            map(journal.answers, range(1, blocks + 1)), unfinished := journal.unfinished(self.target)
        )
        unfinished.replace(self.target)
        journal.remove()
        print(f"Rows answered and recorded: {self._answered:,}. The answers are in {self.target}.")

    def _changed(self) -> UnusableInput:
        return _Changed(
            f"{self.source} has changed where its rows are already recorded: in the 10,000 rows from row "
            f"{self._answered + 1:,} on, if only in how they are written. Restore those to resume, or pass "
            "--overwrite to start anew and record every row again."
        )

    def _finish_block(
        self, journal: Journal, number: int, block: Block, digest: str, key: str, resend: bool
    ) -> None:
        if (table := journal.answers(number)) is None:
            caller = [self.client._http.headers.get(name) for name in ("Authorization", "Coverset-Project")]
            with journal.sending(number, json.dumps(caller), resend):
                journal.keep(number, digest, table := finish(self._answer(block, f"{key}.{number}")))
        elif table.schema.metadata[b"block"] != digest.encode():
            raise self._changed()
        self._note_layout(table)
        self._answered += len(table)

    def _note_layout(self, table: Any) -> None:
        self._header_line = self._header_line or json.loads(table.schema.metadata.get(b"header_line", "null"))
        self._decimal = self._decimal or json.loads(table.schema.metadata.get(b"decimal", "null"))

    async def _answer(self, block: Block, key: str) -> Any:
        path = path_to("predictors", self.predictor, "/predict")

        async def send(rows: slice, its_key: str) -> Any:
            options = self.options | {"decimal": self._decimal or self.options["decimal"]}
            body = form(options, block.file_name, block.content(rows, self._header_line))
            reply = await self.client._send(
                "POST", path, idempotency_key=its_key, headers={"Accept": ARROW}, **body
            )
            if reply.headers.get("content-type") != ARROW:
                raise ServiceError(
                    f"{self.client.url} did not reply in Arrow. It must be Coverset 0.2.0 or later."
                )
            self._note_layout(table := pa.ipc.open_stream(reply.content).read_all())
            return _with_revision(table)

        try:
            return pa.concat_tables([table async for table in in_pieces(len(block), len(block), key, send)])
        except Refusal as refusal:
            if refusal.code == "idempotency_key_reused":
                raise self._changed() from refusal
            if "has no rows" in refusal.detail:
                raise UnusableInput(f"{self.source} has no rows.") from refusal
            for fault in refusal.errors:  # The service advises a field, which is an option here.
                fault["message"] = re.sub(r"the field (columns|decimal)=", r"--\1 ", fault["message"])
            start = refusal.rows_done
            refusal.locate(lambda fault: self._place(block, start, fault))
            raise

    def _place(self, block: Block, start: int, fault: dict[str, Any]) -> str:
        column = f", column {fault['column']!r}" if "column" in fault else ""
        return f"{self.source}, {block.place(fault, start, self._header_line)}{column}"


def _with_revision(table: Any) -> Any:
    """A predictor may change during a run, so each row says which revision answered it."""
    for name in ("revision", "alpha"):
        value = json.loads(table.schema.metadata[name.encode()])
        table = table.append_column(name, pa.repeat(value, len(table)))
    return table
