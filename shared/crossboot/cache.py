"""A thread-safe cache that computes each value once."""

import threading
from collections.abc import Callable, Hashable
from typing import Any


class Cache:
    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def get_or_create[T](self, key: Hashable, factory: Callable[[], T]) -> T:
        """Return the value for `key`, calling `factory` on a miss. Exceptions are not cached."""
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._values:
                self._values[key] = factory()
            value: T = self._values[key]
            return value

    def set_value(self, key: Hashable, value: object) -> None:
        with self._locks.setdefault(key, threading.Lock()):
            self._values[key] = value

    def invalidate_key(self, key: Hashable) -> None:
        with self._locks.setdefault(key, threading.Lock()):
            self._values.pop(key, None)
