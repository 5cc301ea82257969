"""How long work reports itself: the library prints nothing and calls back instead."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with a stage ("download" in bytes; "read" or "embed" in skills), the amount done and the total."""


def no_progress(stage: str, done: int, total: int) -> None:
    """The default callback."""
