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
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakKeyDictionary

from skillsearch._util.process import PerProcess, native_call
from skillsearch.errors import InputError, SkillSearchError
from skillsearch.index.cache import IndexCache, LoadResult
from skillsearch.index.snapshot import SkillMap, Snapshot
from skillsearch.ranking.matches import Match
from skillsearch.ranking.semantic import SemanticIndex
from skillsearch.results import Mode, Status
from skillsearch.skill import FileProvider, Notice, Progress, SkillProvider

if TYPE_CHECKING:
    from skillsearch.index.vectors import VectorIndex
    from skillsearch.index.watcher import Watcher

logger = logging.getLogger(__name__)

T = TypeVar("T")

WARMUP_TIMEOUT_S = 10.0
RESCAN_AFTER_S = 1.5
# With more skills or a slower scan, scans run in the background, for at most a share of the time.
MAX_SKILLS_SCANNED_IN_A_CALL, SLOW_SCAN_S, MAX_SCAN_SHARE = 5000, 1.0, 0.05
RELOAD_WAIT_S = 1.0  # calls wait this long for another thread's reload, then answer from the snapshot before


@dataclass
class _FailedToken:
    """Stands for the change token of a provider that raised. All are equal, so an outage causes one scan."""

    error: Exception = field(compare=False)


@dataclass
class _State:
    result: LoadResult
    tokens: list[object]  # the providers' change tokens, from before the scan
    rescan_at: float
    is_costly: bool = False  # to scan
    failure: str | None = None  # of the last reload

    @property
    def rescan_interval(self) -> float:
        return max(RESCAN_AFTER_S, self.result.scan_seconds / MAX_SCAN_SHARE) if self.is_costly else RESCAN_AFTER_S


