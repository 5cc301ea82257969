"""Calling a function that may be sync or async, from code that may be either."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any


async def run_async(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A sync function runs on a worker thread, so that it never blocks the loop."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    result = await asyncio.to_thread(function, *args, **kwargs)
    return await result if inspect.isawaitable(result) else result


def run_sync(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """An async function gets a loop on a thread of its own, since this thread may be running one."""
    result = function(*args, **kwargs)
    if not inspect.isawaitable(result):
        return result
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(copy_context().run, asyncio.run, _finish(result)).result()


async def _finish(result: Awaitable[Any]) -> Any:
    return await result
