"""Turns: what each has spent of its budgets, and which one a call belongs to."""

import threading
import time
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Generic, TypeVar

from skillsearch.errors import InputError, SkillSearchError
from skillsearch.state.usage import new_routing_id

T = TypeVar("T")
MAX_KEPT_TURNS = 4096
MAX_TURNS_IN_CONTEXT = 16


class RefusedError(SkillSearchError):
    """A skill that may not be loaded or run. The message is for the model."""


@dataclass(frozen=True)
class Budgets:
    """What one turn may load. `SkillRouter` describes each."""

    max_loaded_bodies: int
    body_token_budget: int
    per_body_char_limit: int
    body_load_deadline_s: float

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least = 1 if name == "per_body_char_limit" else 0
            if not (isinstance(value, int if least else int | float) and value >= least):
                raise InputError(f"{name} must be a number of {least} or more, not {value!r}")


class RoutedTurn:
    """What the work on one user message has loaded, against its budgets."""

    def __init__(self, budgets: Budgets, routing_id: str | None = None) -> None:
        self.id = routing_id or new_routing_id()
        self._budgets = budgets
        self._lock = threading.Lock()
        self._tokens: dict[str, dict[Hashable, int]] = {}  # by skill, then by the part of it
        self._seconds = 0.0

    @contextmanager
    def loading(self, name: str, part: Hashable) -> Iterator[None]:
        """Time a load, or refuse it once the deadline has passed. A part that was loaded before is free."""
        if part in self._tokens.get(name, ()):
            yield
            return
        deadline = self._budgets.body_load_deadline_s
        if self._seconds >= deadline:
            raise RefusedError(f"this turn's time budget for loading, {deadline:g} s, is spent (body_load_deadline_s)")
        start = time.perf_counter()
        try:
            yield
        finally:
            with self._lock:
                self._seconds += time.perf_counter() - start

    def charge(self, name: str, part: Hashable, tokens: int) -> bool:
        """Count a part of a skill against the budgets, or refuse it. True if this is the first part of that skill."""
        limit = self._budgets.max_loaded_bodies
        budget = self._budgets.body_token_budget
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


class BoundedDict(Generic[T]):
    """The `size` values that were put last. Nothing says when a turn or a conversation is over."""

    def __init__(self, size: int = MAX_KEPT_TURNS) -> None:
        self.size = size
        self._values: OrderedDict[Hashable, T] = OrderedDict()

    def get(self, key: Hashable) -> T | None:
        return self._values.get(key)

    def put(self, key: Hashable, value: T) -> T:
        self._values[key] = value
        with suppress(KeyError):  # another thread may have dropped it
            self._values.move_to_end(key)
        while len(self._values) > self.size:
            self._values.popitem(last=False)
        return value


# Shared by all routers: a context keeps its variables for ever, so one for each router would leak.
_begun_here: ContextVar[tuple[str, ...]] = ContextVar("turns", default=())
_trackers: ContextVar[tuple[tuple["Turns", list[str]], ...]] = ContextVar("trackers", default=())


class Turns:
    """One router's turns. If it `has_tenants`, a call never falls to a turn that another task or thread began."""

    def __init__(self, budgets: Budgets, has_tenants: bool) -> None:
        self._has_tenants = has_tenants
        self._budgets = budgets
        self._turns: BoundedDict[RoutedTurn] = BoundedDict()
        self._lock = threading.Lock()
        self.latest: RoutedTurn | None = None
        self._unrouted = RoutedTurn(budgets)

    def begin(self) -> RoutedTurn:
        turn = RoutedTurn(self._budgets)
        self.latest = self._turns.put(turn.id, turn)
        self.enter(turn.id)
        for turns, routing_ids in _trackers.get():
            if turns is self:
                routing_ids.append(turn.id)
        return turn

    def enter(self, routing_id: str) -> None:
        """Make a turn the latest of this task or thread."""
        _begun_here.set((routing_id, *_begun_here.get()[:MAX_TURNS_IN_CONTEXT]))

    def find(self, routing_id: str | None) -> RoutedTurn:
        """The named turn, perhaps begun in another process; else the latest of this task or thread, or of all."""
        if routing_id:
            with self._lock:
                return self._turns.get(routing_id) or self._turns.put(routing_id, RoutedTurn(self._budgets, routing_id))
        return self.here() or (RoutedTurn(self._budgets) if self._has_tenants else self.latest or self._unrouted)

    def here(self) -> RoutedTurn | None:
        """The latest turn of this task or thread."""
        return next(filter(None, map(self._turns.get, _begun_here.get())), None)

    @contextmanager
    def track(self) -> Iterator[list[str]]:
        routing_ids: list[str] = []
        token = _trackers.set((*_trackers.get(), (self, routing_ids)))
        try:
            yield routing_ids
        finally:
            _trackers.reset(token)
