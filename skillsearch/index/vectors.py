"""The vectors of a service's skills: embedding them in the background, and falling back to keywords on a failure."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from skillsearch._util.files import cache_lock
from skillsearch._util.process import PerProcess
from skillsearch.embedding.base import Closeable, Embedder, Warmable
from skillsearch.embedding.factory import check_spec, open_embedder
from skillsearch.embedding.granite.encoder import default_is_ready, preload_default
from skillsearch.errors import EmbedderError, SkillSearchError, StoreError, StoreUnavailableError
from skillsearch.index.cache import IndexCache
from skillsearch.index.documents import document_text, request_key, vector_key
from skillsearch.index.snapshot import Snapshot
from skillsearch.index.worker import Worker
from skillsearch.ranking.semantic import SAMPLE_TEXTS, SemanticIndex
from skillsearch.skill import Progress
from skillsearch.stores.base import Keys, Prunable, Vectors, VectorSet, VectorStore, batches, open_store
from skillsearch.stores.matrix import ExactMatrix, JoinedSet

logger = logging.getLogger(__name__)

SAMPLE_KEYS = list(map(request_key, SAMPLE_TEXTS))
# Batches grow while they are quick, and stay short enough that closing never waits long for one.
FIRST_BATCH = 16
LARGEST_BATCH = 256
QUICK_BATCH_S = 0.25
KEYS_PER_LOOKUP = 2000
CATCH_UP_S = 1.0  # how long after an edit a search waits for the new vectors
RETRY_AFTER_S = 1.0
CLOSE_WAIT_S = 1.2

ByKey = Mapping[str, Vectors]
Keep = Callable[[ByKey], None]  # is shown every vector that passes to or from the store


class VectorBuilder:
    """Gives every skill of a snapshot a vector, embedding only what no process has embedded before."""

    def __init__(self, embedder: Embedder, store: VectorStore, cache: IndexCache, progress: Progress) -> None:
        self.embedder = embedder
        self.space = embedder.fingerprint
        self._store = store
        self._catalog = cache.folder.name
        self._progress = progress
        self._requests_progress = cache.progress  # `progress` counts the skills that have a vector
        self._lock_path = cache.cache_dir / "locks" / f"embed-{vector_key(self.space)}.lock"
        self._private: ByKey = {}  # the vectors of the last snapshot's private skills

    def select(self, snapshot: Snapshot, held: ByKey) -> SemanticIndex | None:
        """What the ranker needs, if every vector is in the store or `held`."""
        vectors = self._select_rows(snapshot, held)
        if vectors is None:
            return None
        samples = self._select_stored(SAMPLE_KEYS, f"samples {self.space}", held)
        if samples is None:
            return None
        embed_query = partial(_embed_query, self.embedder)
        is_local = getattr(self.embedder, "is_local", False) is True
        return SemanticIndex(embed_query, vectors, samples.vectors(np.arange(len(SAMPLE_KEYS))), self.space, is_local)

    def build(self, snapshot: Snapshot, stop: threading.Event) -> SemanticIndex | None:
        """Embed what is missing, then select. Each batch is stored as it is made, so an interrupted build resumes."""
        every_row = list(range(len(snapshot)))
        in_delta = np.flatnonzero(snapshot.slots >= snapshot.segments[0].size).tolist()
        held: dict[str, Vectors] = {}
        passes: list[tuple[list[int], Keep]] = [
            (in_delta or every_row, lambda _: None),  # after an edit, only the delta segment lacks vectors
            (every_row, held.update),  # succeeds even if the store is deleted or starts afresh meanwhile
        ]
        for rows, keep in passes:
            self._embed_queries(SAMPLE_TEXTS, stop, keep)
            self._embed_skills(snapshot, rows, stop, keep)
            if stop.is_set():
                return None
            semantic = self.select(snapshot, held)
            if semantic:
                self._progress("embed", len(snapshot), len(snapshot))
                return semantic
        raise StoreUnavailableError("the vector store lost vectors that it was just given")

    def embed_requests(self, texts: Sequence[str], stop: threading.Event) -> None:
        """Embed and store those of `texts` that no process has, so that an interrupted run resumes."""
        for number, batch in enumerate(batches(texts, LARGEST_BATCH)):
            self._requests_progress("embed", number * LARGEST_BATCH, len(texts))
            with cache_lock(self._lock_path):
                self._embed_queries(batch, stop, lambda _: None)
            if stop.is_set():
                return
        self._requests_progress("embed", len(texts), len(texts))

    def stored_requests(self, texts: Sequence[str]) -> Iterator[Vectors | None]:
        """The vector of each text, if the store has it and answers."""
        for batch in batches(texts, KEYS_PER_LOOKUP):
            keys = list(map(request_key, batch))
            found: ByKey = {}
            with suppress(StoreUnavailableError):
                found = self._store.get(self.space, keys)
            yield from map(found.get, keys)

    def _select_rows(self, snapshot: Snapshot, held: ByKey) -> VectorSet | None:
        """The store selects only the stored index's rows, which are the same for every service that shares it."""
        keys = snapshot.vector_keys
        if not snapshot.private.any():
            return self._select_stored(Keys(keys), self._catalog, held)
        own_keys = list(Keys(keys[snapshot.private]))
        known = {**self._private, **held}
        if self._missing([key for key in own_keys if key not in known], known.update):
            return None
        matrix = np.array([known[key] for key in own_keys], np.float32)
        self._private = dict(zip(own_keys, matrix, strict=True))  # views, so that each vector is in memory once
        if snapshot.private.all():
            return ExactMatrix(matrix)
        shared = self._select_stored(Keys(keys[~snapshot.private]), self._catalog, held)
        return None if shared is None else JoinedSet(shared, ExactMatrix(matrix), snapshot.private)

    def _select_stored(self, keys: Sequence[str], catalog: str, held: ByKey) -> VectorSet | None:
        selected = self._store.select(self.space, keys, catalog)
        if selected is None and all(key in held for key in keys):
            return ExactMatrix(np.array([held[key] for key in keys], np.float32))
        return selected

    def _embed_queries(self, texts: Sequence[str], stop: threading.Event, keep: Keep) -> None:
        text_of = {request_key(text): text for text in texts}
        missing = self._missing(list(text_of), keep)
        vectors = [_embed_query(self.embedder, text_of[key]) for key in missing if not stop.is_set()]
        if missing and not stop.is_set():
            self._put(missing, np.array(vectors), keep)

    def _embed_skills(self, snapshot: Snapshot, rows: list[int], stop: threading.Event, keep: Keep) -> None:
        row_of = dict(zip(Keys(snapshot.vector_keys[rows]), rows, strict=True))
        missing = self._missing(list(row_of), keep)
        done = 0
        size = FIRST_BATCH
        while done < len(missing) and not stop.is_set():
            self._progress("embed", len(snapshot) - len(missing) + done, len(snapshot))
            batch = missing[done : done + size]
            done += size
            with cache_lock(self._lock_path):
                if stop.is_set():
                    return
                started = time.monotonic()
                keys = self._missing(batch, keep)  # another process may have done some
                if not keys:
                    continue
                texts = [document_text(snapshot.read_skill(row_of[key])) for key in keys]
                self._put(keys, _unit_vectors(partial(self.embedder.embed_documents, texts), len(keys)), keep)
                if time.monotonic() - started < QUICK_BATCH_S * len(keys) / size:
                    size = min(2 * size, LARGEST_BATCH)

    def _missing(self, keys: Sequence[str], keep: Keep) -> list[str]:
        missing = []
        for batch in batches(keys, KEYS_PER_LOOKUP):
            present = self._store.get(self.space, batch)
            keep(present)
            missing += [key for key in batch if key not in present]
        return missing

    def _put(self, keys: list[str], vectors: Vectors, keep: Keep) -> None:
        self._store.put(self.space, keys, vectors)
        keep(dict(zip(keys, vectors, strict=True)))


