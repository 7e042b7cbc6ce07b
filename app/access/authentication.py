"""Finding out from a request's API key who is calling, and whether their scopes allow the request."""

import hmac
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from fastapi import Depends
from fastapi.concurrency import run_in_threadpool
from fastapi.requests import HTTPConnection
from fastapi.security import HTTPBearer

from app.access.callers import ADMIN, LOCAL, Caller, Permission
from app.access.keys import Keys, hashed
from app.access.projects import HEADER, Projects
from app.errors import Refusal
from app.settings import Settings
from app.storage.failures import Unavailable
from app.web.bodies import RawHeaders

_PROJECT = HEADER.lower().encode()


class Scrape(NamedTuple):
    project: str
    caller: Caller | None
    """None if the database is down, so that the key could not be checked."""


class Access:
    def __init__(self, keys: Keys, projects: Projects, settings: Settings) -> None:
        self._keys, self._projects = keys, projects
        self._admin_key = settings.admin_key.get_secret_value().encode() if settings.admin_key else None

    async def authorize(
        self, headers: RawHeaders, any_of: tuple[Permission, ...], current: bool = True
    ) -> Caller:
        """Gives the caller. Unless `current` is set, the service must check that the key is not revoked."""
        caller = await self._identify(headers, any_of, current)
        return (
            await self.choose(caller, headers[_PROJECT].decode("latin-1")) if _PROJECT in headers else caller
        )

    async def choose(self, caller: Caller, project: str) -> Caller:
        if project in self._projects.known or not caller.is_operator:
            return self._projects.choose(caller, project)
        return await run_in_threadpool(self._projects.choose, caller, project)

    async def _identify(self, headers: RawHeaders, any_of: tuple[Permission, ...], current: bool) -> Caller:
        if self._admin_key is None:
            return LOCAL  # `loopback` has already turned everyone else away.
        if hmac.compare_digest(secret := _secret(headers), self._admin_key):
            return ADMIN
        digest = hashed(secret)
        caller = self._keys.holder.peek(digest) or await run_in_threadpool(self._keys.holder, digest)
        if current or not caller.may(*any_of):
            await run_in_threadpool(self._keys.check_current, caller)
        return check_scope(caller, any_of)

    async def authorize_scrape(self, headers: RawHeaders, any_of: tuple[Permission, ...]) -> Scrape:
        """As `authorize`, but in an outage a key that has lately scraped passes too."""
        scrapers = self._keys.scrapers
        try:
            caller = await self.authorize(headers, any_of)
        except Unavailable:
            digest = hashed(_secret(headers)) if self._admin_key else ""
            if not (project := scrapers.project_of(digest)):
                raise
            scrapers.remember(digest, project)
            return Scrape(project, None)
        except Refusal:
            if self._admin_key:
                scrapers.forget(hashed(_secret(headers)))
            raise
        if caller.key_id:
            scrapers.remember(hashed(_secret(headers)), caller.project)
        return Scrape(caller.project, caller)


def _secret(headers: RawHeaders) -> bytes:
    scheme, _, secret = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"bearer":
        raise Refusal("unauthorized", "This needs a key. Send 'Authorization: Bearer <key>'.")
    return secret.strip()


def check_scope(caller: Caller, any_of: tuple[Permission, ...]) -> Caller:
    if caller.may(*any_of):
        return caller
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


def check_key_manager(caller: Caller) -> Caller:
    if caller.name is None:
        raise Refusal("forbidden", "Keys would guard nothing until COVERSET_ADMIN_KEY is set. Set it first.")
    return caller


def check_operator(caller: Caller) -> Caller:
    if not caller.is_operator:
        raise Refusal("forbidden", "This needs the key in COVERSET_ADMIN_KEY; the scope admin is not enough.")
    return caller


def also(guard: Any, check: Callable[[Caller], Caller]) -> Any:
    """Gives a guard's caller once they have passed a further check."""

    async def checked(caller: Annotated[Caller, guard]) -> Caller:
        return check(caller)

    return Depends(checked)


KeyManager = Annotated[Caller, also(needs("admin"), check_key_manager)]
Operator = Annotated[Caller, also(needs("admin"), check_operator)]
