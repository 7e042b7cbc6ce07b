"""Finding out from a request's API key who is calling, and whether their scopes allow the request."""

import hmac
from typing import Annotated, Any

from fastapi import Depends
from fastapi.concurrency import run_in_threadpool
from fastapi.requests import HTTPConnection
from fastapi.security import HTTPBearer

from app.access.callers import ADMIN, LOCAL, Caller, Permission
from app.access.keys import Keys, hashed
from app.errors import Refusal
from app.settings import Settings
from app.storage.failures import Unavailable
from app.web.bodies import RawHeaders


class Access:
    def __init__(self, keys: Keys, settings: Settings) -> None:
        self._keys = keys
        self._admin_key = settings.admin_key.get_secret_value().encode() if settings.admin_key else None

    async def authorize(
        self, headers: RawHeaders, any_of: tuple[Permission, ...], current: bool = True
    ) -> Caller:
        """Gives the caller. Unless `current` is set, the service must check that the key is not revoked."""
        if self._admin_key is None:
            return check_scope(LOCAL, any_of)  # `loopback` has already turned everyone else away.
        if hmac.compare_digest(secret := _secret(headers), self._admin_key):
            return ADMIN
        digest = hashed(secret)
        caller = self._keys.holder.peek(digest) or await run_in_threadpool(self._keys.holder, digest)
        if current or not caller.may(*any_of):
            await run_in_threadpool(self._keys.check_current, caller)
        return check_scope(caller, any_of)

    async def authorize_scrape(self, headers: RawHeaders, any_of: tuple[Permission, ...]) -> Caller | None:
        """As `authorize`, but in an outage a key that has lately scraped passes too. That gives None."""
        scrapers = self._keys.scrapers
        try:
            caller = await self.authorize(headers, any_of)
        except Unavailable:
            if not scrapers.knows(digest := hashed(_secret(headers))):
                raise
            scrapers.remember(digest)
            return None
        except Refusal:
            scrapers.forget(hashed(_secret(headers)))
            raise
        if caller.key_id:
            scrapers.remember(hashed(_secret(headers)))
        return caller


def _secret(headers: RawHeaders) -> bytes:
    scheme, _, secret = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"bearer":
        raise Refusal("unauthorized", "This needs a key. Send 'Authorization: Bearer <key>'.")
    return secret.strip()


def check_scope(caller: Caller, any_of: tuple[Permission, ...]) -> Caller:
    if caller.may(*any_of):
        return caller
    if caller is LOCAL:
        raise Refusal("forbidden", "Keys would guard nothing until COVERSET_ADMIN_KEY is set. Set it first.")
    raise Refusal("forbidden", f"This needs a key with the scope {' or '.join(any_of)}.")


class Needs(HTTPBearer):
    """A dependency that gives the caller. Being an HTTPBearer puts the key into the OpenAPI document."""

    def __init__(self, any_of: tuple[Permission, ...]) -> None:
        super().__init__(scheme_name="key")
        self.any_of = any_of

    async def __call__(self, request: HTTPConnection) -> Any:
        return await request.app.state.access.authorize(dict(request.scope["headers"]), self.any_of)


def needs(*any_of: Permission) -> Any:
    """Gives the caller if they have any of these scopes. If none is named, any valid key will do."""
    return Depends(Needs(any_of))


# A route's parameter of one of these types is the caller, who has been checked for the scope.
Admin = Annotated[Caller, needs("admin")]
Auditor = Annotated[Caller, needs("audit")]
Calibrator = Annotated[Caller, needs("calibrate")]
CalibratorOrAuditor = Annotated[Caller, needs("calibrate", "audit")]
