"""Assigning units to parts, so that a unit never straddles two of them."""

import hashlib
from bisect import bisect_right
from fractions import Fraction
from itertools import accumulate

import msgspec

from app.calibrating.planning.schemas import SplitFields, Splits
from app.errors import Limit
from app.inputs import documents, json_rows, validation
from app.inputs.rows import Text

UNITS = list[Text | int]
_UNITS = msgspec.json.Decoder(UNITS)
_REPLY = Limit(128 << 20, "bytes in its reply, which repeats the name of a part for every unit")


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
