"""The OpenAPI document. Routes read their own bodies, so they describe them here, from the same types."""

from collections.abc import Sequence
from typing import Any

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, TypeAdapter
from starlette.routing import BaseRoute

from app.inputs.files.columns import FileOptions
from app.inputs.files.formats import MEDIA_TYPES
from app.inputs.sent import MULTIPART
from app.web.examples import EXAMPLES, Example
from app.web.problems import ERRORS, MEDIA_TYPE, Problem

_REF = "#/components/schemas/{}"
_FILE = {"type": "string", "format": "binary", "description": "A table, with one column a field."}


def _schema(kind: Any) -> dict[str, Any]:
    if isinstance(kind, type) and (issubclass(kind, BaseModel) or kind is Problem):
        return TypeAdapter(kind).json_schema(ref_template=_REF.format("{model}"))
    (schema,), parts = msgspec.json.schema_components([kind], ref_template=_REF.format("{name}"))
    return (parts.pop(kind.__name__) if "$ref" in schema else schema) | {"$defs": parts}


def takes_json(model: type, **lists: Any) -> dict[str, Any]:
    """`openapi_extra` for a JSON body: the model's fields, and any long list that is read apart from it."""
    schema = _schema(model)
    parts = schema.pop("$defs", {})
    for name, kind in lists.items():
        schema["properties"][name] = listed = _schema(kind) | {"minItems": 1}
        schema["required"] = list(dict.fromkeys([*schema.get("required", []), name]))
        parts |= listed.pop("$defs")
    body = {"required": "required" in schema, "content": {"application/json": {"schema": schema}}}
    return {"requestBody": body, "parts": parts}


def takes_rows(model: type, bare_file: bool = False, **rows: Any) -> dict[str, Any]:
    """The same, where a file may stand for the list."""
    extra = takes_json(model, **rows)
    content = extra["requestBody"]["content"]
    schema = content["application/json"]["schema"]
    fields = {name: field for name, field in schema["properties"].items() if name not in rows}
    fields |= _schema(FileOptions)["properties"]
    required = ["file", *(name for name in schema["required"] if name not in rows)]
    content[MULTIPART] = {
        "schema": {"type": "object", "properties": {"file": _FILE} | fields, "required": required}
    }
    if bare_file:
        content |= {media: {"schema": _FILE} for media in MEDIA_TYPES}
        beside = {"in": "query", "schema": {"type": "string"}, "description": "Only beside a bare file."}
        extra["parameters"] = [{"name": name} | beside for name in fields]
    return extra


def _error_table() -> str:
    rows = [f"| {status} | `{code}` | {meaning} |" for code, (status, meaning) in ERRORS.items()]
    return "\n".join(["| Status | Code | Meaning |", "|---|---|---|", *rows])


def _show(example: Example, operation: dict[str, Any]) -> None:
    def add(body: dict[str, Any], media_type: str, value: Any) -> None:
        examples = body["content"][media_type].setdefault("examples", {})
        examples[example.name] = {"value": value}

    if example.body is not None:
        add(operation["requestBody"], example.media_type, example.body)
    if example.reply is not None:
        add(operation["responses"][str(example.status)], "application/json", example.reply)
    for parameter in operation.get("parameters", ()):
        if parameter["in"] == "path":
            parameter["example"] = example.parameters[parameter["name"]]


def document(app: FastAPI, served_elsewhere: Sequence[BaseRoute]) -> dict[str, Any]:
    spec = get_openapi(
        title=app.title,
        version=app.version,
        description=app.description,
        routes=[*app.routes, *served_elsewhere],
    )
    schemas = spec["components"]["schemas"]
    schemas["Problem"] = _schema(Problem)
    schemas |= schemas["Problem"].pop("$defs")
    schemas["Problem"]["description"] = f"RFC 9457 problem details. Branch on `code`.\n\n{_error_table()}"
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    refusal = {
        "description": "A refusal. The schema `Problem` lists every code.",
        "content": {MEDIA_TYPE: {"schema": {"$ref": _REF.format("Problem")}}},
    }
    for path in spec["paths"].values():
        for operation in path.values():
            schemas |= operation.pop("parts", {})
            operation["responses"].pop("422", None)
            operation["responses"] |= {"4XX": refusal, "503": refusal}
    for example in EXAMPLES:
        _show(example, spec["paths"][example.path][example.method.lower()])
    return spec
