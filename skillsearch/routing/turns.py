"""Which turn a call belongs to."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Generic, TypeVar

from skillsearch.routing.budgets import Budgets, Turn

T = TypeVar("T")
MAX_KEPT_TURNS = 4096
MAX_TURNS_IN_CONTEXT = 16


class Recent(Generic[T]):
    """The newest values by key. Nothing says when a turn is over, so the oldest is dropped."""

    def __init__(self) -> None:
        self._values: OrderedDict[Hashable, T] = OrderedDict()

    def get(self, key: Hashable) -> T | None:
        return self._values.get(key)

    def put(self, key: Hashable, value: T) -> T:
        self._values.pop(key, None)
        self._values[key] = value
        if len(self._values) > MAX_KEPT_TURNS:
            self._values.popitem(last=False)
        return value


# One variable for every router: a context never lets go of a variable, and routers come and go.
_begun_here: ContextVar[tuple[str, ...]] = ContextVar("turns", default=())
_trackers: ContextVar[tuple[tuple["Turns", list[str]], ...]] = ContextVar("trackers", default=())


class Turns:
    """One router's turns."""

    def __init__(self, budgets: Budgets) -> None:
        self._budgets = budgets
        self._turns: Recent[Turn] = Recent()
        self._lock = threading.Lock()
        self.latest: Turn | None = None
        self._unrouted = Turn(budgets)

    def begin(self) -> Turn:
        turn = Turn(self._budgets)
        self.latest = self._turns.put(turn.id, turn)
        _begun_here.set((turn.id, *_begun_here.get()[:MAX_TURNS_IN_CONTEXT]))
        for turns, routing_ids in _trackers.get():
            if turns is self:
                routing_ids.append(turn.id)
        return turn

    def find(self, routing_id: str | None) -> Turn:
        """The named turn, perhaps begun in another process; else the latest of this task or thread, or of all."""
        if routing_id:
            with self._lock:
                return self._turns.get(routing_id) or self._turns.put(routing_id, Turn(self._budgets, routing_id))
        return next(filter(None, map(self._turns.get, _begun_here.get())), None) or self.latest or self._unrouted

    @contextmanager
    def track(self) -> Iterator[list[str]]:
        routing_ids: list[str] = []
        token = _trackers.set((*_trackers.get(), (self, routing_ids)))
        try:
            yield routing_ids
        finally:
            _trackers.reset(token)
