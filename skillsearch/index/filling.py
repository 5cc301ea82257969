"""Gives every skill of a snapshot a vector, embedding only what no process has embedded before."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from skillsearch._util.files import cache_lock
from skillsearch.embedding.base import Embedder
from skillsearch.errors import EmbedderError, SkillSearchError, StoreUnavailableError
from skillsearch.index.documents import document_text, vector_key
from skillsearch.index.snapshot import Snapshot
from skillsearch.ranking.semantic import SMALL_TALK, SemanticIndex
from skillsearch.skill import Progress
from skillsearch.stores.base import Vectors, VectorStore

SMALL_TALK_KEYS = [vector_key(f"query\0{text}") for text in SMALL_TALK]
# Batches grow while they are quick, and stay short enough that closing never waits long for one.
FIRST_BATCH, LARGEST_BATCH, QUICK_BATCH_S = 16, 256, 0.25


class VectorBuilder:
    def __init__(self, embedder: Embedder, store: VectorStore, cache_dir: Path, progress: Progress) -> None:
        self.embedder = embedder
        self.space = embedder.fingerprint
        self._store, self._progress = store, progress
        self._lock_path = cache_dir / "locks" / f"embed-{vector_key(self.space)}.lock"

    def meanings(self, snapshot: Snapshot, catalog: str) -> SemanticIndex | None:
        """What the ranker needs, if every skill has its vector."""
        vectors = self._store.select(self.space, snapshot.vector_keys, catalog)
        if vectors is None:
            return None
        small_talk = self._store.select(self.space, SMALL_TALK_KEYS, f"small talk {self.space}")
        if small_talk is None:
            return None
        return SemanticIndex(self.embed_query, vectors, small_talk.vectors(np.arange(len(SMALL_TALK))))

    def fill(self, snapshot: Snapshot, catalog: str, stop: threading.Event) -> SemanticIndex | None:
        """Embed what is missing. Each batch is stored as it is made, so an interrupted run resumes."""
        for key in self._missing(SMALL_TALK_KEYS):
            if not stop.is_set():
                self._store.put(self.space, [key], self.embed_query(SMALL_TALK[SMALL_TALK_KEYS.index(key)])[None])
        rows = {key: row for row, key in enumerate(snapshot.vector_keys)}
        missing = self._missing(list(rows))
        size = FIRST_BATCH
        while missing and not stop.is_set():
            self._progress("embed", len(rows) - len(missing), len(rows))
            batch, missing = missing[:size], missing[size:]
            with cache_lock(self._lock_path):
                started = time.monotonic()
                if keys := self._missing(batch):  # another process may have taken its turn at these
                    texts = [document_text(snapshot.skill(rows[key])) for key in keys]
                    vectors = _unit_vectors(partial(self.embedder.embed_documents, texts), len(keys))
                    self._store.put(self.space, keys, vectors)
                    if time.monotonic() - started < QUICK_BATCH_S * len(keys) / size:
                        size = min(2 * size, LARGEST_BATCH)
        if stop.is_set():
            return None
        self._progress("embed", len(rows), len(rows))
        if meanings := self.meanings(snapshot, catalog):
            return meanings
        raise StoreUnavailableError("the vector store lost vectors that it was just given")

    def embed_query(self, text: str) -> Vectors:
        vector: Vectors = _unit_vectors(partial(self.embedder.embed_query, text), 1)[0]
        return vector

    def _missing(self, keys: Sequence[str]) -> list[str]:
        present = self._store.get(self.space, keys)
        return [key for key in keys if key not in present]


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
