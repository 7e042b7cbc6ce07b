"""Everything an operator can set, read from COVERSET_* environment variables."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, SecretStr
from pydantic_core import PydanticCustomError
from pydantic_settings import BaseSettings, SettingsConfigDict

from app.errors import Limit

MIB = 1024 * 1024
MIN_ADMIN_KEY = 16


def _admin_key(key: SecretStr) -> SecretStr:
    if len(key.get_secret_value().strip()) < MIN_ADMIN_KEY:
        raise PydanticCustomError(
            "admin_key", f"must have at least {MIN_ADMIN_KEY} characters; `openssl rand -hex 32` makes one"
        )
    return key


def _root_path(text: str) -> str:
    # These characters need no escaping in a URL, a page, a script or a cookie, and no browser rewrites them.
    if not re.fullmatch(r"(/(?!\.\.?(/|$))[A-Za-z0-9._~-]+)*/?", text):
        raise PydanticCustomError(
            "root_path", "must be a path such as /coverset, with letters, digits and . _ ~ - after each slash"
        )
    return text.removesuffix("/")


def _hosts(text: str) -> str:
    if re.search(r"[/*@]|\S\s+\S", re.sub(r"\s*,\s*", ",", text)):
        raise PydanticCustomError(
            "hosts", "must list hosts with commas between them, such as hooks.slack.com,10.0.0.5:8080"
        )
    return text


class Settings(BaseSettings):
    # An empty variable counts as unset, so an empty admin key can never be a valid one.
    model_config = SettingsConfigDict(env_prefix="COVERSET_", env_ignore_empty=True, frozen=True)

    database_url: str = "sqlite:///coverset.db"
    database_timeout: PositiveFloat = 5.0
    """Seconds to wait for a connection, a lock or a silent database before answering 503."""
    database_connections: Annotated[int, Field(ge=2)] = 25
    """The most connections that one worker opens to PostgreSQL."""
    admin_key: Annotated[SecretStr, AfterValidator(_admin_key)] | None = None

    body_timeout: PositiveFloat = 10.0
    """Seconds for which a request that has begun to arrive may make no progress."""
    keep_alive_timeout: PositiveInt = 75
    """Seconds for which an idle connection is kept. Load balancers usually keep theirs for 60."""

    idempotency_hours: Annotated[int, Field(ge=24, le=24 * 3650)] = 24
    webhook_hosts: Annotated[str, AfterValidator(_hosts)] | None = None
    """The hosts that webhooks may call, with commas between them, each with a port or for any port."""
    log_requests: bool = True
    root_path: Annotated[str, AfterValidator(_root_path)] = "/"
    """The sub-path under which a proxy serves us. It is kept without a final slash, so "/" becomes empty."""

    max_calibration_bytes: PositiveInt = 128 * MIB
    max_file_bytes: PositiveInt = 512 * MIB
    max_examples: PositiveInt = 2_000_000
    max_predict_bytes: PositiveInt = 64 * MIB
    max_items: PositiveInt = 10_000
    max_classes: PositiveInt = 50_000
    max_outcomes: PositiveInt = 1_000_000
    max_labelled_requests: PositiveInt = 200_000
    """How many different prediction requests one upload of outcomes may touch; each is a row to write."""
    max_waiting: PositiveInt = 1024
    """Prediction requests that one worker holds at a time; the next gets 503."""
    max_waiting_bytes: PositiveInt = 256 * MIB
    """The total size of those requests' bodies."""

    def limit(self, setting: str) -> Limit:
        return Limit(getattr(self, setting), setting.rpartition("_")[2], setting)
