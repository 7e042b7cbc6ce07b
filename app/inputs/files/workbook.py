"""Reads the first sheet of an .xlsx workbook, as the CSV that it would be saved as."""

import signal
import subprocess
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow.compute as pc

from app.errors import Refusal, quote
from app.inputs.files import sheet_to_csv
from app.inputs.files.delimited import Delimited
from app.inputs.files.sheet_to_csv import BREAKS, Failure
from app.inputs.files.table import Block, FileLimits, Hints, Table, file_fault, reading

# This is far more rows than a title and a header take. `Delimited` applies the exact limit.
SPARE_ROWS = 1000
_ERROR = r"^#(N/A|NAME\?|GETTING_DATA|[A-Z/0]{3,10}!)$"
_INEXACT = r"^-?\d[.,]\d{17}e\+\d+$"


class Workbook(Table):
    def __init__(self, data: memoryview, limits: FileLimits, hints: Hints) -> None:
        sheet = _as_csv(data, limits, hints)
        # A table may start further down than a header is looked for.
        self._rows_above = len(sheet) - len(sheet := sheet.lstrip(b"\n"))
        self._breaks = {mark: original for original, mark in BREAKS.items() if mark.encode() in sheet}
        with self._in_rows_of_the_sheet():
            self._csv = Delimited(memoryview(sheet), limits, hints)
        self.names = [name.translate(str.maketrans(self._breaks)) for name in self._csv.names]
        self.header_line = self._row(self._csv.header_line)

    def _row(self, line: int | None) -> int | None:
        return line and line + self._rows_above

    @contextmanager
    def _in_rows_of_the_sheet(self) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            raise refusal.changed(lambda fault: fault._replace(line=self._row(fault.line))) from None

    def is_untyped(self, column: int) -> bool:
        return True

    def row_lines(self) -> Iterator[int]:
        return (line + self._rows_above for line in self._csv.row_lines())

    def read(self, wanted: Sequence[int], numeric: Collection[int]) -> tuple[int, Iterator[Block]]:
        with self._in_rows_of_the_sheet():
            count, blocks = self._csv.read(wanted, numeric)

        def parts() -> Iterator[Block]:
            start = 0
            for block in blocks:
                # A column of numbers is checked as it is parsed. In the others, any text would pass.
                texts = {i: self._texts(block[i], i, start) for i in wanted if i not in numeric}
                start += len(block[wanted[0]])
                yield block | texts

        return count, parts()

    def _texts(self, cells: Any, column: int, start: int) -> Any:
        for pattern, why in (
            (_ERROR, "is the error of a formula; repair the formula, or remove the row"),
            (_INEXACT, "is a number too large to be exact, so it may have lost digits; save it as text"),
        ):
            if (row := pc.index(pc.match_substring_regex(cells, pattern), True).as_py()) >= 0:
                message = f"{quote(cells[row].as_py())} {why}"
                raise file_fault(message, self.line(start + row), self.names[column])
        for mark, original in self._breaks.items():
            cells = pc.replace_substring(cells, mark, original)
        return cells


def _as_csv(data: memoryview, limits: FileLimits, hints: Hints) -> bytes:
    arguments = (limits.expanded_bytes.value, limits.rows.value + SPARE_ROWS, hints.decimal or ".")
    # -P keeps this folder off the import path. In its own session, it outlives a Ctrl-C as its request does.
    command = [sys.executable, "-P", sheet_to_csv.__file__, *map(str, arguments)]
    done = subprocess.run(command, input=data, capture_output=True, start_new_session=True)
    status = done.returncode
    for failure, limit in (Failure.BYTES, limits.expanded_bytes), (Failure.ROWS, limits.rows):
        if status == failure:
            limit.check(limit.value + 1)
    if status in (Failure.MEMORY, -signal.SIGABRT, -signal.SIGXCPU, -signal.SIGKILL):
        raise Refusal(
            "too_large",
            "The workbook's first sheet expands to far more than the file holds. Delete any cells that lie "
            "far from the table, and columns that repeat long texts, or save the sheet as CSV.",
        )
    if status == Failure.DAMAGED or status < 0:
        with reading("as a workbook"):
            raise ValueError(done.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    done.check_returncode()
    return done.stdout
