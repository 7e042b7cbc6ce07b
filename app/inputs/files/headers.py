"""Finds a CSV's header, which may lie below a title, and its delimiter."""

import csv
import io
import re
from typing import NamedTuple

import pyarrow as pa

from app.errors import Limit
from app.inputs.files.table import Hints, file_fault

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 50
MAX_TITLE_BYTES = 512 << 10
MAX_LINE_BYTES = 4 << 20
_NUMBER = re.compile(r"\s*[-+]?[\d.,]*\d(e[-+]?\d+)?\s*", re.IGNORECASE)

csv.field_size_limit(MAX_LINE_BYTES)


class Header(NamedTuple):
    cells: list[str]
    delimiter: str
    line: int
    end: int
    """The offset of the first byte after the header."""
    is_spaced: bool
    """Whether the file has a space after every delimiter."""


def lines_of(data: bytes | memoryview) -> io.TextIOWrapper:
    return io.TextIOWrapper(pa.BufferReader(data), "utf-8", newline="")


class _Candidate:
    """A line as one delimiter splits it."""

    def __init__(self, header: Header, hints: Hints) -> None:
        self.header = header
        self.filled = filled = [cell for cell in header.cells if cell.strip()]
        self.numbers = set(filter(_NUMBER.fullmatch, filled))
        self.fields = set(filter(hints.is_column, filled))
        self.classes = set(filter(hints.is_class, filled))
        self.rank = len(self.fields | self.classes), len(filled), len(header.cells)

    def displaces(self, above: "_Candidate") -> bool:
        """Whether this line is the header and `above` a title, rather than `above` the header and this a row.

        A row's cells can equal the names of classes, as 0 and 1 do, and even those of fields.
        """
        is_as_wide = len(self.header.cells) == len(above.header.cells)
        could_name_all = self.numbers <= self.classes | self.fields
        names_a_field = bool(self.fields - self.numbers)
        if above.fields and len(above.filled) > 1:
            if is_as_wide:
                return self.fields > above.fields and could_name_all
            return len(self.fields) > len(above.fields)
        if above.fields or (is_as_wide and (len(above.filled) > 1 or above.header.cells[-1].strip())):
            if above.fields and len(self.filled) == 1:
                return False
            return (names_a_field and (could_name_all or not is_as_wide)) or (
                not self.numbers and len(self.classes) > len(above.classes)
            )
        return self.rank > above.rank and (self.rank[0] > above.rank[0] or not self.rank[0])


def find_header(data: bytes, hints: Hints, columns: Limit) -> Header:
    """Returns the line and the delimiter that best give the column names that are being looked for."""
    best, end = None, 0
    lines = lines_of(data)
    for number in range(1, MAX_TITLE_LINES + 1):
        line = lines.readline(MAX_LINE_BYTES)
        end += len(line.encode())
        candidates = []
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            del cells[columns.value + 1 :]  # These are enough to refuse the file, if they are its header.
            is_spaced = line.count(f"{delimiter} ") >= len(cells) - 1 > 0
            candidates.append(_Candidate(Header(cells, delimiter, number, end, is_spaced), hints))
        candidate = max(candidates, key=lambda each: each.rank)
        if candidate.filled and (best is None or candidate.displaces(best)):
            best = candidate
        columns.check(len(best.header.cells) if best else 0)
        # What lies above the header is skipped, so the search must never pass a line of data.
        is_data = any(2 * sum(map(c.numbers.__contains__, c.filled)) > len(c.filled) for c in candidates)
        if is_data or not line or end > MAX_TITLE_BYTES:
            break
    if best is None:
        raise file_fault("is empty; it needs a header and at least one row")
    return best.header


def check_title(data: bytes, header: Header, width: int) -> None:
    """Lines above the header are skipped, so none may be a row that was sorted or pasted there."""
    lines = lines_of(data)
    for number in range(1, header.line):
        cells = next(csv.reader([lines.readline(MAX_LINE_BYTES)], delimiter=header.delimiter), [])
        if len(cells) == width and all(cells) and any(map(_NUMBER.fullmatch, cells)):
            raise file_fault("looks like data above the header; move the header up, or remove it", number)
