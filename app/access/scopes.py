"""How a route says which scopes may call it."""

from typing import Annotated, Any

from fastapi import Depends
from fastapi.requests import HTTPConnection
from fastapi.security import HTTPBearer

from app.access.callers import Caller, Permission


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
