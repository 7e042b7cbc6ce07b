"""Primary keys that carry their time.

A key is the microsecond of its making, shifted left by 11 bits that start at random. So a window of time
is a range of keys, writers need no shared counter, and a database restored from a backup never hands
out an id for the second time.
"""

import random
import re
import threading
import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache

SHIFT = 11
KEYS_A_SECOND = 1_000_000 << SHIFT
KEYS_A_DAY = 86_400 * KEYS_A_SECOND
MAX_KEY = 2**63 - 1
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_HEX = re.compile(r"[0-7][0-9a-f]{15}")
_lock = threading.Lock()
_next = 0


def new_keys(count: int = 1, after: int = 0) -> range:
    """Makes consecutive keys that lie above `after`, and above every earlier key of this process."""
    global _next
    with _lock:
        first = max(_next, after + 1, time.time_ns() // 1000 << SHIFT | random.getrandbits(SHIFT))
        _next = first + count
    return range(first, first + count)


def key_at(moment: datetime) -> int:
    """Gives the lowest key that a record made at this moment can have."""
    return min(max((moment - _EPOCH) // timedelta(microseconds=1) << SHIFT, 0), MAX_KEY)


def key_aged(age: timedelta) -> int:
    """Gives the lowest key that a record of this age can have."""
    return max(time.time_ns() // 1000 - age // timedelta(microseconds=1), 0) << SHIFT


def time_of(key: int) -> str:
    """Gives a key's time in RFC 3339, at a fixed width so that it sorts as text."""
    return _microsecond(key >> SHIFT)


@lru_cache(maxsize=16)  # The keys of one commit mostly have the same microsecond.
def _microsecond(count: int) -> str:
    return f"{_second(count // 1_000_000)}.{count % 1_000_000:06d}Z"


@lru_cache(maxsize=16)
def _second(count: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(count))


def format_id(prefix: str, key: int) -> str:
    return f"{prefix}_{key:016x}"


def parse_id(prefix: str, text: str) -> int | None:
    head, _, digits = text.partition("_")
    return int(digits, 16) if head == prefix and _HEX.fullmatch(digits) else None
