"""Who is calling."""

from dataclasses import dataclass
from typing import Literal, get_args

Permission = Literal["predict", "calibrate", "audit", "review", "admin"]


@dataclass(frozen=True)
class Caller:
    name: str | None
    """What records give as `created_by`."""
    scopes: frozenset[Permission]
    key_id: int | None = None
    """The record key of the caller's API key; None for the admin key and for local callers."""

    def may(self, *any_of: Permission) -> bool:
        return not any_of or not self.scopes.isdisjoint(any_of)


ADMIN = Caller("admin", frozenset(get_args(Permission)))
# With no admin key, keys would guard nothing, so nobody may make them.
LOCAL = Caller(None, ADMIN.scopes - {"admin"})
