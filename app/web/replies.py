"""Replies as plain bytes. Nothing here needs FastAPI, so the commands start without it."""

import msgspec
from pydantic import BaseModel

JSON_TYPE = b"content-type", b"application/json"
Reply = tuple[bytes, list[tuple[bytes, bytes]]]
"""A reply's body, and the headers that describe it."""

# Alpha is a Decimal, and is written as a JSON number with exactly its stored digits.
encode = msgspec.json.Encoder(decimal_format="number", enc_hook=BaseModel.model_dump).encode
