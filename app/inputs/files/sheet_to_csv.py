"""A program that turns a workbook on its input into the CSV of the first sheet, one line for each row.

calamine reserves memory for every cell between a sheet's corners, copies a shared text into every cell that
has it, and aborts when memory runs out. So it runs in this process, whose memory and time are capped.
The program imports nothing from the service, which keeps its start quick.
"""

import csv
import io
import resource
import sys
import zipfile
from enum import IntEnum
from typing import Any

from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

BASE_MEMORY, MEMORY_PER_BYTE = 150_000_000, 8
BASE_SECONDS, BYTES_PER_SECOND = 5, 1_000_000
BREAKS = {"\n": "\x1e", "\r": "\x1f"}
"""These characters stand for line breaks in a cell. XML cannot hold them, and they count as white space."""


class Failure(IntEnum):
    """The exit statuses by which this program says why it failed."""

    DAMAGED = 10
    BYTES = 11
    ROWS = 12
    MEMORY = 13


def _cap(size: int) -> None:
    caps = {resource.RLIMIT_CORE: 0, resource.RLIMIT_CPU: BASE_SECONDS + size // BYTES_PER_SECOND}
    if sys.platform == "linux":  # macOS refuses this cap.
        caps[resource.RLIMIT_AS] = BASE_MEMORY + MEMORY_PER_BYTE * size
    for kind, cap in caps.items():
        _, hard = resource.getrlimit(kind)
        resource.setrlimit(kind, (cap if hard == resource.RLIM_INFINITY else min(cap, hard), hard))


def _first_sheet(data: bytes, most_bytes: int) -> CalamineSheet:
    _cap(len(data))
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if (size := sum(entry.file_size for entry in archive.infolist())) > most_bytes:
            sys.exit(Failure.BYTES)
        _cap(max(size, len(data)))
        # calamine checks neither a part's stated size nor its checksum.
        if damaged := archive.testzip():
            raise ValueError(f"{damaged} does not match its checksum")
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    for sheet in book.sheets_metadata:
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible:
            return book.get_sheet_by_name(sheet.name)
    raise ValueError("it shows no sheet of cells")


def _text(cell: Any, decimal_mark: str) -> str:
    if type(cell) is float:
        if abs(cell) >= 2**53:
            return f"{cell:.17e}".replace(".", decimal_mark)  # workbook.py knows such a number by this form.
        return f"{cell:.0f}" if cell.is_integer() else repr(cell).replace(".", decimal_mark)
    if type(cell) is str:
        return cell.replace("\n", BREAKS["\n"]).replace("\r", BREAKS["\r"])
    if type(cell) is bool:
        return "true" if cell else "false"
    return cell.value if isinstance(cell, CellError) else str(cell)


class _Output:
    def __init__(self, most_bytes: int) -> None:
        self._left = most_bytes

    def write(self, text: str) -> None:
        self._left -= len(encoded := text.encode())
        if self._left < 0:
            sys.exit(Failure.BYTES)
        sys.stdout.buffer.write(encoded)


def convert(data: bytes, most_bytes: int, most_rows: int, decimal_mark: str) -> None:
    """A blank row gives an empty line, so the lines have the numbers of the rows."""
    output, filled = _Output(most_bytes), 0
    writer = csv.writer(output, lineterminator="\n")
    sheet = _first_sheet(data, most_bytes)
    for row in sheet.iter_rows(preserve_errors=True) if sheet.start else ():
        if row.count("") == len(row):
            output.write("\n")
        elif (filled := filled + 1) > most_rows:
            sys.exit(Failure.ROWS)
        else:
            writer.writerow([_text(cell, decimal_mark) for cell in row])


def main() -> None:
    most_bytes, most_rows, decimal_mark = sys.argv[1:]
    try:
        convert(sys.stdin.buffer.read(), int(most_bytes), int(most_rows), decimal_mark)
    except SystemExit:
        raise
    except MemoryError:
        sys.exit(Failure.MEMORY)
    except BaseException as error:  # A panic in Rust is not an Exception.
        if str(error).startswith("Cell limit exceeded"):  # calamine gives this no class of its own.
            sys.exit(Failure.MEMORY)
        print(f"\n{error}"[:200], file=sys.stderr)
        sys.exit(Failure.DAMAGED)


if __name__ == "__main__":
    main()
