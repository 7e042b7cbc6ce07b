"""Builds the OpenAPI document. Routes read their own bodies, so FastAPI must be told their schemas."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, TypeAdapter
from starlette.routing import BaseRoute

from app.inputs.files.formats import MEDIA_TYPES
from app.inputs.files.options import FileOptions
from app.inputs.request_body import LIST_FIELDS, MULTIPART
from app.web.descriptions import Notes, describe_fields, describe_operation, guide
from app.web.examples import show_examples
from app.web.problems import ERROR_TABLE, Problem
from app.web.refusals import list_refusals

_REF = "#/components/schemas/{}"
_FILE = {"type": "string", "format": "binary", "description": "A table, with one column a field."}
# Every operation lists this header. For an operation with several media types and no optional
# parameter, openapi-python-client writes a module that cannot be imported.
_REQUEST_ID = {
    "name": "X-Request-Id",
    "in": "header",
    "schema": {"type": "string"},
    "description": "An id that the reply and the log repeat: up to 64 letters, digits, . _ and -.",
}


def _schema(kind: Any) -> dict[str, Any]:
    if isinstance(kind, type) and (issubclass(kind, BaseModel) or kind is Problem):
        return TypeAdapter(kind).json_schema(ref_template=_REF.format("{model}"))
    (schema,), parts = msgspec.json.schema_components([kind], ref_template=_REF.format("{name}"))
    return (parts.pop(kind.__name__) if "$ref" in schema else schema) | {"$defs": parts}


def takes_json(model: type, **lists: Any) -> dict[str, Any]:
    """Gives `openapi_extra` for a JSON body: the model's fields, and long lists that are read separately."""
    schema = _schema(model)
    parts = schema.pop("$defs", {})
    for name, kind in lists.items():
        schema["properties"][name] = listed = _schema(kind) | {"minItems": 1}
        schema["required"] = list(dict.fromkeys([*schema.get("required", []), name]))
        parts |= listed.pop("$defs")
    body = {"required": "required" in schema, "content": {"application/json": {"schema": schema}}}
    return {"requestBody": body, "parts": parts}


def takes_rows(model: type, bare_file: bool = False, **rows: Any) -> dict[str, Any]:
    """Gives `openapi_extra` for a body whose rows may come as a JSON list or as a file."""
    extra = takes_json(model, **rows)
    content = extra["requestBody"]["content"]
    schema = content["application/json"]["schema"]
    fields = {name: field for name, field in schema["properties"].items() if name not in rows}
    fields = {name: _not_null(field) for name, field in (fields | _schema(FileOptions)["properties"]).items()}
    for name in fields.keys() - LIST_FIELDS:
        if fields[name].get("type") == "array":
            # The service takes no repeats of this field, which is how clients send a list.
            fields[name] = {"type": "string", "description": f"{fields[name]['description']} JSON text."}
    form = {
        "title": f"{schema['title']}Form",
        "type": "object",
        "properties": {"file": _FILE} | fields,
        "required": ["file", *(name for name in schema["required"] if name not in rows)],
    }
    content[MULTIPART] = {"schema": form}
    if bare_file:
        # openapi-python-client sends every bare file as the last of these, so CSV comes last.
        content |= {media: {"schema": _FILE} for media in reversed(MEDIA_TYPES)}
        # A default would be sent beside JSON too, which takes no query.
        extra["parameters"] = [_beside_a_file(*field) for field in without_defaults(fields).items()]
    return extra


def without_defaults(fields: dict[str, Any]) -> dict[str, Any]:
    """Drops defaults, which generated clients always send, from fields whose absence has a meaning."""
    return {name: _without("default", field) for name, field in fields.items()}


def _without(keyword: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in schema.items() if key != keyword}


def _not_null(field: dict[str, Any]) -> dict[str, Any]:
    """Drops null from a form's or query's field, for which a generated client would send the text None."""
    if "anyOf" not in field:
        return field
    kinds = [kind for kind in field["anyOf"] if kind != {"type": "null"}]
    return ({"anyOf": kinds} if len(kinds) > 1 else kinds[0]) | _without("anyOf", field)


def _beside_a_file(name: str, field: dict[str, Any]) -> dict[str, Any]:
    description = "Only beside a bare file."
    if field.get("type") == "object":
        # Clients would spread an object over several parameters.
        field, description = {"type": "string"}, f"{description} JSON text."
    return {"name": name, "in": "query", "schema": field, "description": description}


def _name_bodies(operation: dict[str, Any], schemas: dict[str, Any]) -> None:
    """Moves each body's schema among the named ones, so that a generated class gets a short name."""

    def refer(schema: dict[str, Any]) -> dict[str, Any]:
        if "oneOf" in schema:
            return {"oneOf": [refer(choice) for choice in schema["oneOf"]]}
        if "title" not in schema:
            return schema
        schemas[schema["title"]] = schema
        return {"$ref": _REF.format(schema["title"])}

    for content in operation.get("requestBody", {}).get("content", {}).values():
        content["schema"] = refer(content["schema"])


def _retitle(name: str, schema: dict[str, Any]) -> None:
    """Generators name a class after its title, and drop a second that has the same one."""
    # Pydantic calls Page[KeyView] "Page_KeyView_", titles it "Page", and titles each field after its name.
    schema["title"] = re.sub(r"^Page_(\w+)_$", r"\1Page", name)
    for field in schema.get("properties", {}).values():
        field.pop("title", None)


def document(app: FastAPI, doors: Sequence[BaseRoute]) -> dict[str, Any]:
    """`doors` are the routes that are served outside FastAPI."""
    words = guide()
    spec = get_openapi(
        title=app.title,
        version=app.version,
        description=words.introduction,
        routes=[*doors, *app.routes],
        tags=[{"name": name, "description": text} for name, text in words.tags.items()],
    )
    schemas = spec["components"]["schemas"]
    schemas["Problem"] = _schema(Problem)
    schemas |= schemas["Problem"].pop("$defs")
    schemas["Problem"]["description"] = f"RFC 9457 problem details. Branch on `code`.\n\n{ERROR_TABLE}"
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    operations = [(path, each) for path, methods in spec["paths"].items() for each in methods.values()]
    for path, operation in operations:
        operation["parameters"] = [*operation.get("parameters", ()), _REQUEST_ID]
        for parameter in operation["parameters"]:
            parameter["schema"].pop("title", None)
        notes = words.operations.get(operation["operationId"], Notes())
        describe_operation(operation, notes)
        list_refusals(path, operation, notes.refusals, {"$ref": _REF.format("Problem")})
    show_examples(spec["paths"])
    for _, operation in operations:
        schemas |= operation.pop("parts", {})
        _name_bodies(operation, schemas)
    for name, schema in schemas.items():
        _retitle(name, schema)
    describe_fields(schemas)
    return spec
