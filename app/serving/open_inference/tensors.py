"""Turns the protocol's tensors into arrays and back, in JSON and under the binary tensor extension."""

import math
import struct
from functools import cache
from typing import Annotated, Any

import msgspec
import numpy as np

from app.conformal.batch import Array
from app.errors import Refusal, invalid_field, quote
from app.inputs import documents, json_rows, json_text
from app.inputs.files.arrays import Member
from app.serving.predictions.answered import json_numbers

TYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype("?"),
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    "BYTES": np.dtype("U"),
}
_NAMES = {dtype: name for name, dtype in TYPES.items()} | {np.dtype(object): "BYTES"}
_LENGTH = struct.Struct("<I")
_Count = Annotated[int, msgspec.Meta(ge=0)]
# What an entry that becomes a Python object counts as, towards the limit on a request's size.
OBJECT_BYTES = 8


class _Parameters(msgspec.Struct, gc=False):
    binary_data_size: _Count | None = None


class Description(msgspec.Struct, gc=False):
    name: Annotated[str, msgspec.Meta(max_length=100)]
    shape: Annotated[list[_Count], msgspec.Meta(max_length=32)]
    datatype: str
    parameters: _Parameters | None = None
    data: msgspec.Raw = msgspec.Raw()


@cache
def _decoder(kind: str) -> msgspec.json.Decoder[Any]:
    entry: Any = {"b": bool, "f": float, "U": str | None}.get(kind, int)
    return msgspec.json.Decoder(list[entry | list[entry]])


class Tensor(Member):
    """A tensor that was sent. Its data is read only if it is used, and once its size has been checked."""

    def __init__(self, description: Description, binary: memoryview | None) -> None:
        self.name, self.sent_shape = description.name, description.shape
        self._datatype, self._json, self._binary = description.datatype, description.data, binary
        # Model servers give one value a row the shape [n, 1].
        self.shape = tuple(self.sent_shape[:1] if self.sent_shape[1:] == [1] else self.sent_shape)
        self.dtype = TYPES.get(self._datatype, np.dtype("V"))
        self._count = math.prod(self.shape)
        self.nbytes = self._count * (OBJECT_BYTES if binary is None else self.dtype.itemsize or OBJECT_BYTES)

    def check_type(self) -> None:
        if self._datatype not in TYPES:
            raise invalid_field(self.name, f"is {quote(self._datatype)}; send one of {', '.join(TYPES)}")

    def load(self) -> Array:
        if self._binary is None:
            flat = self._from_json()
        elif self._datatype == "BYTES":
            flat = np.array(self._texts(self._binary), object)
        elif len(self._binary) != self.nbytes:
            raise self._other_size()
        else:
            flat = np.frombuffer(self._binary, self.dtype)
        if flat.shape not in ((self._count,), tuple(self.sent_shape)):
            raise self._other_size()
        return flat.reshape(self.shape)

    def _other_size(self) -> Refusal:
        return invalid_field(
            self.name, f"must have the {self._count:,} values of its shape {self.sent_shape}"
        )

    def _from_json(self) -> Array:
        if not self._json:
            raise invalid_field(self.name, "needs `data`, or `binary_data_size` among its parameters")
        if len(self._json) > json_rows.UNCOUNTED_BYTES and sum(json_text.commas(self._json)) >= self._count:
            raise self._other_size()
        values = documents.decode(_decoder(self.dtype.kind), self._json, (self.name,))
        try:
            with np.errstate(over="ignore"):  # An infinity is refused later, with its row.
                array = np.array(values, object if self._datatype == "BYTES" else self.dtype)
        except OverflowError:
            raise invalid_field(self.name, f"has a value that {self._datatype} cannot hold") from None
        except ValueError:
            raise self._other_size() from None
        if array.dtype == object and list in map(type, array.flat):
            raise self._other_size()
        return array

    def _texts(self, data: memoryview) -> list[str]:
        texts, end = list[str](), 0
        try:
            while len(texts) < self._count:
                start = end + _LENGTH.size
                end = start + _LENGTH.unpack_from(data, end)[0]
                texts.append(str(data[start:end], "utf-8"))
        except struct.error:
            raise self._other_size() from None
        except UnicodeDecodeError:
            raise invalid_field(f"{self.name}[{len(texts)}]", "must be UTF-8 text") from None
        if end != len(data):
            raise self._other_size()
        return texts


def write(name: str, array: Array, is_binary: bool) -> tuple[dict[str, Any], bytes]:
    """Gives an output's description, and its bytes if it is binary. Texts come as an array of objects."""
    described: dict[str, Any] = {"name": name, "shape": array.shape, "datatype": _NAMES[array.dtype]}
    flat = array.ravel()
    if not is_binary:
        return described | {"data": json_numbers(flat) if array.dtype.kind == "f" else flat.tolist()}, b""
    if array.dtype == object:
        texts = flat.tolist()
        data = b"".join([_LENGTH.pack(len(text)) + text for text in map(str.encode, texts)])
    else:
        data = flat.tobytes()
    return described | {"parameters": {"binary_data_size": len(data)}}, data
