"""A bounded cache that threads may share."""

import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Generic, TypeVar

from cachetools import LRUCache

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Shelf(Generic[K, V]):
    """Holds what is put on it, and drops the least recently used values when it is full."""

    def __init__(self, capacity: int, weigh: Callable[[V], int] | None = None) -> None:
        self._values: LRUCache[K, V] = LRUCache(capacity, weigh)
        self._lock = threading.Lock()

    def peek(self, key: K) -> V | None:
        """Gives the value if it is cached. It never loads one, and so never blocks."""
        with self._lock:
            return self._values.get(key)

    def put(self, key: K, value: V) -> None:
        with self._lock, suppress(ValueError):  # A value that outweighs the cache is not kept.
            self._values[key] = value

    def drop(self, key: K) -> None:
        with self._lock:
            self._values.pop(key, None)


class Cache(Shelf[K, V]):
    """Loads a value that it does not hold."""

    def __init__(
        self, load: Callable[[K], V], capacity: int, weigh: Callable[[V], int] | None = None
    ) -> None:
        super().__init__(capacity, weigh)
        self._load = load

    def __call__(self, key: K) -> V:
        value = self.peek(key)
        if value is None:
            self.put(key, value := self._load(key))
        return value
