"""The vector side of a service: its background work, and what happens when the embedder or the store fails."""

import atexit
import logging
import math
import threading
import time
from contextlib import suppress
from pathlib import Path
from weakref import WeakSet

from skillsearch._util.process import PerProcess
from skillsearch.embedding.base import Embedder
from skillsearch.embedding.factory import check_spec, default_is_ready, open_embedder
from skillsearch.errors import EmbedderError, SkillSearchError, StoreError, StoreUnavailableError
from skillsearch.index.filling import SMALL_TALK_KEYS, VectorBuilder
from skillsearch.index.snapshot import Snapshot
from skillsearch.ranking.semantic import SemanticIndex
from skillsearch.skill import Progress
from skillsearch.stores.base import VectorStore
from skillsearch.stores.factory import open_store

logger = logging.getLogger(__name__)

RETRY_AFTER_S = 1.0
CLOSE_WAIT_S = 1.2


class _Job:
    """One try at the vectors of one snapshot."""

    def __init__(self, snapshot: Snapshot, catalog: str, embed: bool) -> None:
        self.snapshot, self.catalog, self.embed = snapshot, catalog, embed
        self.meanings: SemanticIndex | None = None
        self.error: Exception | None = None
        self.retry_at = math.inf
        self.stop = threading.Event()
        self.thread: threading.Thread | None = None


