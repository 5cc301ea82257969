"""The index of a running service: which snapshot is current, and when it is loaded again."""

import logging
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from skillsearch._util.process import PerProcess
from skillsearch.errors import InputError, SkillFileError, SkillSearchError
from skillsearch.index import forking  # noqa: F401  # for its fork hook
from skillsearch.index.cache import IndexCache, Update
from skillsearch.index.snapshot import Snapshot
from skillsearch.ranking.semantic import SemanticIndex
from skillsearch.skill import Notice, Progress, SkillProvider

if TYPE_CHECKING:
    from skillsearch.index.vectors import VectorIndex
    from skillsearch.index.watcher import Watcher

logger = logging.getLogger(__name__)

WARMUP_TIMEOUT_S = 10.0
CATCH_UP_TIMEOUT_S = 1.0  # for the vectors of the few skills that appeared since the last call


class _Loaded(NamedTuple):
    snapshot: Snapshot
    stored: IndexCache
    tokens: list[object]


class LiveIndex:
    def __init__(
        self,
        providers: Sequence[SkillProvider],
        cache_dir: Path,
        vectors: "VectorIndex | None",
        progress: Progress,
        watch: bool,
    ) -> None:
        self.vectors = vectors
        self._cache_dir, self._progress = cache_dir, progress
        self.stored = IndexCache(providers, cache_dir, progress)
        self.loaded: _Loaded | None = None
        self._embed = True
        self._closings = 0
        self._loading = PerProcess(threading.RLock)
        self._watcher = PerProcess(self._start_watching) if watch else None
        self._logged: set[Notice] = set()

    def add_provider(self, provider: SkillProvider) -> None:
        with self._loading.get():
            if all(known.key != provider.key for known in self.stored.providers):
                self.stored = IndexCache([*self.stored.providers, provider], self._cache_dir, self._progress)

    def load(self, timeout: float | None, embed: bool = True) -> Update:
        self._embed = embed
        update = self._reload()
        if self._watcher:
            self._watcher.get()
        if self.vectors:
            self.vectors.wait(timeout)
        return update

    def current(self) -> Snapshot:
        """The snapshot to answer from. While another thread loads, that is the one before."""
        loaded = self.loaded
        if loaded is None:
            return self.load(WARMUP_TIMEOUT_S).snapshot
        if self._watcher:
            self._watcher.get()  # a forked worker starts its own
        if loaded.tokens == self._tokens() or not self._loading.get().acquire(blocking=False):
            return loaded.snapshot
        try:
            was_hybrid = self.vectors and self.vectors.is_ready(loaded.snapshot)
            snapshot = self._reload().snapshot
        except SkillSearchError as error:
            logger.warning("answering from the last good index: %s", error)
            self.loaded = loaded._replace(tokens=self._tokens())
            return loaded.snapshot
        finally:
            self._loading.get().release()
        if self.vectors and was_hybrid:
            self.vectors.wait(CATCH_UP_TIMEOUT_S)
        return snapshot

    def current_for(self, name: str) -> Snapshot:
        """A snapshot in which that skill, if there is one, is as its provider has it now."""
        self.current()
        if loaded := self.loaded:
            row = loaded.snapshot.row(name)
            if row is None:
                return loaded.snapshot
            provider, location, revision = loaded.snapshot.origin(row)
            try:
                if loaded.stored.providers[provider].read(location, revision) is None:
                    return loaded.snapshot
            except SkillFileError:
                pass
        return self._reload().snapshot

    def meanings(self, snapshot: Snapshot) -> SemanticIndex | None:
        return self.vectors.meanings(snapshot) if self.vectors else None

    def prune_vectors(self) -> int:
        if self.vectors is None:
            raise InputError("a keyword-only index has no vectors to prune; use an embedder")
        return self.vectors.prune(self.load(None).snapshot)

    def close(self) -> None:
        self._closings += 1
        if self._watcher and (watcher := self._watcher.take()):
            watcher.close()
        self.loaded = None
        if self.vectors:
            self.vectors.close()

    def _reload(self) -> Update:
        with self._loading.get():
            closings, tokens = self._closings, self._tokens()  # first, so that a change during the scan is met again
            update = self.stored.update()
            if closings != self._closings:  # closed meanwhile, so nothing may start
                return update
            if self.vectors:
                self.vectors.follow(update.snapshot, self.stored.key, self._embed)
            self.loaded = _Loaded(update.snapshot, self.stored, tokens)
            # With no skill at all, the warnings say why.
            notices = update.problems if len(update.snapshot) else [*update.problems, *update.warnings]
            for notice in notices:
                if notice not in self._logged:
                    logger.warning("%s: %s", notice.path, notice.message)
            self._logged = set(notices)
            return update

    def _tokens(self) -> list[object]:
        return [provider.change_token() for provider in self.stored.providers]

    def _start_watching(self) -> "Watcher":
        from skillsearch.index.watcher import Watcher

        return Watcher(self._watch_paths, self._reload, self._cache_dir)

    def _watch_paths(self) -> list[Path]:
        return [path for provider in self.stored.providers for path in getattr(provider, "watch_paths", list)()]
