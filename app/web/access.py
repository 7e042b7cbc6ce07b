"""Who is calling, and whether they may."""

import hmac
from dataclasses import dataclass
from typing import Any, Literal

from fastapi import Depends
from fastapi.requests import HTTPConnection
from fastapi.security import HTTPBearer

from app.errors import Refusal
from app.settings import Settings
from app.web.bodies import RawHeaders

Permission = Literal["predict", "calibrate", "audit", "review"]


@dataclass(frozen=True)
class Caller:
    name: str | None
    """What records give as `created_by`."""


class Access:
    def __init__(self, settings: Settings) -> None:
        self._admin_key = settings.admin_key.get_secret_value().encode() if settings.admin_key else None

    async def authorize(self, headers: RawHeaders, any_of: tuple[Permission, ...]) -> Caller:
        if self._admin_key is None:
            return _LOCAL  # `loopback` has already turned everyone else away.
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            raise Refusal("unauthorized", "This needs a key. Send 'Authorization: Bearer <key>'.")
        if not hmac.compare_digest(key.strip(), self._admin_key):
            raise Refusal("unauthorized", "The key is not valid.")
        return _ADMIN


_LOCAL, _ADMIN = Caller(None), Caller("admin")


class Needs(HTTPBearer):
    """A dependency that gives the caller. Being an HTTPBearer puts the key into the OpenAPI document."""

    def __init__(self, any_of: tuple[Permission, ...]) -> None:
        super().__init__(scheme_name="key")
        self.any_of = any_of

    async def __call__(self, request: HTTPConnection) -> Any:
        return await request.app.state.access.authorize(dict(request.scope["headers"]), self.any_of)


def needs(*any_of: Permission) -> Any:
    return Depends(Needs(any_of))
