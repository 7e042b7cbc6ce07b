"""Reads a request of the protocol, or a model server's reply, as far as its tensors' descriptions."""

from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from app.errors import Limit, Refusal, invalid_field
from app.inputs import documents, json_rows, sizes
from app.serving.open_inference.tensors import Description, Tensor

HEADER = b"inference-header-content-length"
TENSORS = Limit(100, "tensors")


class _OutputParameters(msgspec.Struct, gc=False):
    binary_data: bool | None = None
    classification: int = 0
    shared_memory_region: str | None = None


class _Requested(msgspec.Struct, gc=False):
    name: str
    parameters: _OutputParameters | None = None


class _Parameters(msgspec.Struct, gc=False):
    binary_data_output: bool = False


class _Envelope(msgspec.Struct, gc=False):
    """Other fields are passed over, since each model server adds its own."""

    id: Annotated[str, msgspec.Meta(max_length=1000)] | None = None
    model_version: str | None = None
    parameters: _Parameters | None = None
    inputs: msgspec.Raw = msgspec.Raw()
    outputs: msgspec.Raw = msgspec.Raw()


_ENVELOPE, _DESCRIPTION, _REQUESTED = map(msgspec.json.Decoder, (_Envelope, Description, _Requested))


@dataclass(slots=True)
class Message:
    id: str | None
    model_version: str | None
    is_reply: bool
    """Whether the tensors are the outputs of a model server's reply."""
    tensors: list[Tensor]
    wanted: dict[str, bool]
    """The outputs that were asked for, and whether each is to be binary."""
    is_binary: bool
    """Whether outputs are binary where `wanted` does not say."""


def read(body: bytes, header_length: bytes | None) -> Message:
    text, binary = _split(body, header_length)
    envelope: Any = documents.decode(_ENVELOPE, text)
    is_reply = not _is_given(envelope.inputs)
    if is_reply and not _is_given(envelope.outputs):
        raise invalid_field(
            "inputs", "is required: a list of tensors; or send a model server's reply as it is"
        )
    noun = "outputs" if is_reply else "inputs"
    tensors, start = list[Tensor](), 0
    for description in _entries(getattr(envelope, noun), noun, _DESCRIPTION):
        size = description.parameters.binary_data_size if description.parameters else None
        data = None if size is None else binary[start : (start := start + size)]
        if any(tensor.name == description.name for tensor in tensors):
            raise invalid_field(description.name, "is given more than once")
        tensors.append(Tensor(description, data))
    if start != len(binary):
        raise Refusal(
            "unreadable_body",
            f"The tensors' binary_data_size adds up to {start:,} bytes, and {len(binary):,} follow the JSON. "
            "Check the header Inference-Header-Content-Length.",
        )
    is_binary = bool(envelope.parameters and envelope.parameters.binary_data_output)
    wanted = {} if is_reply else _wanted(envelope.outputs, is_binary)
    return Message(envelope.id, envelope.model_version, is_reply, tensors, wanted, is_binary)


def _split(body: bytes, header_length: bytes | None) -> tuple[bytes, memoryview]:
    if header_length is None:
        return body, memoryview(b"")
    if not header_length.isdigit() or len(header_length) > 12 or not 0 < int(header_length) <= len(body):
        raise Refusal(
            "unreadable_body",
            "The header Inference-Header-Content-Length must be the length of the JSON that starts the body.",
        )
    return body[: int(header_length)], memoryview(body)[int(header_length) :]


def _is_given(raw: msgspec.Raw) -> bool:
    return len(raw) > 16 or bytes(raw).translate(None, b" \t\r\n") not in (b"", b"null", b"[]")


def _entries(raw: msgspec.Raw, noun: str, decoder: msgspec.json.Decoder[Any]) -> list[Any]:
    entries = json_rows.entries(raw, noun, TENSORS)
    for entry in entries:
        if len(entry) > sizes.SHORT_FIELDS.value:
            sizes.check_fields({n: raw for n, raw in documents.members(entry).items() if n != "data"})
    return [documents.decode(decoder, entry, (noun, place)) for place, entry in enumerate(entries)]


def _wanted(raw: msgspec.Raw, is_binary: bool) -> dict[str, bool]:
    wanted = {}
    for output in _entries(raw, "outputs", _REQUESTED) if _is_given(raw) else ():
        asked = output.parameters or _OutputParameters()
        if asked.classification or asked.shared_memory_region:
            raise invalid_field("outputs", "cannot use the extensions for classification or shared memory")
        wanted[output.name] = is_binary if asked.binary_data is None else asked.binary_data
    return wanted
