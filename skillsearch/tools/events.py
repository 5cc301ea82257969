"""The events that `@hook` functions listen to. A hook that raises is logged, and stops nothing."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, get_args

from skillsearch.tools.calling import run_async, run_sync

logger = logging.getLogger(__name__)

Event = Literal["routed", "loaded", "tool_called"]
Hook = Callable[[dict[str, Any]], object]

hooks: dict[Event, list[Hook]] = {event: [] for event in get_args(Event)}


def emit(event: Event, **details: object) -> None:
    for hook in hooks[event]:
        with _contained(event):
            run_sync(hook, {"event": event, **details})


async def aemit(event: Event, **details: object) -> None:
    for hook in hooks[event]:
        with _contained(event):
            await run_async(hook, {"event": event, **details})


@contextmanager
def _contained(event: Event) -> Iterator[None]:
    try:
        yield
    except Exception:
        logger.exception("a hook for %r failed", event)
