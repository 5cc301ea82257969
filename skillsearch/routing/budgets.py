"""What one turn may load, and what it has spent."""

import os
import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from skillsearch.errors import InputError, SkillSearchError


class RefusedError(SkillSearchError):
    """A skill that may not be loaded or run. The message is for the model."""


@dataclass(frozen=True)
class Budgets:
    max_loaded_bodies: int
    body_token_budget: int
    per_body_char_limit: int
    body_load_deadline_s: float

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least = 1 if name == "per_body_char_limit" else 0
            if not (isinstance(value, int | float) and value >= least):
                raise InputError(f"{name} must be a number of {least} or more, not {value!r}")


class Turn:
    def __init__(self, budgets: Budgets, routing_id: str | None = None) -> None:
        self.id = routing_id or f"{time.time_ns():x}{os.urandom(6).hex()}"  # in order of time, which suits the log
        self._budgets = budgets
        self._lock = threading.Lock()
        self._tokens: dict[str, dict[Hashable, int]] = {}  # by skill, then by the part of it
        self._seconds = 0.0

    @contextmanager
    def loading(self, name: str, part: Hashable) -> Iterator[None]:
        """Times a load. A part that was loaded before is free."""
        if part in self._tokens.get(name, ()):
            yield
            return
        if self._seconds >= (deadline := self._budgets.body_load_deadline_s):
            raise RefusedError(f"this turn's time budget for loading, {deadline:g} s, is spent (body_load_deadline_s)")
        start = time.perf_counter()
        try:
            yield
        finally:
            with self._lock:
                self._seconds += time.perf_counter() - start

    def charge(self, name: str, part: Hashable, tokens: int) -> bool:
        """Pay for a part of a skill, or refuse it. True if this is the first part of that skill."""
        limit, budget = self._budgets.max_loaded_bodies, self._budgets.body_token_budget
        with self._lock:
            parts = self._tokens.get(name, {})
            if not parts and len(self._tokens) >= limit:
                loaded = ", ".join(self._tokens) or "none"
                raise RefusedError(
                    f"this turn's budget is a limit of {limit} skills (max_loaded_bodies); loaded: {loaded}"
                )
            paid = parts.get(part, 0)
            left = budget + paid - sum(sum(known.values()) for known in self._tokens.values())
            if tokens > left:
                raise RefusedError(
                    f"it takes about {tokens} tokens, and this turn's budget has {left} of {budget} left "
                    "(body_token_budget)"
                )
            self._tokens[name] = {**parts, part: max(tokens, paid)}
            return not parts
