"""Assigning units to parts, so that a unit never straddles two of them."""

import hashlib
from bisect import bisect_right
from decimal import Decimal
from fractions import Fraction
from itertools import accumulate
from typing import Annotated

import msgspec
from pydantic import Field, field_validator
from typing_extensions import TypedDict

from app.errors import Limit
from app.inputs import documents, json_rows, validation
from app.inputs.fields import Fields, Name, Share
from app.inputs.rows import Text

UNITS = list[Text | int]
_UNITS = msgspec.json.Decoder(UNITS)
_REPLY = Limit(128 << 20, "bytes in its reply, which repeats the name of a part for every unit")


class SplitFields(Fields):
    fractions: Annotated[dict[Name, Share], Field(min_length=2, max_length=1000)]
    seed: Annotated[int, Field(ge=-(2**63), lt=2**64)] = 0

    @field_validator("fractions")
    @classmethod
    def _whole(cls, fractions: dict[str, Decimal]) -> dict[str, Decimal]:
        # The slack lets three thirds pass.
        if abs((total := sum(fractions.values(), Decimal(0))) - 1) > Decimal("0.001"):
            raise ValueError(f"sum to {total}, not 1")
        return fractions


class Splits(TypedDict):
    assignments: list[str]


def split(body: bytes, limit: Limit) -> Splits:
    """A unit's part depends on nothing but the unit, the fractions and the seed. That must never change."""
    members = documents.members(body)
    raw = members.pop("units", None)
    fields = documents.validate(SplitFields, documents.values(members))
    units = json_rows.split(raw, "units", limit, objects=False)
    # The parts are sorted by name, because the order of a JSON object means nothing.
    names = sorted(fields.fractions)
    _REPLY.check(len(units) * max(len(msgspec.json.encode(name)) for name in names))
    sums = list(accumulate(Fraction(fields.fractions[name]) for name in names))
    ends = [int(total / sums[-1] * 2**64) for total in sums]

    def part(unit: str | int) -> str:
        place = int.from_bytes(hashlib.sha256(f"{fields.seed}:{unit}".encode()).digest()[:8])
        return names[bisect_right(ends, place)]

    assignments: list[str] = []
    for first_row, text in json_rows.in_steps(units):
        with validation.faults_within("units", first_row):
            assignments += map(part, documents.decode(_UNITS, text))
    return {"assignments": assignments}
