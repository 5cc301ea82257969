"""Shows a learning service each user turn once, with the skills that were loaded in it, when the turn is over.

A turn that loaded nothing counts against the skills that seem to fit it. So where that is in doubt, it is left out.
"""

import atexit
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from skillsearch._util.process import PerProcess
from skillsearch.errors import SkillSearchError
from skillsearch.routing.turns import MAX_KEPT_TURNS, BoundedDict
from skillsearch.view import SkillView, fit_query, is_learning

logger = logging.getLogger(__name__)

IDLE_S = 30 * 60.0  # after so long without a load or a reply, a turn is over


class Run(NamedTuple):
    """What a framework tells of the turn that it routes. It also tells when that turn ends."""

    key: Hashable = None  # the same for all the agents that work on one message
    reply_ids: Sequence[str] = ()  # of the replies that the message has had, before a handoff or a pause
    has_loaded: bool = False  # in those replies


_run: ContextVar[Run | None] = ContextVar("run", default=None)
_is_unobserved = ContextVar("is_unobserved", default=False)


@contextmanager
def in_run(run: Run) -> Iterator[None]:
    token = _run.set(run)
    try:
        yield
    finally:
        _run.reset(token)


@contextmanager
def unobserved(condition: bool = True) -> Iterator[None]:
    """Leave out this block's turns and loads: a subagent's, say, whose messages a model wrote."""
    token = _is_unobserved.set(condition or _is_unobserved.get())
    try:
        yield
    finally:
        _is_unobserved.reset(token)


@dataclass(eq=False)
class _Turn:
    source: SkillView
    message: str
    history: int  # a hash
    in_own_loop: bool  # so nothing may ever say that it has ended
    is_answered: bool  # as far as can be known
    loaded: set[str] = field(default_factory=set)
    keys: set[Hashable] = field(default_factory=set)  # in `Observer._by_key`
    active_at: float = field(default_factory=time.monotonic)
    needs_load: bool = False  # the lack of one would say nothing
    is_named: bool = False  # by a load, so its task or thread may be working on several turns
    is_retried: bool = False  # a later run has answered the same messages

    @property
    def counts(self) -> bool:
        if self.is_answered:
            return bool(self.loaded) or not self.needs_load
        return bool(self.loaded) and not self.is_retried


