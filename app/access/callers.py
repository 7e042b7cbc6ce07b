"""The caller of a request, and the scopes that say what a caller may do."""

from dataclasses import dataclass
from typing import Literal, get_args

Permission = Literal["predict", "calibrate", "audit", "review", "admin"]


@dataclass(frozen=True)
class Caller:
    name: str | None
    """The name that the caller's records hold in `created_by`."""
    scopes: frozenset[Permission]
    key_id: int | None = None
    """The record key of the caller's API key; None for the admin key and for local callers."""

    def may(self, *any_of: Permission) -> bool:
        return not any_of or not self.scopes.isdisjoint(any_of)


ADMIN = Caller("admin", frozenset(get_args(Permission)))
# With no admin key, keys would guard nothing, so nobody may make them.
LOCAL = Caller(None, ADMIN.scopes - {"admin"})
