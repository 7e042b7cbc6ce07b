"""Reads NumPy's .npz and .npy. Only headers and plain bytes are read, so nothing can be unpickled."""

import io
import math
import tokenize
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import IO, Any, Protocol

import numpy as np
import pyarrow as pa

from app.conformal.batch import Array, blocks
from app.errors import Limit, Refusal, quote
from app.inputs.files.table import Block, FileLimits, Hints, Table, file_fault, reading
from app.inputs.sizes import STEP_BYTES

# NumPy refuses a header of over 10,000 bytes, but only after it has read all of it.
MAX_HEADER_BYTES = 10_240
DIRECTORY_BYTES_PER_ARRAY = 128
BLOCK_CELLS = 1 << 21
# RuntimeError is zipfile's word for a password or an unknown method. The header is a Python literal.
_ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, RuntimeError, OverflowError)
_reading = partial(reading, "NumPy data", *_ZIP_DAMAGE, tokenize.TokenError, SyntaxError, TypeError)


class Member(Protocol):
    """An array whose header has been read, and whose data has not."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    nbytes: int

    def load(self) -> Array: ...


class _Member(Member):
    def __init__(self, name: str, open_stream: Callable[[], IO[bytes]]) -> None:
        # No stream stays open, since each holds buffers and there may be one for each class.
        self.name, self._open = name, open_stream
        with open_stream() as whole:
            stream = io.BytesIO(whole.read(MAX_HEADER_BYTES))
        version = np.lib.format.read_magic(stream)
        read_header = (
            np.lib.format.read_array_header_1_0 if version < (2, 0) else np.lib.format.read_array_header_2_0
        )
        self.shape, self._fortran, self.dtype = read_header(stream)
        self._start = stream.tell()
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize
        if min(self.shape, default=0) < 0:
            raise ValueError("a negative size")
        if self.dtype.hasobject:
            raise file_fault(
                "holds pickled objects, which are never loaded; save np.asarray(values, dtype=str) or float",
                column=name,
            )

    def load(self) -> Array:
        data = io.BytesIO()
        with self._open() as stream:
            stream.read(self._start)
            while piece := stream.read(min(self.nbytes - data.tell(), STEP_BYTES)):
                data.write(piece)
            # Reading to the end also makes an archive check its checksum.
            if stream.read(1):
                raise ValueError("more data follows the array; save all rows as one array")
        flat = np.frombuffer(data.getvalue(), self.dtype)
        array = flat.reshape(self.shape, order="F" if self._fortran else "C")
        return np.ascontiguousarray(array, self.dtype.newbyteorder("="))


class Arrays(Table):
    def __init__(self, members: Sequence[Member], limits: FileLimits) -> None:
        self._members, self._limits = members, limits
        self.names = [member.name for member in members]

    def shape(self, column: int) -> tuple[int, ...]:
        return self._members[column].shape

    def kind(self, column: int) -> str:
        """Returns NumPy's letter for the type of the column's entries."""
        return self._members[column].dtype.kind

    def peek(self, wanted: Sequence[int]) -> Block:
        """An archive may also hold arrays that are no columns, so only those of the usual length are read."""
        lengths = Counter(member.shape[:1] for member in self._members)
        usual = max(lengths, key=lengths.__getitem__)
        return super().peek([i for i in wanted if self.shape(i)[:1] == usual])

    def listed(self, column: int) -> list[Any]:
        """Reads an array that is not a column of the table, such as the list of classes."""
        member = self._members[column]
        self._limits.expanded_bytes.check(member.nbytes)
        self._limits.classes.check(math.prod(member.shape))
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
                message = (
                    f"has {member.shape[0]:,} rows, and {quote(members[0].name)} has {members[0].shape[0]:,}"
                )
                raise file_fault(message, column=member.name)
        self._limits.rows.check(members[0].shape[0])
        self._limits.expanded_bytes.check(sum(member.nbytes for member in members))
        rows, width = members[0].shape[0], max(math.prod(member.shape[1:]) for member in members)
        self._limits.columns.check(width)
        with _reading():
            arrays = {i: member.load() for i, member in zip(wanted, members, strict=True)}
        # Floats are used without a copy. Other entries grow as they are converted, so they go in blocks.
        converted = sum(array.size for array in arrays.values() if array.dtype.kind != "f")
        spans = blocks(rows, converted // rows, BLOCK_CELLS) if converted > BLOCK_CELLS else [slice(None)]

        def parts() -> Iterator[Block]:
            with _reading():
                for span in spans:
                    yield {i: _to_arrow(array[span]) for i, array in arrays.items()}

        return rows, parts()


def _to_arrow(array: Array) -> Any:
    values = pa.array(array.ravel())
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    values.validate(full=True)
    return values if array.ndim == 1 else pa.FixedSizeListArray.from_arrays(values, array.shape[1])


class _Source(pa.BufferReader):  # type: ignore[misc]
    """Lets a limit apply to an archive's directory, which zipfile reads at once and turns into objects."""

    limit: Limit | None = None

    def read(self, nbytes: int | None = None) -> Any:
        if self.limit and nbytes:
            self.limit.check(nbytes)
        return super().read(nbytes)


def _open_archive(data: memoryview, limits: FileLimits) -> zipfile.ZipFile:
    source, most = _Source(data), limits.columns.value * DIRECTORY_BYTES_PER_ARRAY
    source.limit = limits.columns._replace(value=most, what="bytes in its archive's list of arrays")
    archive = zipfile.ZipFile(source)
    source.limit = None
    return archive


def npz(data: memoryview, limits: FileLimits, hints: Hints) -> Arrays:
    with _reading():
        archive = _open_archive(data, limits)
        entries = [entry for entry in archive.infolist() if entry.filename.endswith(".npy")]
        if not entries:
            raise Refusal(
                "unsupported_media_type", "This archive holds no arrays. Save them with numpy.savez."
            )
        limits.columns.check(len(entries))
        # zipfile expands the other methods without any bound.
        if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
            raise Refusal(
                "unsupported_media_type",
                "This archive is not compressed as NumPy does it. Save it with numpy.savez_compressed.",
            )
        members = [_Member(e.filename.removesuffix(".npy"), partial(archive.open, e)) for e in entries]
        return Arrays(members, limits)


def npy(data: memoryview, limits: FileLimits, field: str) -> Arrays:
    with _reading():
        return Arrays([_Member(field, partial(pa.BufferReader, data))], limits)
