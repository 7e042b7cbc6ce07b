"""Reads a .json file: a list of rows, or JSON Lines that were saved under that name."""

import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from app.errors import Limit, Refusal
from app.inputs import sizes
from app.inputs.files import text
from app.inputs.files.json_lines import JsonLines
from app.inputs.files.table import FileLimits, file_fault

_FILLED = re.compile(rb"[^ \t\r\n]")
_INDENTED_OBJECT = re.compile(rb"\{[ \t\r]{0,100}\n")
_IS_MARK = bytes(code in b'"[]{},' for code in range(256))
_DEPTH_CHANGE = np.array([(code in b"[{") - (code in b"]}") for code in range(256)], np.int8)


class JsonFile(JsonLines):
    _row_edges: list[int] | None = None
    """In a list, the offsets of its two brackets and of the commas between its rows."""

    def _find_rows(self, limits: FileLimits) -> None:
        data, stop = self._data, self._span.stop
        start = _first_filled(data, 0, stop)
        if data.startswith(b"[", start):
            if data.startswith(b"[", _first_filled(data, start + 1, stop)):
                raise _not_rows()
            self._row_form = "a JSON object, with a comma between it and the next"
            self._row_edges = _split(data, range(start, stop), limits.rows)
            return
        super()._find_rows(limits)
        is_one_object = data.startswith(b"{", start) and data.find(b"\n", start, stop) < 0
        if _INDENTED_OBJECT.match(data, start) or (is_one_object and not self._is_one_row()):
            raise _not_rows()

    def _is_one_row(self) -> bool:
        """Tells one row from a table in pandas' other orients, whose values are all lists or objects."""
        if len(self._span) > sizes.MAX_ROW_BYTES:
            return False
        values = {name.lower(): bytes(raw) for name, raw in next(self._objects())[1].items()}
        if not all(value.startswith((b"[", b"{")) for value in values.values()):
            return True
        outputs = values.get("probabilities") or values.get("scores")
        return bool(outputs and b"[" not in outputs[1:] and not values.get("label", b"").startswith(b"{"))

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        if self._row_edges is None:
            yield from super()._lines()
            return
        line = 1 + text.count(self._data, range(self._row_edges[0]), b"\n")
        for before, after in pairwise(self._row_edges):
            if after - before - 1 > sizes.MAX_ROW_BYTES:
                sizes.check_row(after - before - 1, f"line {line}")
            spaced = self._data[before + 1 : after]
            row = spaced.lstrip(b" \t\r\n")
            if row or len(self._row_edges) > 2:  # An empty list has no row.
                yield line + spaced.count(b"\n", 0, len(spaced) - len(row)), row
            line += spaced.count(b"\n")


def _first_filled(data: bytes, start: int, stop: int) -> int:
    for at in range(start, stop, sizes.STEP_BYTES):
        if found := _FILLED.search(data, at, at + sizes.STEP_BYTES):
            return found.start()
    return stop


def _split(data: bytes, span: range, rows: Limit) -> list[int]:
    """Finds the rows of a list a step at a time. A decoder would hold the GIL, and would give no lines."""
    found, depth, is_quoted, is_escaped = [span.start], 0, False, False
    for at in span[:: sizes.STEP_BYTES]:
        piece = data[at : at + sizes.STEP_BYTES]
        # Escapes are blanked out, so that every quote opens or closes a string.
        piece = (b"_" + piece[1:] if is_escaped else piece).replace(b"\\\\", b"__").replace(b'\\"', b"__")
        is_escaped = piece.endswith(b"\\")
        places = np.flatnonzero(np.frombuffer(piece.translate(_IS_MARK), bool))
        marks = np.frombuffer(piece, np.uint8)[places]
        quoted = np.logical_xor.accumulate(np.append(is_quoted, marks == ord('"')))
        is_quoted = bool(quoted[-1])
        places, marks = places[~quoted[1:]] + at, marks[~quoted[1:]]
        depths = np.cumsum(np.append(depth, _DEPTH_CHANGE[marks]))
        depth = int(depths[-1])
        if len(ends := places[depths[1:] == 0]) and ends[0] != span.stop - 1:
            line = 1 + text.count(data, range(int(ends[0])), b"\n")
            raise file_fault("closes the list before the file ends; put all rows in one list", line)
        found += places[(depths[1:] == 1) & (marks == ord(","))].tolist()
        rows.check(len(found))
    if depth or not data.startswith(b"]", span.stop - 1):
        raise Refusal("unreadable_body", "The file's list of rows is not closed; it may be cut short.")
    return [*found, span.stop - 1]


def _not_rows() -> Refusal:
    return file_fault(
        'must be a list with one object for each row; in pandas, save it with to_json(path, orient="records")'
    )
