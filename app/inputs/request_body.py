"""Splits a request into its fields and its rows. It may be JSON, a form with a file, or a bare file."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from app.errors import Refusal, invalid_field, quote
from app.inputs import documents
from app.inputs.files.formats import MEDIA_TYPES, File, format_of
from app.inputs.files.options import FileOptions
from app.inputs.multipart import parts_of
from app.inputs.sizes import MAX_FIELD_BYTES, check_fields

MULTIPART = "multipart/form-data"
MAX_FIELDS = 100
# These stay text even where they look like JSON: a model may be called 2.
_TEXT_FIELDS = ("model_version", "description")
LIST_FIELDS = ("classes", "include", "only", "scores")
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,18})(\.0)?")
_BOOLEANS = ("true", "false", "True", "False")


class Upload(NamedTuple):
    file: File
    options: FileOptions


Rows = msgspec.Raw | Upload | None


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def is_json(content_type: str) -> bool:
    return content_type == "application/json" or media_type(content_type) in ("application/json", "")


def check_media_type(content_type: str, bare_file: bool) -> None:
    others = [MULTIPART, *(MEDIA_TYPES if bare_file else ())]
    if not is_json(content_type) and media_type(content_type) not in others:
        raise Refusal(
            "unsupported_media_type",
            f"The body is {quote(media_type(content_type))}. Send 'Content-Type: application/json', or a "
            f"file as {', '.join(others)}. Save any other table as CSV, Parquet or .xlsx first.",
        )


@dataclass(slots=True)
class RequestBody:
    content_type: str
    body: bytes
    query: Mapping[str, str]

    def split(self, noun: str) -> tuple[dict[str, Any], Rows]:
        """Returns the request's fields, and apart from them its unread rows, which `noun` names."""
        if is_json(self.content_type):
            members = documents.members(self.body)
            rows = members.pop(noun, None)
            return documents.values(members), rows
        if (kind := media_type(self.content_type)) == MULTIPART:
            texts, file = self.form()
            # A browser sends a field that was left blank as empty text.
            return parse_form({name: text for name, text in texts.items() if text}, file)
        return parse_form(self.query, File(MEDIA_TYPES[kind], memoryview(self.body)))

    def content(self) -> list[bytes | memoryview]:
        """Returns the bytes that identify a retry. A form's boundary changes each time, so it is left out."""
        if is_json(self.content_type):
            return [self.body]
        head = msgspec.msgpack.encode([media_type(self.content_type), sorted(self.query.items())])
        if media_type(self.content_type) != MULTIPART:
            return [head, self.body]
        parts = parts_of(self.content_type, self.body)
        return [head, *(piece for part in parts for piece in (part.name.encode(), part.data))]

    def form(self) -> tuple[dict[str, str], File | None]:
        """Returns each field's text, and the file. A list's repeated fields are joined into JSON text."""
        texts, file, seen = {name: [text] for name, text in self.query.items()}, None, set(self.query)
        sizes = Counter[str]()
        for part in parts_of(self.content_type, self.body):
            if (name := part.name[:100]) in seen:
                raise invalid_field(name, "is given more than once")
            if name not in LIST_FIELDS:
                seen.add(name)
            if len(seen) > MAX_FIELDS:
                raise Refusal("too_large", f"The form has more than {MAX_FIELDS} fields.")
            data = part.data
            sizes[name] += len(data)
            if name == "file" and part.file_name is not None:
                file = File(format_of(part.file_name), data)
            elif name == "file" or sizes[name] > MAX_FIELD_BYTES:
                raise invalid_field(
                    name, "send the table as the part `file`, with its name: curl -F file=@data.csv"
                )
            else:
                try:
                    texts.setdefault(name, []).append(str(data, "utf-8"))
                except UnicodeDecodeError:
                    raise invalid_field(name, "must be UTF-8 text; a table goes in the part `file`") from None
        return {name: _list_as_json(name, got) if got[1:] else got[0] for name, got in texts.items()}, file


def parse_form(texts: Mapping[str, str], file: File | None) -> tuple[dict[str, Any], Rows]:
    check_fields({name: text.encode() for name, text in texts.items()})
    fields = {
        name: _value(name, _list_as_json(name, [text]) if name in LIST_FIELDS else text)
        for name, text in texts.items()
    }
    if file is None:
        return fields, None
    options = {name: fields.pop(name) for name in FileOptions.model_fields if name in fields}
    return fields, Upload(file, documents.validate(FileOptions, options))


def _value(name: str, text: str) -> Any:
    """Numbers, booleans, lists and objects are JSON text; anything else is a string."""
    if name in _TEXT_FIELDS:
        return text
    if text.lstrip().startswith(("[", "{")):
        try:
            return documents.value(text.encode(), name)
        except Refusal:
            raise invalid_field(name, f"{quote(text)} is not JSON; its strings need double quotes") from None
    with suppress(Refusal):
        return documents.value((text.lower() if text in ("True", "False") else text).encode(), name)
    return text


def _list_as_json(name: str, texts: Sequence[str]) -> str:
    """A list comes as one field of JSON text, or as the same field once for each element."""
    if len(texts) == 1 and (texts[0].lstrip().startswith("[") or texts[0].strip() == "null"):
        return texts[0]
    if name not in ("classes", "only"):
        elements = [text if text.lstrip().startswith(("{", '"')) else _quoted(text) for text in texts]
    elif all(_WHOLE.fullmatch(text) for text in texts) or all(text in _BOOLEANS for text in texts):
        # A form has no types, and classes are all of one type, so they decide it together.
        elements = [text.lower() for text in texts]
    else:
        elements = [_quoted(text) for text in texts]
    return f"[{','.join(elements)}]"


def _quoted(text: str) -> str:
    return msgspec.json.encode(text).decode()
