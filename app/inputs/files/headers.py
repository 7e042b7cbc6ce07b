"""Where the header of a CSV is, and which delimiter it has."""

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
    """The offset of the first byte after it."""
    is_spaced: bool
    """Whether its writer puts a space after every delimiter."""


def lines_of(data: bytes | memoryview) -> io.TextIOWrapper:
    return io.TextIOWrapper(pa.BufferReader(data), "utf-8", newline="")


def find_header(data: bytes, hints: Hints, columns: Limit) -> Header:
    """The line, and the delimiter, that give the most of the names that are being looked for."""
    best, best_rank, end = None, (0, 1, 0), 0
    lines = lines_of(data)
    for number in range(1, MAX_TITLE_LINES + 1):
        line = lines.readline(MAX_LINE_BYTES)
        end += len(line.encode())
        is_data = False
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            del cells[columns.value + 1 :]  # These are enough to refuse the file, if they are its header.
            filled = [cell for cell in cells if cell.strip()]
            rank = (sum(map(hints.is_column, filled)), len(filled), len(cells))
            if rank > best_rank and (rank[0] > best_rank[0] or not rank[0] or (best and best.line == number)):
                is_spaced = line.count(f"{delimiter} ") >= len(cells) - 1 > 0
                best, best_rank = Header(cells, delimiter, number, end, is_spaced), rank
            is_data |= 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in filled) > len(filled)
        columns.check(len(best.cells) if best else 0)
        # What lies above the header is skipped, so the search must never pass a line of data.
        if is_data or not line or end > MAX_TITLE_BYTES:
            break
    if best is None:
        raise file_fault("is empty; it needs a header and at least one row")
    return best


def check_title(data: bytes, header: Header, width: int) -> None:
    """Lines above the header are skipped, so none may be a row that was sorted or pasted there."""
    lines = lines_of(data)
    for number in range(1, header.line):
        cells = next(csv.reader([lines.readline(MAX_LINE_BYTES)], delimiter=header.delimiter), [])
        if len(cells) == width and all(cells) and any(map(_NUMBER.fullmatch, cells)):
            raise file_fault("looks like data above the header; move the header up, or remove it", number)
