"""An erasure in progress, and the steps that it is made of.

A step is worked out from a snapshot, and then applied in a transaction with as many others as fit. So a small
erasure is one transaction, and a large one never holds up predictions for long.
"""

import secrets
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import sqlalchemy as sa

from app.access.callers import Caller
from app.audit.erasure.schemas import Person
from app.storage.record_keys import new_keys
from app.storage.redaction import Redactor

TRANSACTION_BYTES = 2 << 20
# Changing one record costs about as much as this many bytes of it.
RECORD_BYTES = 40 << 10


class Step(NamedTuple):
    counts: Mapping[str, int]
    """What the receipt gains by it."""
    size: int
    apply: Callable[[sa.Connection], None]
    """Raises `Overtaken` if its records are no longer as they were read."""


class Overtaken(Exception):
    """Another erasure, or a new calibration, has come between reading and writing."""


@dataclass
class Erasure:
    caller: Caller
    person: Person
    key: int = field(default_factory=lambda: new_keys().start)

    # What has been learnt of the person so far. None of it is stored.
    prediction_ids: set[str] = field(default_factory=set)
    units: set[str] = field(default_factory=set)
    fingerprints: set[int] = field(default_factory=set)
    stand_ins: dict[str, str] = field(default_factory=lambda: defaultdict(new_stand_in))
    """A random name for each unit, so that rows which belonged together still do."""
    searched: dict[int, bool] = field(default_factory=dict)
    """By the key of each calibration that has been searched: whether it held anything of the person."""

    @property
    def redactor(self) -> Redactor:
        return Redactor(self.key, self.caller.project, self.caller.name)


def new_stand_in() -> str:
    return f"erased-{secrets.token_hex(12)}"
