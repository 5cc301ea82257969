"""The index of a running service: which snapshot answers a call, and when the providers are scanned again.

Three things keep answers fresh. Each call asks the providers for their change tokens. Each skill that a call returns is
checked against its provider. And a call scans everything again if the last scan is too old; a large, slow or watched
index does that in the background.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakKeyDictionary

from skillsearch._util.process import PerProcess, native_call
from skillsearch.errors import SkillSearchError
from skillsearch.index.cache import IndexCache, LoadResult
from skillsearch.index.examples import ExampleIndex
from skillsearch.index.providers import GuardedProvider, unguarded
from skillsearch.index.snapshot import Origin, SkillMap, Snapshot
from skillsearch.index.worker import Worker
from skillsearch.ranking.lexical import Visible
from skillsearch.ranking.matches import Match
from skillsearch.ranking.ranker import Ranker
from skillsearch.ranking.semantic import SemanticIndex
from skillsearch.results import Mode, Status
from skillsearch.skill import FileProvider, Notice, SkillProvider

if TYPE_CHECKING:
    from skillsearch.index.remembered import RememberedTurns
    from skillsearch.index.vectors import VectorIndex
    from skillsearch.index.watcher import Watcher

logger = logging.getLogger(__name__)

T = TypeVar("T")

WARMUP_TIMEOUT_S = 10.0
RESCAN_AFTER_S = 1.5
# With more skills or a slower scan, scans run in the background, for at most a share of the time.
MAX_SKILLS_SCANNED_IN_A_CALL = 5000
SLOW_SCAN_S = 1.0
MAX_SCAN_SHARE = 0.05
RELOAD_WAIT_S = 1.0  # calls wait this long for another thread's reload, then answer from the snapshot before


@dataclass
class _State:
    result: LoadResult
    tokens: list[object]  # the providers' change tokens, from before the scan
    rescan_at: float
    rescan_interval: float = RESCAN_AFTER_S
    is_costly: bool = False  # to scan
    failure: str | None = None  # of the last reload


class LiveIndex:
    """The newest snapshot of some providers, and its vectors. Thread-safe."""

    def __init__(
        self,
        cache: IndexCache,
        vectors: "VectorIndex | None",
        watch: bool,
        auto_embed: bool,
        example_files: Sequence[Path] = (),
        remembered: "RememberedTurns | None" = None,
    ) -> None:
        self.cache = cache
        self.examples = ExampleIndex(example_files, cache, vectors)
        self.remembered = remembered
        self.before_close: Callable[[], None] = lambda: None  # ends the routers' open turns
        self.vectors = vectors
        self._auto_embed = auto_embed
        self._state: _State | None = None
        self._lock = PerProcess(threading.RLock)  # held for a reload
        self._reload_started = math.inf  # of the one in progress
        # Only `close` stops it, so its stop signal tells any thread that the index was closed meanwhile.
        self._scanner = Worker("skillsearch-scan", close_wait=0)
        self._watcher = PerProcess(self._start_watching) if watch else None
        self._logged: set[Notice] = set()
        # What each view sees. It is kept here so that an idle view holds no old snapshot.
        self.views: WeakKeyDictionary[object, SkillMap] = WeakKeyDictionary()

    def add_provider(self, provider: SkillProvider, origin: Origin = Origin.PRIVATE) -> None:
        with self._lock.get():
            self.cache.add_provider(provider, origin)

    def load(self, timeout: float | None, embed: bool = True) -> LoadResult:
        """Scan and update now, then wait up to `timeout` seconds for the vectors."""
        closed = self._scanner.stop_signal()
        if self.vectors and self._state is None:
            self.vectors.preload()
        with self._lock.get():
            before = self._state
            result = self._reload(embed, strict=True).result
            if self.vectors and self._state and before and before.result.snapshot is result.snapshot:
                self.vectors.follow(result.snapshot, embed)  # tries again after a failure
        if self._watcher and not closed.is_set():
            self._watcher.get()
        started = time.monotonic()
        if self.vectors:
            self.vectors.wait(timeout)
        if not closed.is_set():
            time_left = None if timeout in (None, math.inf) else started + (timeout or 0) - time.monotonic()
            is_ready = self.vectors and self.vectors.is_ready(result.snapshot)
            self.examples.load(result.snapshot, self.semantic(result.snapshot) if is_ready else None, embed, time_left)
        return result

    def warm_up(self) -> None:
        state = self._state
        if state and self.vectors:
            self.vectors.warm_up(state.result.snapshot)

    def status(self) -> Status:
        state = self._state
        if state is None:
            return {"mode": "keyword", "skills": 0, "embedded": 0}
        count = len(state.result.snapshot)
        if self.vectors and self.vectors.is_ready(state.result.snapshot):
            return {"mode": "hybrid", "skills": count, "embedded": count}
        embedded = self.vectors.embedded if self.vectors else 0
        return {"mode": "keyword", "skills": count, "embedded": min(embedded, count)}

    def current(self) -> Snapshot:
        """The snapshot to answer from."""
        return self._current().result.snapshot

    def select(self, choose: Callable[[Snapshot], list[T]], row: Callable[[T], int]) -> tuple[Snapshot, list[T]]:
        """What `choose` picks from the snapshot. If a picked skill has changed, it picks again after a reload."""
        while True:
            state = self._current()
            result = state.result
            chosen = choose(result.snapshot)
            stale = {row(item) for item in chosen if not result.is_current(row(item))}
            if not stale:
                return result.snapshot, chosen
            with self._lock.get():
                if state is not self._state:
                    continue
                if not state.failure:
                    state = self._refresh(state, [result.location(stale_row) for stale_row in stale])
            if state.failure:
                return result.snapshot, [item for item in chosen if row(item) not in stale]
            return state.result.snapshot, choose(state.result.snapshot)

    def search(
        self, rank: Callable[[Snapshot, SemanticIndex | None], list[Match]]
    ) -> tuple[Snapshot, list[Match], Mode]:
        """As `select`, for a ranker. It gets the vectors if they are ready, and is run without if they fail."""
        vectors = self.vectors
        is_required = bool(vectors and vectors.required)
        is_hybrid = False

        def choose(snapshot: Snapshot) -> list[Match]:
            nonlocal is_hybrid
            semantic = self.semantic(snapshot)
            if vectors and semantic:
                try:
                    is_hybrid = True
                    return rank(snapshot, semantic)
                except SkillSearchError as error:
                    vectors.fail(snapshot, error)
            is_hybrid = is_required and not len(snapshot)
            return rank(snapshot, None) if len(snapshot) else []

        while True:
            snapshot, matches = self.select(choose, lambda match: match.row)
            if is_hybrid or not is_required:  # otherwise a reload replaced the snapshot during the wait
                return snapshot, matches, "hybrid" if is_hybrid else "keyword"

    def ranker(self, snapshot: Snapshot, semantic: SemanticIndex | None, visible: Visible, top_k: int) -> Ranker:
        examples = self.examples.current(snapshot, semantic, self._auto_embed)
        use = self.remembered.current(snapshot, semantic) if self.remembered else None
        return Ranker(snapshot.lexicon, semantic, visible, top_k, examples, use)

    def semantic(self, snapshot: Snapshot) -> SemanticIndex | None:
        """The vectors of `snapshot`, if they are ready."""
        return self.vectors.semantic(snapshot) if self.vectors else None

    def close(self) -> None:
        self.before_close()
        self._scanner.close()
        self.examples.close()
        self._state = None
        self.views = WeakKeyDictionary()
        if self._watcher and (watcher := self._watcher.take()):
            watcher.close()
        if self.vectors:
            self.vectors.close()

    def _current(self) -> _State:
        state = self._state
        if state is None:
            result = self.load(WARMUP_TIMEOUT_S, self._auto_embed)
            return self._state or _State(result, [], 0)  # closed meanwhile
        is_watched = self._watcher and self._watcher.get().is_watching  # a forked worker starts its own
        if state.tokens == self._tokens():
            if time.monotonic() < state.rescan_at:
                return state
            if is_watched or state.is_costly:
                state.rescan_at = time.monotonic() + state.rescan_interval
                self._scanner.submit(self._refresh_in_background)
                return state
        return self._refresh_in_call(state)

    def _refresh_in_call(self, state: _State) -> _State:
        """Reload, unless another thread has just done so, or is taking long over it."""
        lock = self._lock.get()
        reloading_for = max(time.monotonic() - self._reload_started, 0)
        if not lock.acquire(timeout=max(RELOAD_WAIT_S - reloading_for, 0)):
            return state
        try:
            latest = self._state
            if latest is None:  # closed meanwhile
                return state
            if time.monotonic() >= latest.rescan_at or latest.tokens != self._tokens():
                return self._refresh(latest)
            return latest
        finally:
            lock.release()

    def _refresh_in_background(self) -> None:
        with self._lock.get(), native_call():  # a fork must not copy the locks that an update holds
            state = self._state
            if state:
                self._refresh(state)

    def _refresh(self, state: _State, suspects: Collection[str] = ()) -> _State:
        """Reload for a caller who did not ask to, so a failure is logged and the last good snapshot stays."""
        closed = self._scanner.stop_signal()
        try:
            return self._reload(self._auto_embed, suspects)
        except Exception as error:
            failure = str(error) if isinstance(error, SkillSearchError) else repr(error)
            if failure != state.failure:
                logger.warning("cannot reload the skills, so answering from the last good index: %s", failure)
            rescan_at = time.monotonic() + state.rescan_interval
            state = replace(state, tokens=self._tokens(), rescan_at=rescan_at, failure=failure)
            if not closed.is_set():
                self._state = state
            return state

    def _reload(self, embed: bool, suspects: Collection[str] = (), strict: bool = False) -> _State:
        """The caller holds the lock. A provider that cannot be scanned or read is logged, or raised if `strict`."""
        closed = self._scanner.stop_signal()
        started = time.monotonic()
        self._reload_started = started
        try:
            tokens = self._tokens()  # first, so that a change during the scan is noticed later
            result = self.cache.load(suspects)
        finally:
            self._reload_started = math.inf
        if strict and result.failures:
            raise next(iter(result.failures.values()))
        for provider in self.cache.providers:
            if isinstance(provider, GuardedProvider):
                provider.log_failure()
        last = self._state
        # One slow scan may be a cold disk.
        is_slow = last is not None and min(result.scan_seconds, last.result.scan_seconds) > SLOW_SCAN_S
        is_costly = is_slow or len(result.snapshot) > MAX_SKILLS_SCANNED_IN_A_CALL
        interval = max(RESCAN_AFTER_S, result.scan_seconds / MAX_SCAN_SHARE) if is_costly else RESCAN_AFTER_S
        state = _State(result, tokens, started + interval, interval, is_costly)
        if closed.is_set():  # nothing may start
            return state
        if last is None or last.result.snapshot is not result.snapshot:
            self.views = WeakKeyDictionary()
            if self.vectors:
                self.vectors.follow(result.snapshot, embed)
        self._state = state
        self._log_notices(result)
        return state

    def _log_notices(self, result: LoadResult) -> None:
        # With no skill, the warnings say why.
        notices = result.problems if len(result.snapshot) else result.problems + result.warnings
        for notice in notices:
            if notice not in self._logged:
                logger.warning("%s: %s", notice.path, notice.message)
        self._logged = set(notices)

    def _tokens(self) -> list[object]:
        return [provider.change_token() for provider in self.cache.providers]

    def _start_watching(self) -> "Watcher":
        from skillsearch.index.watcher import Watcher

        return Watcher(self._watch_paths, self._refresh_in_background, self.cache.cache_dir)

    def _watch_paths(self) -> list[Path]:
        providers = map(unguarded, self.cache.providers)
        return [path for each in providers if isinstance(each, FileProvider) for path in each.watch_paths()]
