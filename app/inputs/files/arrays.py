"""NumPy's .npz and .npy. Only headers and plain bytes are read, so nothing can be unpickled."""

import lzma
import math
import tokenize
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import IO, Any

import numpy as np
import pyarrow as pa

from app.conformal.batch import Array
from app.errors import Refusal
from app.inputs.files.table import Block, Bounds, Hints, Table, file_fault, reading


def _reading() -> AbstractContextManager[None]:
    # RuntimeError is zipfile's word for a password or an unknown method. The header is a Python literal.
    in_zip = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, RuntimeError, OverflowError)
    return reading("NumPy data", *in_zip, tokenize.TokenError, SyntaxError, TypeError)


class _Member:
    """An array whose header has been read, and whose data has not."""

    def __init__(self, name: str, stream: IO[bytes]) -> None:
        self.name, self._stream = name, stream
        version = np.lib.format.read_magic(stream)
        read_header = (
            np.lib.format.read_array_header_1_0 if version < (2, 0) else np.lib.format.read_array_header_2_0
        )
        self.shape, self._fortran, self.dtype = read_header(stream)
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize
        if min(self.shape, default=0) < 0:
            raise ValueError("a negative size")
        if self.dtype.hasobject:
            raise file_fault(
                "holds pickled objects, which are never loaded; save np.asarray(values, dtype=str) or float",
                column=name,
            )

    def load(self) -> Array:
        flat = np.frombuffer(self._stream.read(self.nbytes), self.dtype)
        # Reading to the end also makes an archive check its checksum.
        if self._stream.read(1):
            raise ValueError("more data follows the array; save all rows as one array")
        array = flat.reshape(self.shape, order="F" if self._fortran else "C")
        return np.ascontiguousarray(array, self.dtype.newbyteorder("="))


class Arrays(Table):
    def __init__(self, members: list[_Member], bounds: Bounds) -> None:
        self._members, self._bounds = members, bounds
        self.names = [member.name for member in members]

    def shape(self, column: int) -> tuple[int, ...]:
        return self._members[column].shape

    def is_integer(self, column: int) -> bool:
        return self._members[column].dtype.kind in "iu"

    def listed(self, column: int) -> list[Any]:
        """An array that is not a column, such as the classes."""
        member = self._members[column]
        self._bounds.expanded_bytes.check(member.nbytes)
        self._bounds.classes.check(math.prod(member.shape))
        with _reading():
            found = _to_arrow(member.load().ravel())
            return list((found.cast(pa.string()) if member.dtype.kind == "S" else found).to_pylist())

    def read(self, wanted: Sequence[int], numeric: Collection[int]) -> tuple[int, Iterator[Block]]:
        members = [self._members[i] for i in wanted]
        for member in members:
            if len(member.shape) not in (1, 2) or 0 in member.shape[1:] or member.dtype.kind not in "biufSUM":
                message = (
                    f"holds {member.dtype} of shape {member.shape}; send numbers or text, one entry a row"
                )
                raise file_fault(message, column=member.name)
            if member.shape[0] != members[0].shape[0]:
                message = f"has {member.shape[0]:,} rows, and {members[0].name!r} has {members[0].shape[0]:,}"
                raise file_fault(message, column=member.name)
        self._bounds.rows.check(members[0].shape[0])
        self._bounds.expanded_bytes.check(sum(member.nbytes for member in members))
        with _reading():
            block = {i: _to_arrow(member.load()) for i, member in zip(wanted, members, strict=True)}
        return members[0].shape[0], iter([block])


def _to_arrow(array: Array) -> Any:
    values = pa.array(array.ravel())
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    values.validate(full=True)
    return values if array.ndim == 1 else pa.FixedSizeListArray.from_arrays(values, array.shape[1])


def npz(data: memoryview, bounds: Bounds, hints: Hints) -> Arrays:
    with _reading():
        archive = zipfile.ZipFile(pa.BufferReader(data))
        entries = [entry for entry in archive.infolist() if entry.filename.endswith(".npy")]
        if not entries:
            raise Refusal(
                "unsupported_media_type", "This archive holds no arrays. Save them with numpy.savez."
            )
        bounds.check_columns(len(entries))
        return Arrays([_Member(e.filename.removesuffix(".npy"), archive.open(e)) for e in entries], bounds)


def npy(data: memoryview, bounds: Bounds, field: str) -> Arrays:
    with _reading():
        return Arrays([_Member(field, pa.BufferReader(data))], bounds)
