"""A bounded memory of what was last asked for."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Recent(Generic[Value]):
    """Holds `most` values, or values whose `weight` adds up to that. Any thread may use it."""

    def __init__(self, most: int, weight: Callable[[Value], int] = lambda value: 1) -> None:
        self.most, self._weight, self._total = most, weight, 0
        self._values: OrderedDict[Hashable, Value] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Value | None:
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
            return self._values.get(key)

    def put(self, key: Hashable, value: Value) -> None:
        with self._lock:
            if key in self._values:
                self._total -= self._weight(self._values.pop(key))
            self._values[key] = value
            self._total += self._weight(value)
            while self._total > self.most:
                self._total -= self._weight(self._values.popitem(last=False)[1])

    def fetch(self, key: Hashable, make: Callable[[], Value]) -> Value:
        if (value := self.get(key)) is None:
            self.put(key, value := make())
        return value

    def clear(self) -> None:
        with self._lock:
            self._values.clear()
            self._total = 0
