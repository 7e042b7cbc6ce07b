"""The Python client for a Coverset service. Start with `Client`."""

from coverset_client.answers import Answers, Regions
from coverset_client.clients import AsyncClient, Client
from coverset_client.errors import (
    Conflict,
    CoversetError,
    CoversetWarning,
    Forbidden,
    Gone,
    Invalid,
    NotFound,
    Refusal,
    ServiceError,
    TooLarge,
    Unauthorized,
    Unavailable,
    UnusableInput,
)
from coverset_client.records import Record

__all__ = [
    "Answers",
    "AsyncClient",
    "Client",
    "Conflict",
    "CoversetError",
    "CoversetWarning",
    "Forbidden",
    "Gone",
    "Invalid",
    "NotFound",
    "Record",
    "Refusal",
    "Regions",
    "ServiceError",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "UnusableInput",
]