class LiveIndex:
    """The newest snapshot of some providers, and its vectors. Thread-safe."""

    def __init__(
        self,
        providers: Sequence[SkillProvider],
        cache_dir: Path,
        vectors: "VectorIndex | None",
        progress: Progress,
        watch: bool,
        auto_embed: bool,
    ) -> None:
        self._vectors, self._cache_dir = vectors, cache_dir
        self._cache = IndexCache(providers, cache_dir, progress)
        self._state: _State | None = None
        self._auto_embed = auto_embed
        self._failing: set[int] = set()  # the numbers of the providers whose failure has been logged
        self._closings = 0
        self._lock = PerProcess(threading.RLock)
        self._reload_started = math.inf  # of the one in progress
        self._watcher = PerProcess(self._start_watching) if watch else None
        self._logged: set[Notice] = set()
        self.reserved: list[SkillProvider] = []  # the providers whose skills only an agent's views show
        # What each view sees. It is kept here so that an idle view holds no old snapshot.
        self.views: WeakKeyDictionary[object, SkillMap] = WeakKeyDictionary()

    @property
    def folder(self) -> Path:
        return self._cache.folder

    def add_provider(self, provider: SkillProvider) -> None:
        with self._lock.get():
            self._cache.add_provider(provider)

    def load(self, timeout: float | None, embed: bool = True) -> LoadResult:
        """Scan and update now, then wait up to `timeout` seconds for the vectors."""
        closings = self._closings
        if self._vectors and self._state is None:
            self._vectors.preload()
        with self._lock.get():
            before, result = self._state, self._reload(embed, strict=True).result
            if self._vectors and self._state and before and before.result.snapshot is result.snapshot:
                self._vectors.follow(result.snapshot, result.selection, embed)  # tries again after a failure
        if self._watcher and closings == self._closings:
            self._watcher.get()
        if self._vectors:
            self._vectors.wait(timeout)
        return result

    def warm_up(self) -> None:
        if self._vectors and (state := self._state):
            self._vectors.warm_up(state.result.snapshot)

    def status(self) -> Status:
        state, vectors = self._state, self._vectors
        count = len(state.result.snapshot) if state else 0
        if state and vectors and vectors.is_ready(state.result.snapshot):
            return {"mode": "hybrid", "skills": count, "embedded": count}
        return {"mode": "keyword", "skills": count, "embedded": min(vectors.embedded, count) if vectors else 0}

    def current(self) -> Snapshot:
        """The snapshot to answer from."""
        return self._current().result.snapshot

    def select(self, choose: Callable[[Snapshot], list[T]], row: Callable[[T], int]) -> tuple[Snapshot, list[T]]:
        """What `choose` picks from the snapshot. If a picked skill has changed, it picks again after a reload."""
        while True:
            state = self._current()
            result, chosen = state.result, choose(state.result.snapshot)
            stale = {row(item) for item in chosen if not result.is_current(row(item))}
            if not stale:
                return result.snapshot, chosen
            with self._lock.get():
                if state is not self._state:
                    continue
                if not state.failure:
                    state = self._refresh(state, [*map(result.location, stale)])
            if state.failure:
                return result.snapshot, [item for item in chosen if row(item) not in stale]
            return state.result.snapshot, choose(state.result.snapshot)

    def search(
        self, rank: Callable[[Snapshot, SemanticIndex | None], list[Match]]
    ) -> tuple[Snapshot, list[Match], Mode]:
        """As `select`, for a ranker. It gets the vectors if they are ready, and is run without if they fail."""
        vectors, is_hybrid = self._vectors, False

        def choose(snapshot: Snapshot) -> list[Match]:
            nonlocal is_hybrid
            if vectors and (semantic := vectors.semantic(snapshot)):
                try:
                    matches, is_hybrid = rank(snapshot, semantic), True
                    return matches
                except SkillSearchError as error:
                    vectors.fail(snapshot, error)
            is_hybrid = bool(vectors and vectors.required and not len(snapshot))
            return rank(snapshot, None) if len(snapshot) else []

        snapshot, matches = self.select(choose, lambda match: match.row)
        while vectors and vectors.required and not is_hybrid:  # a reload replaced the snapshot during the wait
            snapshot, matches = self.select(choose, lambda match: match.row)
        return snapshot, matches, "hybrid" if is_hybrid else "keyword"

    def semantic(self, snapshot: Snapshot) -> SemanticIndex | None:
        """The vectors of `snapshot`, if they are ready."""
        return self._vectors.semantic(snapshot) if self._vectors else None

    def prune_vectors(self) -> int:
        if self._vectors is None:
            raise InputError("a keyword-only index has no vectors to prune; use an embedder")
        return self._vectors.prune(self.load(None).snapshot)

    def close(self) -> None:
        self._closings += 1
        self._state, self.views = None, WeakKeyDictionary()
        if self._watcher and (watcher := self._watcher.take()):
            watcher.close()
        if self._vectors:
            self._vectors.close()

    def _current(self) -> _State:
        state = self._state
        if state is None:
            result = self.load(WARMUP_TIMEOUT_S, self._auto_embed)
            return self._state or _State(result, [], 0)  # closed meanwhile
        is_watched = bool(self._watcher and self._watcher.get().is_watching)  # a forked worker starts its own
        if state.tokens == self._tokens():
            if time.monotonic() < state.rescan_at:
                return state
            if is_watched or state.is_costly:
                state.rescan_at = time.monotonic() + state.rescan_interval
                threading.Thread(target=self._refresh_in_background, name="skillsearch-scan", daemon=True).start()
                return state
        lock = self._lock.get()
        reloading_for = max(time.monotonic() - self._reload_started, 0)
        if not lock.acquire(timeout=max(RELOAD_WAIT_S - reloading_for, 0)):
            return state
        try:
            latest = self._state or state
            if latest is self._state and (time.monotonic() >= latest.rescan_at or latest.tokens != self._tokens()):
                return self._refresh(latest)
            return latest
        finally:
            lock.release()

    def _refresh_in_background(self) -> None:
        with self._lock.get(), native_call():  # a fork must not copy the locks that an update holds
            if state := self._state:
                self._refresh(state)

    def _refresh(self, state: _State, suspects: Collection[str] = ()) -> _State:
        """Reload for a caller who did not ask to, so a failure is logged and the last good snapshot stays."""
        closings = self._closings
        try:
            return self._reload(self._auto_embed, suspects)
        except Exception as error:
            failure = str(error) if isinstance(error, SkillSearchError) else repr(error)
            if failure != state.failure:
                logger.warning("cannot reload the skills, so answering from the last good index: %s", failure)
            rescan_at = time.monotonic() + state.rescan_interval
            state = replace(state, tokens=self._tokens(), rescan_at=rescan_at, failure=failure)
            if closings == self._closings:
                self._state = state
            return state

    def _reload(self, embed: bool, suspects: Collection[str] = (), strict: bool = False) -> _State:
        """The caller holds the lock. A provider that cannot be scanned or read is logged, or raised if `strict`."""
        self._reload_started = started = time.monotonic()
        closings, tokens = self._closings, self._tokens()  # first, so that a change during the scan is noticed later
        try:
            result = self._cache.load(suspects)
        finally:
            self._reload_started = math.inf
        if strict and result.failures:
            raise next(iter(result.failures.values()))
        self._log_failures(result, tokens)
        if self.reserved:
            result.snapshot.reserved = result.rows_of(self.reserved)
        last_seconds = last.result.scan_seconds if (last := self._state) else 0
        is_slow = min(result.scan_seconds, last_seconds) > SLOW_SCAN_S  # one slow scan may be a cold disk
        state = _State(result, tokens, started, is_slow or len(result.snapshot) > MAX_SKILLS_SCANNED_IN_A_CALL)
        state.rescan_at += state.rescan_interval
        if closings != self._closings:  # closed meanwhile, so nothing may start
            return state
        if last is None or last.result.snapshot is not result.snapshot:
            self.views = WeakKeyDictionary()
            if self._vectors:
                self._vectors.follow(result.snapshot, result.selection, embed)
        self._state = state
        # With no skill at all, the warnings say why.
        notices = result.problems if len(result.snapshot) else [*result.problems, *result.warnings]
        for notice in notices:
            if notice not in self._logged:
                logger.warning("%s: %s", notice.path, notice.message)
        self._logged = set(notices)
        return state

    def _log_failures(self, result: LoadResult, tokens: list[object]) -> None:
        errors = {number: token.error for number, token in enumerate(tokens) if isinstance(token, _FailedToken)}
        errors.update(result.failures)
        for number in errors.keys() - self._failing:
            name = type(result.providers[number]).__name__
            logger.warning("the provider %s failed, so its skills may be out of date: %r", name, errors[number])
        self._failing = set(errors)

    def _tokens(self) -> list[object]:
        tokens = []
        for provider in self._cache.providers:
            try:
                tokens.append(provider.change_token())
            except Exception as error:
                tokens.append(_FailedToken(error))
        return tokens

    def _start_watching(self) -> "Watcher":
        from skillsearch.index.watcher import Watcher

        return Watcher(self._watch_paths, self._refresh_in_background, self._cache_dir)

    def _watch_paths(self) -> list[Path]:
        watchable = [provider for provider in self._cache.providers if isinstance(provider, FileProvider)]
        return [path for provider in watchable for path in provider.watch_paths()]
