"""Holds a fork back while one of our threads has a lock of Python's own, which the child would wait on for ever."""

import os
import sys
import threading
import time
from functools import cached_property
from traceback import walk_stack
from types import CodeType

THREAD_PREFIX = "skillsearch-"
LONGEST_WAIT_S = 30


def _wait_for_threads() -> None:
    deadline = time.monotonic() + LONGEST_WAIT_S
    while any(map(_holds_lock, _running_code())) and time.monotonic() < deadline:
        time.sleep(0.005)


def _running_code() -> list[CodeType]:
    ours = {thread.ident for thread in threading.enumerate() if thread.name.startswith(THREAD_PREFIX)}
    tops = [top for ident, top in sys._current_frames().items() if ident in ours and ident != threading.get_ident()]
    return [frame.f_code for top in tops for frame, _ in walk_stack(top)]


def _holds_lock(code: CodeType) -> bool:
    """An import locks its module, and in Python 3.11 a cached property locks its class."""
    return code.co_filename.startswith("<frozen importlib") or code is cached_property.__get__.__code__


# Hooks run in reverse order. This one is registered early, so that no hook after it lets our threads run on.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_wait_for_threads)
