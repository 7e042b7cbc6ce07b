"""CSV and TSV. Every cell is read as text, so nothing becomes a number or a missing value by a guess."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from app.conformal.batch import blocks
from app.inputs.files.decimal_marks import with_points
from app.inputs.files.table import Block, Bounds, Hints, Table, file_fault, reading
from app.inputs.files.text import as_utf8

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 50
MAX_ROW_BYTES = 4 << 20
_NUMBER = re.compile(r"\s*[-+]?[\d.,]*\d(e[-+]?\d+)?\s*", re.IGNORECASE)
_TOTAL = re.compile(r"\s*((grand )?totals?|sum|average):?\s*", re.IGNORECASE)

csv.field_size_limit(MAX_ROW_BYTES)


class _Header(NamedTuple):
    cells: list[str]
    delimiter: str
    line: int
    end: int
    """The offset of the first byte after it."""
    is_spaced: bool
    """Whether its writer puts a space after every delimiter."""


def _is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


def _lines(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")


def _find_header(data: bytes, hints: Hints) -> _Header:
    """The line, and the delimiter, that give the most of the names that are being looked for."""
    best, best_rank, end = None, (0, 1, 0), 0
    lines = _lines(data)
    for number in range(1, MAX_TITLE_LINES + 1):
        line = lines.readline(MAX_ROW_BYTES)
        end += len(line.encode())
        is_data = False
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            filled = [cell for cell in cells if cell.strip()]
            rank = (sum(map(hints.is_column, filled)), len(filled), len(cells))
            if rank > best_rank and (rank[0] > best_rank[0] or not rank[0] or (best and best.line == number)):
                is_spaced = line.count(f"{delimiter} ") >= len(cells) - 1 > 0
                best, best_rank = _Header(cells, delimiter, number, end, is_spaced), rank
            is_data |= 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in filled) > len(filled)
        # What lies above the header is skipped, so the search must never pass a line of data.
        if is_data or not line:
            break
    if best is None:
        raise file_fault("is empty; it needs a header and at least one row")
    return best


class Delimited(Table):
    def __init__(self, data: memoryview, bounds: Bounds, hints: Hints) -> None:
        self._bounds, self._hints = bounds, hints
        self._data = as_utf8(data, bounds.expanded_bytes)
        with reading("CSV", csv.Error):
            self._header = header = _find_header(self._data, hints)
        self.header_line = header.line
        self.names = [cell.strip() for cell in header.cells]
        # In a single column a blank line may be a missing value, and skipping it would shift every answer.
        self._skips_blanks = len(self.names) > 1
        self._last_row: list[str] = []
        self._end = len(self._data)
        while self._end > header.end and self._data[self._end - 1] in b"\r\n\x1a":
            self._end -= 1
        first = next(self._records(), None)
        # R's write.table gives its quoted row names no header.
        if (
            first
            and len(first[1]) == len(self.names) + 1
            and self._data[:1] == self._data[header.end :][:1] == b'"'
        ):
            self.names.insert(0, "")

    def _check_title(self) -> None:
        """Lines above the header are skipped, so none may be a row that was sorted or pasted there."""
        lines = islice(_lines(self._data), self._header.line - 1)
        for number, line in enumerate(lines, 1):
            cells = next(csv.reader([line], delimiter=self._header.delimiter), [])
            if len(cells) == len(self.names) and all(cells) and any(map(_NUMBER.fullmatch, cells)):
                raise file_fault("looks like data above the header; move the header up, or remove it", number)

    def _records(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Rows with their lines. Slow, and so only for finding the place of a fault."""
        lines = islice(_lines(self._data), self._header.line, None)
        reader = csv.reader(lines, delimiter=self._header.delimiter, strict=strict)
        line = self._header.line + 1
        try:
            for cells in reader:
                if not (self._skips_blanks and _is_blank(cells)):
                    yield line, cells
                line = self._header.line + reader.line_num + 1
        except csv.Error as error:
            raise file_fault(
                f"has a quote that is not closed, or a cell that is too long ({error})", line
            ) from None

    def line(self, row: int) -> int | None:
        return next(islice(self._records(), row, None), (None,))[0]

    def read(self, wanted: Sequence[int], numeric: Collection[int]) -> tuple[int, Iterator[Block]]:
        if self._end <= self._header.end:
            return 0, iter(())
        with reading("CSV", csv.Error):
            self._check_title()
            try:
                table = self._parse(wanted)
            except pa.ArrowInvalid:
                self._check_rows()
                raise
        # Arrow lets an unclosed quote swallow the rows after it, so check wherever a quote may span lines.
        quotes, breaks = (self._data.count(mark, self._header.end, self._end) for mark in (b'"', b"\n"))
        if quotes % 2 or (quotes and breaks + 1 != len(table)):
            self._check_rows()
        self._check_no_total(len(table))
        columns = dict(zip(wanted, table.columns, strict=True))
        if self._header.is_spaced:
            columns = {i: _unspaced(column) for i, column in columns.items()}
        columns |= with_points(
            self, {i: columns[i] for i in numeric}, self._header.delimiter, self._hints.decimal
        )
        parts = (
            {i: column[rows].combine_chunks() for i, column in columns.items()}
            for rows in blocks(len(table), len(wanted), 1 << 20)
        )
        return len(table), parts

    def _parse(self, wanted: Sequence[int]) -> Any:
        names, delimiter = [str(i) for i in range(len(self.names))], self._header.delimiter

        def on_other_length(row: Any) -> str:
            return "error" if row.text.replace(delimiter, "").strip() else "skip"

        reader = pyarrow.csv.open_csv(
            pa.BufferReader(memoryview(self._data)[self._header.end : self._end]),
            pyarrow.csv.ReadOptions(column_names=names, block_size=MAX_ROW_BYTES, use_threads=False),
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
            self._bounds.rows.check(count)
            parts.append(part.select(wanted))
            if len(part):
                self._last_row = [column[-1].as_py() for column in part.columns]
        return pa.Table.from_batches(parts, pa.schema([reader.schema[i] for i in wanted]))

    def _check_no_total(self, rows: int) -> None:
        """A spreadsheet's last row of sums would pass for a regression example, with a huge residual."""
        words = [
            cell.strip().encode()
            for cell in self._last_row
            if _TOTAL.fullmatch(cell) and not self._hints.is_column(cell)
        ]
        # A word that other rows have too is a class or a group.
        if any(self._data.count(word, self._header.end) == 1 for word in words):
            raise file_fault(
                "looks like a row of totals; remove it, or move it up if it is data", self.line(rows - 1)
            )

    def _check_rows(self) -> None:
        width = len(self.names)
        for line, cells in self._records(strict=True):
            if cells and len(cells) != width:
                column = self.names[min(len(cells), width - 1)]
                cause = "is missing" if len(cells) < width else "is followed by more cells"
                raise file_fault(
                    f"{cause}: the row has {len(cells)} cells, and the header {width}", line, column
                )


def _unspaced(column: Any) -> Any:
    """Arrow takes a quote that follows a space for part of the cell."""
    quoted = pc.match_substring_regex(column, r'^ +".*" *$')
    column = pc.utf8_trim(column, " ")
    return pc.if_else(quoted, pc.replace_substring(pc.utf8_slice_codeunits(column, 1, -1), '""', '"'), column)


def _blank(column: Any) -> Any:
    return pc.equal(pc.utf8_trim_whitespace(column), "")
