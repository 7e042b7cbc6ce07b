"""Encodes replies as strict JSON."""

from collections.abc import Mapping
from typing import Any

import msgspec
from fastapi import Response
from pydantic import BaseModel

# Alpha is a Decimal, and is written as a JSON number with exactly its stored digits.
encode = msgspec.json.Encoder(decimal_format="number", enc_hook=BaseModel.model_dump).encode


def reply(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encode(content), status, headers, "application/json")
