"""Reports what a router does: as OpenTelemetry spans if that package is installed, and in the DEBUG log."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

logger = logging.getLogger(__name__)


@contextmanager
def traced(name: str, **facts: object) -> Iterator[dict[str, Any]]:
    """Yield `facts`, to add to. None may hold a user's text, so of an error only the class is reported."""
    with ExitStack() as stack:
        tracer = _tracer()
        span = tracer and stack.enter_context(
            tracer.start_as_current_span(f"skillsearch.{name}", record_exception=False, set_status_on_exception=False)
        )
        try:
            yield facts
        except Exception as error:
            facts["error"] = type(error).__name__
            raise
        finally:
            known = {key: value for key, value in facts.items() if value is not None}
            logger.debug("%s: %s", name, known)
            if span:
                span.set_attributes({f"skillsearch.{key}": value for key, value in known.items()})


@cache
def _tracer() -> Any:
    try:
        from opentelemetry import trace
    except ImportError:
        return None
    return trace.get_tracer("skillsearch")