@dataclass
class _Attempt:
    """What has come of asking for the vectors of one snapshot."""

    snapshot: Snapshot
    embed: bool
    catch_up_until: float = 0.0  # after an edit, searches wait for the vectors until then
    semantic: SemanticIndex | None = None
    error: Exception | None = None
    retry_at: float = 0.0  # it stays so if the work never ends, as a parent's does not in a forked child


class VectorIndex:
    """Keeps the vectors of the newest snapshot ready, in the background.

    A failure of the default embedder, or a store that is down, means keyword search, unless vectors are `required`.
    Any other failure is raised to the caller.
    """

    def __init__(self, embedder: str | Embedder, store: str | VectorStore, cache: IndexCache, required: bool) -> None:
        if isinstance(embedder, str):
            check_spec(embedder)
        self.required = required
        self.embedded = 0
        self._embedder = embedder
        self._is_default = isinstance(embedder, str) and embedder == "default"
        self._store = open_store(store, cache.cache_dir) if isinstance(store, str) else store
        self._owns_store = isinstance(store, str)
        self._cache = cache
        self.builder: VectorBuilder | None = None
        self._attempt: _Attempt | None = None
        self._lock = PerProcess(threading.RLock)  # keeps the attempt and the worker's task in step
        self._worker = Worker("skillsearch-vectors", CLOSE_WAIT_S, self._release)
        self._logged: type[Exception] | None = None

    def preload(self) -> None:
        """Start the model in the background, if that costs no download."""
        if self._is_default:
            preload_default(self._cache.cache_dir)

    def follow(self, snapshot: Snapshot, embed: bool) -> None:
        """Start on the vectors of `snapshot`, unless they are ready or under way."""
        with self._lock.get():
            last = self._attempt
            if last and last.snapshot is snapshot:
                is_under_way = self._worker.is_busy and (last.embed or not embed)
                if is_under_way or last.semantic:
                    return
            attempt = _Attempt(snapshot, embed)
            if last and (last.semantic or time.monotonic() < last.catch_up_until):
                attempt.catch_up_until = time.monotonic() + CATCH_UP_S
            self._attempt = attempt
            if self._needs_work(snapshot):
                self._worker.start(partial(self._run, attempt))
            else:
                self._worker.stop()

    def wait(self, timeout: float | None) -> None:
        """Wait for the current attempt and any that replaces it. Raises its error, unless that means keyword search."""
        with self._lock.get():
            attempt = self._attempt
        if attempt and self._needs_work(attempt.snapshot):
            self._worker.wait(None if timeout == math.inf else timeout)
        latest = self._attempt
        if latest:
            self._raise_unless_fallback(latest.error)

    def is_ready(self, snapshot: Snapshot) -> bool:
        attempt = self._attempt_at(snapshot)
        if attempt is None:
            return False
        if self.required and not len(snapshot):  # there is nothing to embed, but the embedder must have opened
            return not (self._worker.is_busy or attempt.error)
        return attempt.semantic is not None

    def semantic(self, snapshot: Snapshot) -> SemanticIndex | None:
        """The vectors of `snapshot` for a search, or None. Starts a failed attempt again when that is due."""
        attempt = self._attempt_at(snapshot)
        if attempt and attempt.semantic is None:
            self._retry(attempt)
            self.wait(None if self.required else attempt.catch_up_until - time.monotonic())
            attempt = self._attempt_at(snapshot)
        return attempt.semantic if attempt else None

    def warm_up(self, snapshot: Snapshot) -> None:
        """Do now what would slow down the first query."""
        builder = self.builder
        if builder and self.is_ready(snapshot):
            try:
                if isinstance(builder.embedder, Warmable):
                    builder.embedder.warm_up()
                else:
                    _embed_query(builder.embedder, "warm up")
            except SkillSearchError as error:
                self.fail(snapshot, error)

    def fail(self, snapshot: Snapshot, error: SkillSearchError) -> None:
        """Record a failure met in a search, and raise it unless it means keyword search."""
        attempt = self._attempt_at(snapshot)
        if attempt and self._is_recoverable(error):
            self._record(attempt, error)
        self._raise_unless_fallback(error)

    def prune(self, snapshot: Snapshot) -> int:
        """Remove this embedder's vectors from the store, except those of `snapshot`."""
        if not isinstance(self._store, Prunable):
            raise StoreError(f"{type(self._store).__name__} has no prune(space, keep) method")
        builder = self.builder
        if not (builder and len(snapshot) and self.is_ready(snapshot)):
            raise StoreError("nothing was pruned: that needs at least one skill, and a vector for every skill")
        return int(self._store.prune(builder.space, [*Keys(snapshot.vector_keys), *SAMPLE_KEYS]))

    def close(self) -> None:
        with self._lock.get():
            self._attempt = None
        self._worker.close()

    def _attempt_at(self, snapshot: Snapshot) -> _Attempt | None:
        attempt = self._attempt
        return attempt if attempt and attempt.snapshot is snapshot else None

    def _needs_work(self, snapshot: Snapshot) -> bool:
        return len(snapshot) > 0 or self.required

    def _retry(self, attempt: _Attempt) -> None:
        """If the attempt has ended with no vectors, start another when that is due, and raise as `wait` does."""
        with self._lock.get():
            if attempt is not self._attempt or self._worker.is_busy or attempt.semantic or not len(attempt.snapshot):
                return
            if time.monotonic() >= attempt.retry_at:
                self.follow(attempt.snapshot, attempt.embed)
            if not self.required:
                self._raise_unless_fallback(attempt.error)

    def _release(self) -> None:
        builder = self.builder
        self.builder = None
        if builder and isinstance(self._embedder, str) and isinstance(builder.embedder, Closeable):
            builder.embedder.close()
        if self._owns_store:
            self._store.close()

    def _run(self, attempt: _Attempt, stop: threading.Event) -> None:
        snapshot = attempt.snapshot
        try:
            builder = self._open(download=attempt.embed)
            if builder and len(snapshot):
                is_edited = attempt.catch_up_until and len(snapshot.segments) > 1  # so some vectors are missing
                semantic = None if attempt.embed and is_edited else builder.select(snapshot, {})
                if attempt.embed and not semantic:
                    semantic = builder.build(snapshot, stop)
                attempt.semantic = semantic
            if not stop.is_set():
                attempt.retry_at = math.inf
            if attempt.semantic:
                self._logged = None  # so that the next failure is logged again
            elif self.required and len(snapshot) and not attempt.embed:
                raise EmbedderError("some skills have no stored vector; run `skillsearch index`, or call load()")
        except Exception as error:
            self._record(attempt, error)

    def _open(self, download: bool) -> VectorBuilder | None:
        if self.builder is None and (download or not self._is_default or default_is_ready(self._cache.cache_dir)):
            embedder = self._embedder
            if isinstance(embedder, str):
                embedder = open_embedder(embedder, self._cache.cache_dir, self._cache.progress, download=download)
            self.builder = VectorBuilder(embedder, self._store, self._cache, self._report)
        return self.builder

    def _report(self, stage: str, done: int, total: int) -> None:
        self.embedded = done
        self._cache.progress(stage, done, total)

    def _record(self, attempt: _Attempt, error: Exception) -> None:
        attempt.error = error
        attempt.semantic = None
        attempt.catch_up_until = 0
        attempt.retry_at = time.monotonic() + RETRY_AFTER_S
        if self._is_default and isinstance(error, EmbedderError):
            self.builder = None  # opening it anew rebuilds a damaged model
            if not self.required:
                attempt.retry_at = math.inf  # that may take a download, so it is left to the next load
        if self._is_recoverable(error) and not self.required and self._logged is not type(error):
            self._logged = type(error)
            logger.warning("searching by keyword only: %s", error)

    def _is_recoverable(self, error: Exception) -> bool:
        return isinstance(error, StoreUnavailableError) or (self._is_default and isinstance(error, EmbedderError))

    def _raise_unless_fallback(self, error: Exception | None) -> None:
        if error and (self.required or not self._is_recoverable(error)):
            raise error.with_traceback(None)


def _embed_query(embedder: Embedder, text: str) -> Vectors:
    return _unit_vectors(partial(embedder.embed_query, text), 1).ravel()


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
    lengths = np.sqrt((vectors * vectors).sum(axis=1, keepdims=True))
    unit: Vectors = vectors / np.maximum(lengths, np.float32(1e-12))
    return unit
