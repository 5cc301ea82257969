"""Threads and native libraries: sharing the cores, and staying safe across `os.fork()` and interpreter exit."""

import atexit
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

EXIT_WAIT_S = 1.0
FORK_WAIT_S = 15.0  # as long as a SQLite connection may wait for another process

_gate_lock = threading.Lock()
_active_threads: set[int] = set()
_exiting = threading.Event()
_kept_after_fork: weakref.WeakSet[object] = weakref.WeakSet()


class PerProcess(Generic[T]):
    """A value that is made on first use, and made again in a forked child."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        # A parent's value stays referenced in the child: finalising it there would join threads that do not exist.
        self._values: dict[int, T] = {}
        self._locks: dict[int, threading.Lock] = {}

    def get(self) -> T:
        pid = os.getpid()
        value = self._values.get(pid)
        if value is not None:
            return value
        with self._locks.setdefault(pid, threading.Lock()):
            if pid not in self._values:
                self._values[pid] = self._make()
            return self._values[pid]

    def take(self) -> T | None:
        """Remove and return this process's value, if it was made. The next `get` makes another."""
        return self._values.pop(os.getpid(), None)


@contextmanager
def native_call() -> Iterator[None]:
    """Make a fork or an exit wait for this block. Wrap calls into a model's runtime, and open SQLite connections.

    A fork copies the library's held locks, which the child then waits on for ever. A daemon thread that returns from
    C++ while Python shuts down aborts the process.
    """
    thread = threading.get_ident()
    if thread in _active_threads:  # nested
        yield
        return
    with _gate_lock:
        if _exiting.is_set() and threading.current_thread().daemon:
            raise SystemExit  # ends this thread alone, silently
        _active_threads.add(thread)
    try:
        yield
    finally:
        _active_threads.discard(thread)


def keep_after_fork(value: T) -> T:
    """Never free `value` in a forked child, even at exit: its destructor would wait for the parent's threads."""
    _kept_after_fork.add(value)
    return value


def usable_cores() -> int:
    """How many cores this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_slots = PerProcess(lambda: (threading.Lock(), threading.Semaphore(usable_cores() + 1)))


@contextmanager
def core_slot() -> Iterator[None]:
    """Let in about one thread for each core. More would spend their time passing the interpreter's lock around."""
    queue, slots = _slots.get()
    with queue:  # or a thread that comes straight back would overtake those that wait
        slots.acquire()
    try:
        yield
    finally:
        slots.release()


def map_on_threads(work: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """Like `ThreadPoolExecutor.map`, but on daemon threads, so that the interpreter's exit does not wait for it."""
    waiting = deque(enumerate(items))
    results: dict[int, R] = {}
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


def _close_gate(timeout: float) -> None:
    """Stop new native calls, and wait for those of other threads to end."""
    _gate_lock.acquire()
    deadline = time.monotonic() + timeout
    while _active_threads - {threading.get_ident()} and time.monotonic() < deadline:
        time.sleep(0.001)


def _after_fork_in_child() -> None:
    _active_threads.clear()
    _gate_lock.release()
    for value in _kept_after_fork:
        import ctypes

        ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


@atexit.register
def _before_exit() -> None:
    _exiting.set()
    _close_gate(EXIT_WAIT_S)
    _gate_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _close_gate(FORK_WAIT_S), after_in_parent=_gate_lock.release, after_in_child=_after_fork_in_child
    )
