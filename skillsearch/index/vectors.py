"""The vectors of a service's skills: embedding them in the background, and falling back to keywords on a failure."""

import atexit
import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from weakref import WeakSet

import numpy as np

from skillsearch._util.files import cache_lock
from skillsearch._util.process import PerProcess
from skillsearch.embedding.base import Closeable, Embedder, Warmable
from skillsearch.embedding.factory import check_spec, default_is_ready, open_embedder, preload
from skillsearch.errors import EmbedderError, SkillSearchError, StoreError, StoreUnavailableError
from skillsearch.index.cache import Selection
from skillsearch.index.documents import document_text, vector_key
from skillsearch.index.snapshot import Snapshot
from skillsearch.ranking.semantic import SAMPLE_TEXTS, SemanticIndex
from skillsearch.skill import Progress
from skillsearch.stores.base import Keys, Prunable, Vectors, VectorSet, VectorStore, batches
from skillsearch.stores.factory import open_store
from skillsearch.stores.memory import KEYS_PER_LOOKUP, HoldingStore, JoinedSet

logger = logging.getLogger(__name__)

SAMPLE_KEYS = [vector_key(f"query\0{text}") for text in SAMPLE_TEXTS]
# Batches grow while they are quick, and stay short enough that closing never waits long for one.
FIRST_BATCH, LARGEST_BATCH, QUICK_BATCH_S = 16, 256, 0.25
CATCH_UP_S = 1.0  # how long after an edit a search waits for the new vectors
RETRY_AFTER_S = 1.0
CLOSE_WAIT_S = 1.2


class VectorBuilder:
    """Gives every skill of a snapshot a vector, embedding only what no process has embedded before."""

    def __init__(self, embedder: Embedder, store: VectorStore, cache_dir: Path, progress: Progress) -> None:
        self.embedder, self.space = embedder, embedder.fingerprint
        self._store, self._progress = store, progress
        self._private = HoldingStore(store)
        self._cache_dir = cache_dir
        self._lock_path = cache_dir / "locks" / f"embed-{vector_key(self.space)}.lock"

    def select(self, snapshot: Snapshot, selection: Selection) -> SemanticIndex | None:
        """What the ranker needs, if every vector is in the store."""
        vectors = self._select_rows(snapshot, selection)
        samples = None if vectors is None else self._store.select(self.space, SAMPLE_KEYS, f"samples {self.space}")
        if vectors is None or samples is None:
            return None
        embed_query = partial(_embed_query, self.embedder)
        return SemanticIndex(embed_query, vectors, samples.vectors(np.arange(len(SAMPLE_KEYS))), self.space)

    def build(self, snapshot: Snapshot, selection: Selection, stop: threading.Event) -> SemanticIndex | None:
        """Embed what is missing, then select. Each batch is stored as it is made, so an interrupted build resumes."""
        # After an edit only the delta segment lacks vectors, so the first pass asks the store about no others.
        every_row = np.arange(len(snapshot))
        in_delta = every_row[snapshot.slots >= snapshot.segments[0].size]
        # The second keeps what it sees, so it succeeds even if the store is deleted or starts afresh again.
        holding = VectorBuilder(self.embedder, HoldingStore(self._store), self._cache_dir, self._progress)
        for builder, rows in ((self, in_delta if len(in_delta) else every_row), (holding, every_row)):
            builder._embed_samples(stop)
            builder._embed_missing(snapshot, rows.tolist(), stop)
            if stop.is_set():
                return None
            if semantic := builder.select(snapshot, selection):
                self._progress("embed", len(snapshot), len(snapshot))
                return semantic
        raise StoreUnavailableError("the vector store lost vectors that it was just given")

    def _select_rows(self, snapshot: Snapshot, selection: Selection) -> VectorSet | None:
        """The store selects only the stored index's rows, which are the same for every service that shares it."""
        keys = snapshot.vector_keys
        index_key, private = selection
        if not private.any():
            return self._store.select(self.space, Keys(keys), index_key)
        own = self._private.select_only(self.space, list(Keys(keys[private])))
        if own is None or private.all():
            return own
        shared = self._store.select(self.space, Keys(keys[~private]), index_key)
        return None if shared is None else JoinedSet(shared, own, private)

    def _embed_samples(self, stop: threading.Event) -> None:
        if missing := self._missing(SAMPLE_KEYS):
            texts = dict(zip(SAMPLE_KEYS, SAMPLE_TEXTS, strict=True))
            vectors = [_embed_query(self.embedder, texts[key]) for key in missing if not stop.is_set()]
            if not stop.is_set():
                self._store.put(self.space, missing, np.array(vectors))

    def _embed_missing(self, snapshot: Snapshot, rows: list[int], stop: threading.Event) -> None:
        row_of = dict(zip(Keys(snapshot.vector_keys[rows]), rows, strict=True))
        missing, done, size = self._missing([*row_of]), 0, FIRST_BATCH
        while done < len(missing) and not stop.is_set():
            self._progress("embed", len(snapshot) - len(missing) + done, len(snapshot))
            batch, done = missing[done : done + size], done + size
            with cache_lock(self._lock_path):
                started = time.monotonic()
                if not stop.is_set() and (keys := self._missing(batch)):  # another process may have done these
                    texts = [document_text(snapshot.read_skill(row_of[key])) for key in keys]
                    vectors = _unit_vectors(partial(self.embedder.embed_documents, texts), len(keys))
                    self._store.put(self.space, keys, vectors)
                    if time.monotonic() - started < QUICK_BATCH_S * len(keys) / size:
                        size = min(2 * size, LARGEST_BATCH)

    def _missing(self, keys: Sequence[str]) -> list[str]:
        missing = []
        for batch in batches(keys, KEYS_PER_LOOKUP):
            present = self._store.get(self.space, batch)
            missing += [key for key in batch if key not in present]
        return missing


