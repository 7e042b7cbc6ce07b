"""A prediction's id: the key of its request, and its position there."""

import re
from collections.abc import Iterable

from app.db.keys import format_id

_ID = re.compile(r"pred_([0-7][0-9a-f]{15})_(0|[1-9][0-9]{0,8})")


def prediction_ids(key: int, positions: Iterable[int]) -> list[str]:
    request = format_id("pred", key)
    return [f"{request}_{position}" for position in positions]


def parse_prediction_id(text: str) -> tuple[int, int] | None:
    match = _ID.fullmatch(text)
    return (int(match[1], 16), int(match[2])) if match else None
