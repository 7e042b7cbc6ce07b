"""Puts the words of operations.yaml and fields.yaml into the OpenAPI document."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from app.errors import Code


class Notes(msgspec.Struct, forbid_unknown_fields=True):
    description: str = ""
    """It follows the route's docstring, if there is one."""
    refusals: list[Code] = []


class Guide(msgspec.Struct, forbid_unknown_fields=True):
    introduction: str
    tags: dict[str, str]
    operations: dict[str, Notes]


class FieldText(NamedTuple):
    schemas: str
    """A schema's name, in which * stands for any text."""
    field: str
    text: str


def guide() -> Guide:
    return msgspec.yaml.decode(Path(__file__).with_name("operations.yaml").read_bytes(), type=Guide)


def field_texts() -> Iterator[FieldText]:
    sections = msgspec.yaml.decode(Path(__file__).with_name("fields.yaml").read_bytes())
    for patterns, fields in sections.items():
        for pattern in patterns.split():
            yield from (FieldText(pattern, field, text) for field, text in fields.items())


def fields_meant(entry: FieldText, schemas: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        schema["properties"][entry.field]
        for schema in schemas.values()
        if entry.field in schema.get("properties", ()) and fnmatchcase(schema["title"], entry.schemas)
    ]


def describe_fields(schemas: dict[str, Any]) -> None:
    """A description in the code comes first, and then the first entry that fits."""
    for entry in field_texts():
        for field in fields_meant(entry, schemas):
            field.setdefault("description", entry.text)


def describe_operation(operation: dict[str, Any], notes: Notes) -> None:
    paragraphs = operation.get("description"), notes.description
    operation["description"] = "\n\n".join(filter(None, paragraphs))