class Observer:
    """The turns of this process's learning services. One thread ends the idle ones, and calls `observe`."""

    def __init__(self) -> None:
        from multiprocessing.util import Finalize

        self._changed = threading.Condition()  # guards all that follows
        self._open: dict[_Turn, None] = {}  # the longest idle first
        self._by_key: dict[Hashable, _Turn] = {}
        self._unfollowed: BoundedDict[int] = BoundedDict()  # how many conversations end in each message
        self._ended: deque[_Turn] = deque(maxlen=MAX_KEPT_TURNS)
        self._is_serving = False
        self._observing = threading.RLock()
        self._last_failure = ""
        _made_in[os.getpid()] = self
        Finalize(None, flush, exitpriority=0)  # a multiprocessing worker skips atexit

    def begin(
        self, source: SkillView, routing_id: str, messages: Sequence[str], previous_id: str | None, needs_load: bool
    ) -> None:
        """Open a turn for the last of the user's `messages`. `previous_id` is the task's or thread's turn before."""
        run = _run.get()
        *history, message = messages
        turn = _Turn(source, fit_query(message), hash(tuple(history)), run is None, is_answered=run is None)
        source._index.before_close = partial(flush, _service(turn))
        keys: list[Hashable] = [(_service(turn), turn.message, reply_id) for reply_id in run.reply_ids] if run else []
        if run and run.key:
            keys.append((_service(turn), run.key))
        with self._changed:
            previous = self._by_key.get(previous_id) if turn.in_own_loop else None
            known = next(filter(None, map(self._by_key.get, keys)), None)
            if previous and history and not previous.loaded and _is_same(previous, turn):
                known = previous  # a retry
            if known:
                known.is_answered = turn.is_answered
                turn = known
            elif run and run.has_loaded:  # the process that served those loads observes the turn
                return
            else:
                self._end_earlier(turn, history, previous)
            turn.needs_load |= needs_load
            self._keep(turn, [routing_id, *keys])

    def note_load(self, routing_id: str, name: str, is_named: bool) -> None:
        with self._changed:
            turn = self._by_key.get(routing_id)
            if turn:
                turn.loaded.add(name)
                turn.is_named |= is_named
                self._keep(turn)

    def note_stray_load(self, source: SkillView, latest_id: str, name: str) -> None:
        """A load from a task or thread that began no turn. If several turns are open, it may belong to any."""
        with self._changed:
            turns = [turn for turn in self._open if turn.source is source]
            for turn in turns:
                turn.needs_load = True
            if turns == [self._by_key.get(latest_id)]:
                turns[0].loaded.add(name)

    def note_reply(self, routing_id: str | None, reply_id: str) -> None:
        with self._changed:
            turn = self._by_key.get(routing_id)
            if turn:
                self._keep(turn, [(_service(turn), turn.message, reply_id)] if reply_id else [])

    def end(self, routing_id: str | None, may_go_on: bool = False) -> None:
        """The model has answered. If another agent `may_go_on`, the turn ends as one of a program's own loop does."""
        with self._changed:
            turn = self._by_key.get(routing_id)
            if turn is None:
                return
            turn.is_answered = True
            for other in self._open:
                other.is_retried |= _is_same(other, turn)
            if not may_go_on:
                self._release([turn])

    def flush(self, service: int | None = None) -> None:
        """End the turns of one service, or of all, and wait until they have been observed."""
        with self._changed:
            self._release([turn for turn in self._open if service in (None, _service(turn))])
        self._observe_ended()

    def _end_earlier(self, turn: _Turn, history: Sequence[str], previous: _Turn | None) -> None:
        """End the turns that a new one shows to be over."""
        # Loads that name no turn will go to the new one.
        may_be_over = previous and previous.in_own_loop and previous.loaded
        if previous and may_be_over and (not previous.is_named or _is_same(previous, turn)):
            self._release([previous])
        # Anybody can type the same words, so wait until every conversation that ended in them has gone on.
        last = fit_query(history[-1]) if history else None
        if last is not None and self._count_unfollowed(turn, last, -1) == 0:
            followed = [other for other in self._open if other.message == last and _service(other) == _service(turn)]
            self._release([other for other in followed if other.is_answered])
        self._count_unfollowed(turn, turn.message, 1)

    def _count_unfollowed(self, turn: _Turn, message: str, change: int) -> int:
        key = (_service(turn), hash(message))
        count = (self._unfollowed.get(key) or 0) + change
        self._unfollowed.put(key, max(count, 0))
        return count

    def _keep(self, turn: _Turn, keys: Sequence[Hashable] = ()) -> None:
        turn.active_at = time.monotonic()
        turn.keys.update(keys)
        self._by_key.update(dict.fromkeys(keys, turn))
        self._open.pop(turn, None)
        self._open[turn] = None
        if len(self._open) > MAX_KEPT_TURNS:
            oldest = next(iter(self._open))
            oldest.needs_load = True
            self._release([oldest])
        if not self._is_serving:
            threading.Thread(target=self._serve, name="skillsearch-observe", daemon=True).start()
            self._is_serving = True

    def _release(self, turns: Sequence[_Turn]) -> None:
        for turn in turns:
            del self._open[turn]
            for key in turn.keys:
                if self._by_key.get(key) is turn:
                    del self._by_key[key]
            if turn.counts:
                self._ended.append(turn)
            self._changed.notify()

    def _serve(self) -> None:
        while self._wait_for_ended():
            self._observe_ended()

    def _wait_for_ended(self) -> bool:
        """False once there is no turn to wait for."""
        with self._changed:
            while self._open and not self._ended:
                time_left = next(iter(self._open)).active_at + IDLE_S - time.monotonic()
                if time_left > 0:
                    self._changed.wait(time_left)
                else:
                    self._release([next(iter(self._open))])
            self._is_serving = bool(self._ended)
            return self._is_serving

    def _observe_ended(self) -> None:
        with self._observing:
            with self._changed:
                turns = list(self._ended)
                self._ended.clear()
            failed = set()  # a locked store would make each of its turns wait as long
            for turn in turns:
                if _service(turn) not in failed and not self._observe(turn):
                    failed.add(_service(turn))

    def _observe(self, turn: _Turn) -> bool:
        try:
            turn.source.observe(turn.message, sorted(turn.loaded))
        except Exception as error:
            if str(error) != self._last_failure:
                is_unexpected = not isinstance(error, SkillSearchError)
                logger.warning("turns are not being remembered: %s", error, exc_info=is_unexpected)
            self._last_failure = str(error)
            return False
        return True


_observer = PerProcess(Observer)
_made_in: dict[int, Observer] = {}  # by process


def observer_of(view: SkillView) -> Observer | None:
    """None if the view's service does not learn, and in an `unobserved` block."""
    return _observer.get() if is_learning(view) and not _is_unobserved.get() else None


def note_reply(routing_id: str | None, reply_id: str) -> None:
    if observer := _made_in.get(os.getpid()):
        observer.note_reply(routing_id, reply_id)


def end_turn(routing_id: str | None, may_go_on: bool = False) -> None:
    """See `Observer.end`. A turn that is not being observed is ignored."""
    if observer := _made_in.get(os.getpid()):
        observer.end(routing_id, may_go_on)


@atexit.register
def flush(service: int | None = None) -> None:
    """See `Observer.flush`."""
    if observer := _made_in.get(os.getpid()):
        observer.flush(service)


def _service(turn: _Turn) -> int:
    """The same for all the views of a service."""
    return id(turn.source._index)


def _is_same(one: _Turn, other: _Turn) -> bool:
    return one.message == other.message and one.history == other.history and _service(one) == _service(other)