class VectorIndex:
    def __init__(self, embedder: str | Embedder, store: str | VectorStore, cache_dir: Path, progress: Progress) -> None:
        if isinstance(embedder, str):
            check_spec(embedder)
        self._embedder, self._cache_dir, self._progress = embedder, cache_dir, progress
        self.store = open_store(store, cache_dir) if isinstance(store, str) else store
        self._owns_store = isinstance(store, str)
        self.filler: VectorBuilder | None = None
        self.embedded = 0
        self._job: _Job | None = None
        self._starting = PerProcess(threading.RLock)
        self._opening = PerProcess(threading.Lock)
        self._logged: str | None = None
        self._thread: threading.Thread | None = None  # the last one started, which ends after all the others
        _indexes.add(self)

    def follow(self, snapshot: Snapshot, catalog: str, embed: bool) -> None:
        """Start on the vectors of `snapshot`, unless they are ready or under way."""
        with self._starting.get():
            last = self._job
            if last and last.snapshot is snapshot and (last.meanings or (last.embed >= embed and _is_running(last))):
                return
            if last:
                last.stop.set()
            self._job = job = _Job(snapshot, catalog, embed)
            if len(snapshot):
                job.thread = threading.Thread(
                    target=self._run, args=(job, self._thread), name="skillsearch-vectors", daemon=True
                )
                job.thread.start()
                self._thread = job.thread

    def wait(self, timeout: float | None) -> None:
        """Wait for the work in hand. Raises if something that the user named cannot work."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while (job := self._started_job()) and job.thread:
            job.thread.join(None if deadline is None else max(deadline - time.monotonic(), 0))
            if job is self._job or (deadline is not None and time.monotonic() >= deadline):
                self._raise_unless_fallback(job.error)
                return

    def is_ready(self, snapshot: Snapshot) -> bool:
        job = self._job
        return job is not None and job.snapshot is snapshot and job.meanings is not None

    def meanings(self, snapshot: Snapshot) -> SemanticIndex | None:
        job = self._job
        if job is None or job.snapshot is not snapshot:
            return None
        if job.meanings is None:
            with self._starting.get():
                if job is self._job and not _is_running(job) and job.meanings is None:
                    lost_in_fork = job.embed and job.thread and not job.error
                    if lost_in_fork or time.monotonic() >= job.retry_at:
                        self.follow(snapshot, job.catalog, job.embed)
                    self._raise_unless_fallback(job.error)
        return job.meanings

    def fail(self, snapshot: Snapshot, error: SkillSearchError) -> None:
        """Take a failure met in a search. Returns if searching by keyword is the remedy."""
        self._raise_unless_fallback(error)
        if (job := self._job) and job.snapshot is snapshot:
            self._record(job, error)

    def prune(self, snapshot: Snapshot) -> int:
        """Remove this embedder's vectors from the store, except those of `snapshot`."""
        filler, prune = self.filler, getattr(self.store, "prune", None)
        if prune is None:
            raise StoreError(f"{type(self.store).__name__} has no prune(space, keep) method")
        if filler is None or not self.is_ready(snapshot):
            raise StoreError("nothing was pruned: that needs at least one skill, and a vector for every skill")
        return int(prune(filler.space, [*snapshot.vector_keys, *SMALL_TALK_KEYS]))

    def close(self, wait: float = CLOSE_WAIT_S) -> None:
        with self._starting.get():
            job, self._job, thread = self._job, None, self._thread
        if job:
            job.stop.set()
        if thread and thread is not threading.current_thread():
            thread.join(wait)
        if thread is None or not thread.is_alive():
            self._release()

    def _started_job(self) -> _Job | None:
        with self._starting.get():  # a thread cannot be joined until `follow` has started it
            return self._job

    def _release(self) -> None:
        filler, self.filler = self.filler, None
        if filler and isinstance(self._embedder, str) and hasattr(filler.embedder, "close"):
            filler.embedder.close()
        if self._owns_store:
            self.store.close()

    def _run(self, job: _Job, before: threading.Thread | None) -> None:
        if before:
            before.join()  # so that an older catalog's matrix never replaces a newer one
        try:
            if not job.stop.is_set() and (filler := self._open(job.embed)):
                job.meanings = filler.meanings(job.snapshot, job.catalog)
                if job.meanings is None and job.embed:
                    job.meanings = _fill(filler, job)
            if job.meanings:
                self._logged = None  # the next outage is news again
        except Exception as error:
            self._record(job, error)
        if self._job is None:  # closed while this batch was running
            self._release()

    def _open(self, download: bool) -> VectorBuilder | None:
        with self._opening.get():
            if self.filler is None:
                embedder = self._embedder
                if embedder == "default" and not download and not default_is_ready(self._cache_dir):
                    return None
                if isinstance(embedder, str):
                    embedder = open_embedder(embedder, self._cache_dir, self._progress, download=download)
                self.filler = VectorBuilder(embedder, self.store, self._cache_dir, self._report)
            return self.filler

    def _report(self, stage: str, done: int, total: int) -> None:
        self.embedded = done
        self._progress(stage, done, total)

    def _record(self, job: _Job, error: Exception) -> None:
        job.error, job.meanings = error, None
        if self._embedder == "default" and isinstance(error, EmbedderError):
            self.filler = None  # the next load opens it anew, which mends a damaged file
        else:
            job.retry_at = time.monotonic() + RETRY_AFTER_S
        if self._falls_back(error) and self._logged != type(error).__name__:
            self._logged = type(error).__name__
            logger.warning("searching by keyword only: %s", error)

    def _falls_back(self, error: Exception) -> bool:
        is_default = self._embedder == "default"
        return isinstance(error, StoreUnavailableError) or (is_default and isinstance(error, EmbedderError))

    def _raise_unless_fallback(self, error: Exception | None) -> None:
        if error and not self._falls_back(error):
            raise error.with_traceback(None)


def _fill(filler: VectorBuilder, job: _Job) -> SemanticIndex | None:
    """Twice if need be: a store that finds itself damaged halfway drops the vectors that it had reported."""
    with suppress(StoreUnavailableError):
        return filler.fill(job.snapshot, job.catalog, job.stop)
    return filler.fill(job.snapshot, job.catalog, job.stop)


def _is_running(job: _Job) -> bool:
    return job.thread is not None and job.thread.is_alive()


_indexes: WeakSet[VectorIndex] = WeakSet()


@atexit.register
def _close_all() -> None:
    """A thread left inside the model's runtime can crash the interpreter's exit."""
    deadline = time.monotonic() + CLOSE_WAIT_S
    for index in list(_indexes):
        index.close(wait=0)
    for index in list(_indexes):
        index.close(wait=max(deadline - time.monotonic(), 0))
