"""Calling the program's own functions, which may be sync or async: tools' handlers, and the hooks of events."""

import asyncio
import inspect
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, Literal, get_args

logger = logging.getLogger(__name__)

Event = Literal["routed", "loaded", "tool_called"]
Hook = Callable[[dict[str, Any]], object]

hooks: dict[Event, list[Hook]] = {event: [] for event in get_args(Event)}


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
    with ThreadPoolExecutor(1) as thread:  # wait_for makes any awaitable the coroutine that asyncio.run needs
        return thread.submit(copy_context().run, asyncio.run, asyncio.wait_for(result, None)).result()


def emit(event: Event, **details: object) -> None:
    """A hook that raises is logged, and stops nothing."""
    for hook in hooks[event]:
        try:
            run_sync(hook, {"event": event, **details})
        except Exception:
            logger.exception("a hook for %r failed", event)


async def aemit(event: Event, **details: object) -> None:
    for hook in hooks[event]:
        try:
            await run_async(hook, {"event": event, **details})
        except Exception:
            logger.exception("a hook for %r failed", event)
