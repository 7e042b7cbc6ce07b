"""Reads CSV and TSV. Every cell is read as text, so that no number or missing value is ever guessed."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from app.conformal.batch import blocks
from app.inputs import sizes
from app.inputs.files import text
from app.inputs.files.decimal_marks import with_points
from app.inputs.files.headers import MAX_LINE_BYTES, check_title, find_header, lines_of
from app.inputs.files.table import Block, FileLimits, Hints, Table, file_fault, reading

# Arrow's parser reserves room for a whole block of text in every column, so it only gets narrow files.
ARROW_COLUMNS = 20
CELLS_AT_ONCE = 1 << 17
_TOTAL = re.compile(r"\s*((grand )?totals?|sum|average):?\s*", re.IGNORECASE)


class Delimited(Table):
    def __init__(self, data: memoryview, limits: FileLimits, hints: Hints) -> None:
        self._limits, self._hints = limits, hints
        self._data = text.as_utf8(data, limits.expanded_bytes)
        with reading("CSV", csv.Error):
            self._header = header = find_header(self._data, hints, limits.columns)
        self.header_line = header.line
        self.names = [cell.strip() for cell in header.cells]
        # In a single column a blank line may be a missing value, and skipping it would shift every answer.
        self._skips_blanks = len(self.names) > 1
        self._last_row: list[str] = []
        self._plain_rows: int | None = None
        """The number of rows, once it is known that each line is one."""
        self._span = text.trimmed(self._data, header.end, b"\r\n\x1a")
        self._body = memoryview(self._data)[self._span.start : self._span.stop]
        text.check_lines(self._data, self._span, limits.rows, header.delimiter)
        first = next(self._records(), None)
        # R's write.table gives its quoted row names no header.
        if first and len(first[1]) == len(self.names) + 1 and self._data[:1] == bytes(self._body[:1]) == b'"':
            self.names.insert(0, "")

    def _records(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Yields each row's line number and cells, using Python's parser."""
        line, size = self._header.line + 1, 0

        def lines() -> Iterator[str]:
            nonlocal size
            stream = lines_of(self._body)
            while found := stream.readline(sizes.MAX_ROW_BYTES + 1):
                if (size := size + len(found)) > sizes.MAX_ROW_BYTES:
                    sizes.check_row(size, f"line {line}")
                yield found

        reader = csv.reader(lines(), delimiter=self._header.delimiter, strict=strict)
        try:
            for cells in reader:
                if not self._skips_blanks or any(map(str.strip, cells)):
                    yield line, cells
                line, size = self._header.line + reader.line_num + 1, 0
        except csv.Error as error:
            raise file_fault(
                f"has a quote that is not closed, or a cell that is too long ({error})", line
            ) from None

    def is_untyped(self, column: int) -> bool:
        return True

    def row_lines(self) -> Iterator[int]:
        if self._plain_rows is not None:
            return iter(range(self._header.line + 1, self._header.line + 1 + self._plain_rows))
        return (line for line, _ in self._records())

    def read(self, wanted: Sequence[int], numeric: Collection[int]) -> tuple[int, Iterator[Block]]:
        if not self._span:
            return 0, iter(())
        with reading("CSV", csv.Error):
            check_title(self._data, self._header, len(self.names))
            try:
                parse = self._parse_narrow if len(self.names) <= ARROW_COLUMNS else self._parse_wide
                columns = dict(zip(wanted, parse(wanted), strict=True))
            except pa.ArrowInvalid:
                self._check_rows()
                raise
        count = len(columns[wanted[0]])
        quotes, breaks = (text.count(self._data, self._span, mark) for mark in (b'"', b"\n"))
        # Both parsers let an unclosed quote swallow the rows after it, so check wherever one may span lines.
        if quotes % 2 or (quotes and breaks + 1 != count):
            self._check_rows()
        elif breaks + 1 == count:
            self._plain_rows = count
        self._check_no_total(count)
        if self._header.is_spaced:
            for i, column in columns.items():
                columns[i] = _unspaced(column)
        columns |= with_points(
            self, {i: columns[i] for i in numeric}, self._header.delimiter, self._hints.decimal
        )
        parts = (
            {i: column[rows].combine_chunks() for i, column in columns.items()}
            for rows in blocks(count, len(wanted), 1 << 20)
        )
        return count, parts

    def _parse_wide(self, wanted: Sequence[int]) -> list[Any]:
        """All cells go into one array, row after row, so that a column costs little more than its text."""
        parts, waiting, count = [], [], 0
        for line, cells in self._records():
            if len(cells) != len(self.names):
                self._check_rows()  # It names an unclosed quote, where that is the cause.
                self._check_width(line, cells)
            self._limits.rows.check(count := count + 1)
            self._last_row = cells
            waiting += [cells[i] for i in wanted]
            if len(waiting) >= CELLS_AT_ONCE:
                parts.append(pa.array(waiting, pa.string()))
                waiting = []
        flat = pa.concat_arrays([*parts, pa.array(waiting, pa.string())])
        parts.clear()
        starts = np.arange(count) * len(wanted)
        return [pa.chunked_array([flat.take(starts + place)]) for place in range(len(wanted))]

    def _parse_narrow(self, wanted: Sequence[int]) -> list[Any]:
        names, delimiter = [str(i) for i in range(len(self.names))], self._header.delimiter

        def on_other_length(row: Any) -> str:
            return "error" if row.text.replace(delimiter, "").strip() else "skip"

        reader = pyarrow.csv.open_csv(
            pa.BufferReader(self._body),
            pyarrow.csv.ReadOptions(column_names=names, block_size=MAX_LINE_BYTES, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=self._skips_blanks,
                invalid_row_handler=on_other_length,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
        parts, count = [], 0
        for part in reader:
            if self._skips_blanks and pc.any(_blank(part.column(-1))).as_py():
                part = part.filter(pc.invert(reduce(pc.and_, map(_blank, part.columns))))
            count += len(part)
            self._limits.rows.check(count)
            # The columns are copied, so that the room that the parser reserved can be freed.
            parts.append([pa.concat_arrays([part.column(i)]) for i in wanted])
            if len(part):
                self._last_row = [column[-1].as_py() for column in part.columns]
        return [pa.chunked_array([part[i] for part in parts], pa.string()) for i in range(len(wanted))]

    def _check_no_total(self, rows: int) -> None:
        """A spreadsheet's last row of sums would pass for a regression example, with a huge residual."""
        words = {
            cell.strip().encode()
            for cell in self._last_row
            if _TOTAL.fullmatch(cell) and not (self._hints.is_column(cell) or self._hints.is_class(cell))
        }
        # A word that other rows have too is a class or a group.
        if any(text.count(self._data, self._span, word) == 1 for word in words):
            raise file_fault(
                "looks like a row of totals; remove it, or move it up if it is data", self.line(rows - 1)
            )

    def _check_rows(self) -> None:
        for line, cells in self._records(strict=True):
            self._check_width(line, cells)

    def _check_width(self, line: int, cells: Sequence[str]) -> None:
        width = len(self.names)
        if cells and len(cells) != width:
            column = self.names[min(len(cells), width - 1)]
            cause = "is missing" if len(cells) < width else "is followed by more cells"
            raise file_fault(f"{cause}: the row has {len(cells)} cells, and the header {width}", line, column)


def _unspaced(column: Any) -> Any:
    """The parsers take a quote that follows a space for part of the cell."""
    quoted = pc.match_substring_regex(column, r'^ +".*" *$')
    column = pc.utf8_trim(column, " ")
    return pc.if_else(quoted, pc.replace_substring(pc.utf8_slice_codeunits(column, 1, -1), '""', '"'), column)


def _blank(column: Any) -> Any:
    return pc.equal(pc.utf8_trim_whitespace(column), "")
