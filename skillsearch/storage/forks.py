"""Threads, locks, runtime sessions and connections do not survive a fork, so each process makes its own."""

import os
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """A value made on first use, once in each process."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        # A parent's value stays referenced in the child: finalising it there would join threads that do not exist.
        self._values: dict[int, T] = {}
        self._locks: dict[int, threading.Lock] = {}

    def get(self) -> T:
        pid = os.getpid()
        if (value := self._values.get(pid)) is not None:
            return value
        with self._locks.setdefault(pid, threading.Lock()):
            if pid not in self._values:
                self._values[pid] = self._make()
            return self._values[pid]

    def take(self) -> T | None:
        """Hand over this process's value, if it was made, for closing. The next `get` makes another."""
        return self._values.pop(os.getpid(), None)
