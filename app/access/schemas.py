"""The bodies of the requests and replies about API keys."""

from typing import Annotated

from pydantic import AfterValidator, Field
from typing_extensions import TypedDict

from app.access.callers import ADMIN, Permission
from app.inputs.fields import Fields, Name


def _not_the_admin(name: str) -> str:
    if name.strip().casefold() == ADMIN.name:
        raise ValueError("is what records call the holder of COVERSET_ADMIN_KEY; choose another")
    return name


class NewKey(Fields):
    name: Annotated[Name, AfterValidator(_not_the_admin)]
    scopes: Annotated[list[Permission], Field(min_length=1, max_length=20)]


class KeyView(TypedDict):
    id: str
    name: str
    scopes: list[Permission]
    created_at: str
    created_by: str | None
    revoked_at: str | None


class KeyWithSecret(KeyView):
    secret: str