class _Job:
    """One attempt at the vectors of one snapshot."""

    def __init__(self, snapshot: Snapshot, selection: Selection, embed: bool, follows_edit: bool) -> None:
        self.snapshot, self.selection, self.embed, self.follows_edit = snapshot, selection, embed, follows_edit
        self.catch_up_until = time.monotonic() + CATCH_UP_S * follows_edit
        self.semantic: SemanticIndex | None = None
        self.error: Exception | None = None
        self.retry_at = 0.0  # it stays so only in a forked child, where the thread never ends its work
        self.stop = threading.Event()
        self.thread: threading.Thread | None = None

    @property
    def is_running(self) -> bool:
        return self.thread is not None and self.thread.is_alive()


class VectorIndex:
    """Keeps the vectors of the newest snapshot ready, with one background job at a time.

    A failure of the default embedder, or a store that is down, means keyword search, unless vectors are `required`.
    Any other failure is raised to the caller.
    """

    def __init__(
        self, embedder: str | Embedder, store: str | VectorStore, cache_dir: Path, progress: Progress, required: bool
    ) -> None:
        if isinstance(embedder, str):
            check_spec(embedder)
        self.required = required
        self.embedded = 0
        self._embedder, self._cache_dir, self._progress = embedder, cache_dir, progress
        self._is_default = isinstance(embedder, str) and embedder == "default"
        self._store = open_store(store, cache_dir) if isinstance(store, str) else store
        self._owns_store = isinstance(store, str)
        self._builder: VectorBuilder | None = None
        self._job: _Job | None = None
        self._job_lock = PerProcess(threading.RLock)
        self._logged: type[Exception] | None = None
        self._thread: threading.Thread | None = None  # the last one started, which ends after all the others
        _indexes.add(self)

    def preload(self) -> None:
        """Start the model in the background, if that costs no download."""
        preload(self._embedder, self._cache_dir)

    def follow(self, snapshot: Snapshot, selection: Selection, embed: bool) -> None:
        """Start on the vectors of `snapshot`, unless they are ready or under way."""
        with self._job_lock.get():
            last = self._job
            if last and last.snapshot is snapshot and (last.semantic or (last.embed >= embed and last.is_running)):
                return
            if last:
                last.stop.set()
            follows_edit = bool(last and (last.semantic or time.monotonic() < last.catch_up_until))
            self._job = job = _Job(snapshot, selection, embed, follows_edit)
            if len(snapshot) or self.required:
                job.thread = threading.Thread(
                    target=self._run, args=(job, self._thread), name="skillsearch-vectors", daemon=True
                )
                job.thread.start()
                self._thread = job.thread

    def wait(self, timeout: float | None) -> None:
        """Wait for the current job and any that replaces it. Raises its error, unless that means keyword search."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while (job := self._started_job()) and job.thread:
            job.thread.join(None if deadline == math.inf else max(deadline - time.monotonic(), 0))
            if job is self._job or time.monotonic() >= deadline:
                self._raise_unless_fallback(job.error)
                return

    def is_ready(self, snapshot: Snapshot) -> bool:
        job = self._job
        if job is None or job.snapshot is not snapshot:
            return False
        return job.semantic is not None or (self.required and not (len(snapshot) or job.error or job.is_running))

    def semantic(self, snapshot: Snapshot) -> SemanticIndex | None:
        """The vectors of `snapshot` for a search, or None. Starts a failed job again when that is due."""
        job = self._job
        if job and job.snapshot is snapshot and job.semantic is None:
            with self._job_lock.get():
                if job is self._job and len(snapshot) and not job.is_running and job.semantic is None:
                    if time.monotonic() >= job.retry_at:
                        self.follow(snapshot, job.selection, job.embed)
                    if not self.required:
                        self._raise_unless_fallback(job.error)
            self.wait(None if self.required else job.catch_up_until - time.monotonic())
            job = self._job
        return job.semantic if job and job.snapshot is snapshot else None

    def warm_up(self, snapshot: Snapshot) -> None:
        """Do now what would slow down the first query."""
        if self.is_ready(snapshot) and (builder := self._builder):
            try:
                if isinstance(builder.embedder, Warmable):
                    builder.embedder.warm_up()
                else:
                    _embed_query(builder.embedder, "warm up")
            except SkillSearchError as error:
                self.fail(snapshot, error)

    def fail(self, snapshot: Snapshot, error: SkillSearchError) -> None:
        """Record a failure met in a search, and raise it unless it means keyword search."""
        if self._is_recoverable(error) and (job := self._job) and job.snapshot is snapshot:
            self._record(job, error)
        self._raise_unless_fallback(error)

    def prune(self, snapshot: Snapshot) -> int:
        """Remove this embedder's vectors from the store, except those of `snapshot`."""
        if not isinstance(self._store, Prunable):
            raise StoreError(f"{type(self._store).__name__} has no prune(space, keep) method")
        if not ((builder := self._builder) and len(snapshot) and self.is_ready(snapshot)):
            raise StoreError("nothing was pruned: that needs at least one skill, and a vector for every skill")
        return int(self._store.prune(builder.space, [*Keys(snapshot.vector_keys), *SAMPLE_KEYS]))

    def close(self, wait: float = CLOSE_WAIT_S) -> None:
        with self._job_lock.get():
            job, self._job, thread = self._job, None, self._thread
        if job:
            job.stop.set()
        if thread and thread is not threading.current_thread():
            thread.join(wait)
        if thread is None or not thread.is_alive():
            self._release()

    def _started_job(self) -> _Job | None:
        with self._job_lock.get():  # a thread cannot be joined until `follow` has started it
            return self._job

    def _release(self) -> None:
        builder, self._builder = self._builder, None
        if builder and isinstance(self._embedder, str) and isinstance(builder.embedder, Closeable):
            builder.embedder.close()
        if self._owns_store:
            self._store.close()

    def _run(self, job: _Job, before: threading.Thread | None) -> None:
        if before:
            before.join()  # so that the store never ends up with an older snapshot's selection
        try:
            if not job.stop.is_set() and (builder := self._open(job.embed)) and len(job.snapshot):
                if not (job.embed and job.follows_edit and len(job.snapshot.segments) > 1):  # else some are missing
                    job.semantic = builder.select(job.snapshot, job.selection)
                if job.semantic is None and job.embed:
                    job.semantic = builder.build(job.snapshot, job.selection, job.stop)
            job.retry_at = math.inf
            if job.semantic:
                self._logged = None  # so that the next failure is logged again
            elif self.required and len(job.snapshot) and not job.embed:
                raise EmbedderError("some skills have no stored vector; run `skillsearch index`, or call load()")
        except Exception as error:
            self._record(job, error)
        if self._job is None:  # closed while this batch was running
            self._release()

    def _open(self, download: bool) -> VectorBuilder | None:
        if self._builder is None and (download or not self._is_default or default_is_ready(self._cache_dir)):
            embedder = self._embedder
            if isinstance(embedder, str):
                embedder = open_embedder(embedder, self._cache_dir, self._progress, download=download)
            self._builder = VectorBuilder(embedder, self._store, self._cache_dir, self._report)
        return self._builder

    def _report(self, stage: str, done: int, total: int) -> None:
        self.embedded = done
        self._progress(stage, done, total)

    def _record(self, job: _Job, error: Exception) -> None:
        job.error, job.semantic, job.catch_up_until = error, None, 0
        job.retry_at = time.monotonic() + RETRY_AFTER_S
        if self._is_default and isinstance(error, EmbedderError):
            self._builder = None  # opening it anew rebuilds a damaged model
            if not self.required:
                job.retry_at = math.inf  # that may take a download, so it is left to the next load
        if self._is_recoverable(error) and not self.required and self._logged is not type(error):
            self._logged = type(error)
            logger.warning("searching by keyword only: %s", error)

    def _is_recoverable(self, error: Exception) -> bool:
        return isinstance(error, StoreUnavailableError) or (self._is_default and isinstance(error, EmbedderError))

    def _raise_unless_fallback(self, error: Exception | None) -> None:
        if error and (self.required or not self._is_recoverable(error)):
            raise error.with_traceback(None)


