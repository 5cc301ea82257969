"""Running native code on daemon threads, without a crash at exit or a hang after a fork."""

import atexit
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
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


Item = TypeVar("Item")
Result = TypeVar("Result")

DRAIN_LIMIT_S = 1.0

_door = threading.Lock()
_inside: set[int] = set()
_exiting = threading.Event()


@contextmanager
def native_call() -> Iterator[None]:
    """Make an exit or a fork wait for this block.

    A daemon thread that returns from C++ while Python shuts down aborts the process, and a fork copies held locks.
    """
    with _door:
        if _exiting.is_set() and threading.current_thread().daemon:
            raise SystemExit  # ends this thread alone, silently
        _inside.add(threading.get_ident())
    try:
        yield
    finally:
        _inside.discard(threading.get_ident())


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_on_threads(work: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """Like an executor's map, but on daemon threads, which the interpreter does not wait for."""
    waiting = deque(enumerate(items))
    results: dict[int, Result] = {}
    errors: list[BaseException] = []

    def serve() -> None:
        while not errors:
            try:
                position, item = waiting.popleft()
            except IndexError:
                return
            try:
                results[position] = work(item)
            except BaseException as error:
                errors.append(error)

    workers = [threading.Thread(target=serve, name="skillsearch-embed", daemon=True) for _ in range(threads)]
    try:
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
    finally:
        waiting.clear()
    if errors:
        raise errors[0]
    return [results[position] for position in range(len(items))]


def _shut_door() -> None:
    _door.acquire()
    deadline = time.monotonic() + DRAIN_LIMIT_S
    while _inside - {threading.get_ident()} and time.monotonic() < deadline:
        time.sleep(0.001)


def _open_door_in_child() -> None:
    _inside.clear()
    _door.release()


@atexit.register
def _drain() -> None:
    _exiting.set()
    _shut_door()
    _door.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_shut_door, after_in_parent=_door.release, after_in_child=_open_door_in_child)
