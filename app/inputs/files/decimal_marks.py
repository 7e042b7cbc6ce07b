"""Finds whether a text file writes a half as 0.5 or as 0,5. A mixed or doubtful file is refused."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.errors import Refusal, quote
from app.inputs.files.table import Block, Table, file_fault

# 1,234 and 1.234 are a thousand times apart, depending on who wrote them.
_MAY_BE_THOUSANDS = r"^\s*[-+]?[1-9]\d{0,2}[.,]\d{3}\s*$"


def with_points(table: Table, columns: Block, delimiter: str, declared: str | None) -> Block:
    """Returns the columns whose decimal commas had to be replaced by points, and notes the table's mark."""
    # A cell in brackets holds a list, whose commas part its numbers.
    columns = {
        i: c for i, c in columns.items() if len(c) and not c[0].as_py().lstrip().startswith(("[", "{"))
    }
    if not columns:
        return {}
    rows = len(next(iter(columns.values())))
    cells = pa.chunked_array([chunk for column in columns.values() for chunk in column.chunks])
    is_point_plain = declared == "." or (declared is None and delimiter != ";")
    if is_point_plain and not _holds(cells, ","):
        table.decimal = "." if _holds(cells, ".") else None
        return {}
    holds = {mark: pc.match_substring(cells, mark) for mark in ".,"}
    counts = {mark: pc.sum(found).as_py() for mark, found in holds.items()}

    def refuse(mark: str, why: str) -> Refusal:
        index = pc.index(holds[mark], True).as_py()
        name = table.names[list(columns)[index // rows]]
        return file_fault(f"{quote(cells[index].as_py())} {why}", table.line(index % rows), name)

    mark = declared or ("," if counts[","] > counts["."] else ".")
    other, usual = ".,"[mark == "."], ".,"[delimiter == ";"]
    if counts[other]:
        raise refuse(
            other, f"is not a number with the decimal mark {mark!r}; use one mark, and no thousands separator"
        )
    if not declared and mark != usual and counts[mark] and _all_may_be_thousands(cells.filter(holds[mark])):
        raise refuse(
            mark,
            f"is ambiguous: {mark!r} may mark decimals or thousands. Send the field decimal={mark} for "
            "decimals, or save the file without thousands separators",
        )
    table.decimal = mark if counts[mark] else None
    return {i: pc.replace_substring(c, ",", ".") for i, c in columns.items()} if mark == "," else {}


def _holds(cells: Any, mark: str) -> bool:
    """Looks at all the cells' bytes at once, which is far quicker than at each cell."""
    for texts in filter(len, cells.chunks):
        _, offsets, data = texts.buffers()
        start, end = np.frombuffer(offsets, np.int32)[[texts.offset, texts.offset + len(texts)]]
        if end > start and ord(mark) in np.frombuffer(data, np.uint8)[start:end]:
            return True
    return False


def _all_may_be_thousands(cells: Any) -> bool:
    return bool(pc.all(pc.match_substring_regex(cells, _MAY_BE_THOUSANDS)).as_py())