def _embed_query(embedder: Embedder, text: str) -> Vectors:
    vector: Vectors = _unit_vectors(partial(embedder.embed_query, text), 1)[0]
    return vector


def _unit_vectors(embed: Callable[[], Vectors], count: int) -> Vectors:
    """Check what an embedder gives, since it may be the user's own."""
    try:
        vectors = np.atleast_2d(np.asarray(embed(), np.float32))
    except SkillSearchError:
        raise
    except Exception as error:
        raise EmbedderError(f"the embedder failed: {error!r}. Mend it, or pass embedder=None.") from error
    if vectors.ndim != 2 or len(vectors) != count or not np.isfinite(vectors).all():
        raise EmbedderError(f"the embedder must give one vector of finite numbers for each of {count} texts")
    unit: Vectors = vectors / np.maximum(np.sqrt((vectors * vectors).sum(axis=1, keepdims=True)), np.float32(1e-12))
    return unit


_indexes: WeakSet[VectorIndex] = WeakSet()


@atexit.register
def _close_all() -> None:
    """A thread left inside the model's runtime can crash the interpreter's exit."""
    deadline = time.monotonic() + CLOSE_WAIT_S
    for index in list(_indexes):
        index.close(wait=0)
    for index in list(_indexes):
        index.close(wait=max(deadline - time.monotonic(), 0))
