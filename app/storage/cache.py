"""A bounded cache that threads may share."""

import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Generic, TypeVar

from cachetools import LRUCache

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Cache(Generic[K, V]):
    def __init__(
        self, load: Callable[[K], V], capacity: int, weigh: Callable[[V], int] | None = None
    ) -> None:
        self._load = load
        self._values: LRUCache[K, V] = LRUCache(capacity, weigh)
        self._lock = threading.Lock()

    def peek(self, key: K) -> V | None:
        """Gives the value if it is cached. It never loads one, and so never blocks."""
        with self._lock:
            return self._values.get(key)

    def __call__(self, key: K) -> V:
        value = self.peek(key)
        if value is None:
            value = self._load(key)
            with self._lock, suppress(ValueError):  # A value that outweighs the cache is not kept.
                self._values[key] = value
        return value
