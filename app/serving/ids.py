"""A prediction's id: the key of its request, and its position there."""

import re
from collections.abc import Iterable, Sequence
from itertools import repeat
from operator import add

_ID = re.compile(r"pred_([0-7][0-9a-f]{15})_(0|[1-9][0-9]{0,8})")
_PREFIX = "pred_%016x_"
_POSITIONS = [str(position) for position in range(10_000)]


def format_prediction_id(key: int, position: int) -> str:
    return f"{_PREFIX % key}{position}"


def format_prediction_ids(keys: Sequence[int], positions: Iterable[int]) -> list[str]:
    prefixes = {key: _PREFIX % key for key in set(keys)}
    return [*map(add, map(prefixes.__getitem__, keys), map(str, positions))]


def request_ids(key: int, items: int) -> Iterable[str]:
    """The ids of all a request's predictions."""
    if items == 1:
        return (_PREFIX % key + "0",)
    positions = _POSITIONS[:items] if items <= len(_POSITIONS) else map(str, range(items))
    return map(add, repeat(_PREFIX % key), positions)


def parse_prediction_id(text: str) -> tuple[int, int] | None:
    match = _ID.fullmatch(text)
    return (int(match[1], 16), int(match[2])) if match else None
