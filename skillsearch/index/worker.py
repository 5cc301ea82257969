"""Background work: one task at a time, which can be told to stop, and which survives neither a fork nor the exit."""

import atexit
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from weakref import WeakSet

from skillsearch._util.process import PerProcess

Work = Callable[[], object]


class _Queue:
    """A worker's state in one process, guarded by `lock`."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.stop = threading.Event()  # replaced when it is set, so that later tasks do not see that
        self.waiting: Work | None = None
        self.is_busy = False
        self.thread: threading.Thread | None = None  # the last one started

    def serve(self) -> None:
        while work := self._take():
            try:
                work()
            except BaseException:  # reported as a thread's own error is, so that the next task still runs
                threading.excepthook(threading.ExceptHookArgs((*sys.exc_info(), self.thread)))

    def _take(self) -> Work | None:
        with self.lock:
            work = self.waiting
            self.waiting = None
            self.is_busy = work is not None
            return work


class Worker:
    """Runs tasks in turn on a daemon thread, which lives only while there is work. A forked child starts idle.

    Closing, or the interpreter's exit, waits up to `close_wait` seconds for a running task. `release` frees what the
    tasks use: it is called after closing, as soon as none is running.
    """

    def __init__(self, name: str, close_wait: float, release: Work = lambda: None) -> None:
        self._name = name
        self._close_wait = close_wait
        self._release = release
        self._queue = PerProcess(_Queue)
        _workers.add(self)

    @property
    def is_busy(self) -> bool:
        return self._queue.get().is_busy

    def stop_signal(self) -> threading.Event:
        """Is set by the next `start`, `stop` or `close`."""
        return self._queue.get().stop

    def submit(self, work: Work) -> None:
        """Run `work` after the running task, in place of any that is waiting."""
        queue = self._queue.get()
        with queue.lock:
            queue.waiting = work
            if not queue.is_busy:
                thread = threading.Thread(target=queue.serve, name=self._name, daemon=True)
                thread.start()
                queue.thread = thread
                queue.is_busy = True

    def start(self, work: Callable[[threading.Event], object]) -> None:
        """Tell the running task to stop, and run `work` after it."""
        with self._queue.get().lock:  # so that no waiter finds the worker idle between the two
            self.stop()
            self.submit(partial(work, self.stop_signal()))

    def stop(self) -> None:
        """Tell the running task to stop, and drop any that is waiting."""
        queue = self._queue.get()
        with queue.lock:
            queue.stop.set()
            queue.stop = threading.Event()
            queue.waiting = None

    def wait(self, timeout: float | None) -> None:
        """Wait until no task is running or waiting."""
        thread = self._queue.get().thread
        if thread:
            thread.join(timeout)

    def close(self) -> None:
        self._begin_closing()
        self._await_closing(time.monotonic())

    def _begin_closing(self) -> None:
        queue = self._queue.get()
        with queue.lock:
            self.stop()
            if queue.is_busy:
                queue.waiting = self._release
                return
        self._release()

    def _await_closing(self, began: float) -> None:
        if self._queue.get().thread is not threading.current_thread():
            self.wait(began + self._close_wait - time.monotonic())


_workers: WeakSet[Worker] = WeakSet()


@atexit.register
def _close_all() -> None:
    """A thread left inside a native library can crash the interpreter's exit."""
    began = time.monotonic()
    workers = list(_workers)
    for worker in workers:
        worker._begin_closing()
    for worker in workers:
        worker._await_closing(began)
