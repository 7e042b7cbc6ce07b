"""Chooses the reader for a file, by its name or its media type."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, cast, get_args

from app.errors import Refusal, quote
from app.inputs.files import arrays
from app.inputs.files.arrow_ipc import ArrowIpc
from app.inputs.files.delimited import Delimited
from app.inputs.files.json_file import JsonFile
from app.inputs.files.json_lines import JsonLines
from app.inputs.files.parquet import Parquet
from app.inputs.files.table import FileLimits, Hints, Table
from app.inputs.files.workbook import Workbook

Format = Literal["csv", "jsonl", "json", "xlsx", "parquet", "arrow", "npz", "npy"]

MEDIA_TYPES: dict[str, Format] = {
    "text/csv": "csv",
    "text/tab-separated-values": "csv",
    "application/x-ndjson": "jsonl",
    # application/json is taken: it means a request with its fields, and not a file.
    "application/x-json-rows": "json",
    "application/vnd.apache.parquet": "parquet",
    "application/vnd.apache.arrow.file": "arrow",
    "application/vnd.apache.arrow.stream": "arrow",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
    "application/x-npz": "npz",
    "application/x-npy": "npy",
}
_TEXT_FORMATS = ("csv", "jsonl", "json")
# A file's name ends in the name of its format, or in one of these.
_OTHER_ENDINGS = {"tsv": "csv", "txt": "csv", "ndjson": "jsonl", "pq": "parquet"}
_OTHER_ENDINGS |= dict.fromkeys(("feather", "arrows", "ipc"), "arrow")
_READERS: dict[Format, Callable[[memoryview, FileLimits, Hints], Table]] = {
    "csv": Delimited,
    "jsonl": JsonLines,
    "json": JsonFile,
    "xlsx": Workbook,
    "parquet": Parquet,
    "arrow": ArrowIpc,
    "npz": arrays.npz,
}
# These first bytes show that a file which was sent as text is something else.
_NOT_TEXT = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "a workbook or an archive",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "a pickle",
    (b"PAR1",): "Parquet",
    (b"ARROW1\0\0", b"\xff\xff\xff\xff"): "Feather or Arrow IPC",
    (b"\x93NUMPY",): "a NumPy array",
}


@dataclass(frozen=True)
class File:
    format: Format
    data: memoryview

    def open(self, limits: FileLimits, hints: Hints, only_field: str | None = None) -> Table:
        """Opens the file. `only_field` is the field that an .npy would hold, if one array is enough."""
        limits = replace(
            limits, expanded_bytes=limits.expanded_bytes._replace(what="bytes once it is expanded")
        )
        if self.format == "npy":
            if only_field is None:
                raise Refusal(
                    "unsupported_media_type",
                    "An .npy holds one array, and this needs several. Save an .npz with one array a field.",
                )
            return arrays.npy(self.data, limits, only_field)
        for starts, what in _NOT_TEXT.items() if self.format in _TEXT_FORMATS else ():
            if bytes(self.data[:8]).startswith(starts):
                raise _unsupported(f"The file is {what}, not the text that it was sent as.")
        if self.format == "xlsx" and bytes(self.data[:2]) != b"PK":
            raise _unsupported("The file is not an .xlsx workbook, or it has a password.")
        if self.format == "arrow" and bytes(self.data[:4]) == b"FEA1":
            raise _unsupported("The file is Feather of version 1, and only version 2 is read.")
        table = _READERS[self.format](self.data, limits, hints)
        table.check_names(limits)
        return table


def format_of(file_name: str) -> Format:
    name = file_name.lower()
    ending = name.removesuffix(".gz").rpartition(".")[2]
    found = _OTHER_ENDINGS.get(ending, ending)
    if found in (_TEXT_FORMATS if name.endswith(".gz") else get_args(Format)):
        return cast(Format, found)
    raise _unsupported(f"The name {quote(file_name)} is not that of a supported format.")


def _unsupported(cause: str) -> Refusal:
    return Refusal(
        "unsupported_media_type",
        f"{cause} Save the table as CSV, Parquet or .xlsx, or arrays with numpy.savez. The name must end in "
        ".csv, .tsv, .json, .jsonl (each may add .gz), .xlsx, .parquet, .feather, .arrow, .npz or .npy.",
    )
