"""Vectors in Chroma: one collection for each space, shared by every index, each of which searches its own keys."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skillsearch.errors import StoreUnavailableError
from skillsearch.stores.base import Rows, Vectors, VectorSet, batches, safe_name

MAX_REQUEST_BYTES = 900_000  # under the 1 MB that proxies commonly allow
BYTES_PER_NUMBER = 25  # the most that JSON takes, with separators
BYTES_PER_KEY = 45
KEYS_PER_CALL = MAX_REQUEST_BYTES // BYTES_PER_KEY  # also under the 32,766 at which Chroma's SQL fails
VECTORS_PER_CALL = 100  # more could outlast the timeout
MAX_CACHED_VECTORS = 10_000
# Among unit vectors the nearest by l2 has the largest inner product, and l2, unlike cosine, stores them unchanged.
CONFIGURATION = {"hnsw": {"space": "l2", "ef_search": 400}}
LOST = "Chroma no longer has these skills' vectors; they are made again at the next load"


class ChromaStore(ABC):
    """A `VectorStore` that is `Prunable`. A subclass says how Chroma is reached, and adds `close`."""

    @abstractmethod
    def _call(self, space: str, operation: str, **arguments: Any) -> Mapping[str, Any]:
        """Run `add`, `get`, `query` or `delete` on the space's collection, which is created if need be."""

    def put(self, space: str, keys: Sequence[str], vectors: Vectors) -> None:
        fitting = MAX_REQUEST_BYTES // (vectors.shape[1] * BYTES_PER_NUMBER + BYTES_PER_KEY)
        distinct = list(dict(zip(keys, vectors, strict=True)).items())
        for batch in batches(distinct, min(max(fitting, 1), VECTORS_PER_CALL)):
            self._call(space, "add", ids=[key for key, _ in batch], embeddings=[row.tolist() for _, row in batch])

    def get(self, space: str, keys: Sequence[str]) -> dict[str, Vectors]:
        found: dict[str, Vectors] = {}
        # Asking which exist first saves a round trip for every batch that is still to be embedded.
        wanted = self._present(space, keys) if len(keys) > VECTORS_PER_CALL else list(set(keys))
        for batch in batches(wanted, VECTORS_PER_CALL):
            answer = self._call(space, "get", ids=batch, include=["embeddings"])
            found.update(zip(answer["ids"], np.array(answer["embeddings"], np.float32), strict=True))
        return found

    def select(self, space: str, keys: Sequence[str], catalog: str) -> VectorSet | None:
        return ChromaSet(self, space, keys) if len(self._present(space, keys)) == len(set(keys)) else None

    def nearest_keys(self, space: str, keys: Sequence[str], query: Vectors, count: int) -> list[str]:
        """Up to `count` of these distinct keys, nearest first."""
        unit = (query / (np.linalg.norm(query) or 1)).tolist()
        found: list[tuple[float, str]] = []
        for batch in batches(keys, KEYS_PER_CALL):
            wanted = min(count, len(batch))
            answer = self._call(
                space, "query", ids=batch, query_embeddings=[unit], n_results=wanted, include=["distances"]
            )
            if not answer["ids"][0]:  # Chroma itself fails on a missing key, unless the collection is empty
                raise StoreUnavailableError(LOST)
            found += zip(answer["distances"][0], answer["ids"][0], strict=True)
        return [key for _, key in sorted(found)[:count]]

    def prune(self, space: str, keep: Collection[str]) -> int:
        stored: list[str] = []
        while page := self._call(space, "get", include=[], limit=KEYS_PER_CALL, offset=len(stored))["ids"]:
            stored += page
        unwanted = list(set(stored).difference(keep))
        for batch in batches(unwanted, VECTORS_PER_CALL):
            self._call(space, "delete", ids=batch)
        return len(unwanted)

    def _present(self, space: str, keys: Sequence[str]) -> list[str]:
        parts = batches(list(set(keys)), KEYS_PER_CALL)
        return [key for batch in parts for key in self._call(space, "get", ids=batch, include=[])["ids"]]


class ChromaSet:
    """A `VectorSet`. A search is one round trip, and a second for the vectors that it has not seen before."""

    def __init__(self, store: ChromaStore, space: str, keys: Sequence[str]) -> None:
        self._store = store
        self._space = space
        self._keys = np.array(list(keys), object)
        self._rows: dict[str, list[int]] = {}
        for row, key in enumerate(keys):
            self._rows.setdefault(key, []).append(row)
        self._cached: dict[str, Vectors] = {}

    def nearest(self, query: Vectors, count: int, among: NDArray[np.bool_] | None = None) -> Rows:
        keys = list(self._rows if among is None else dict.fromkeys(self._keys[among].tolist()))
        best = self._store.nearest_keys(self._space, keys, query, count) if count > 0 else []
        rows = [row for key in best for row in self._rows[key] if among is None or among[row]]
        return np.array(rows[:count], np.intp)

    def vectors(self, rows: Rows) -> Vectors:
        if len(self._cached) > MAX_CACHED_VECTORS:
            self._cached = {}  # replaced, not cleared: another thread may be reading it
        keys = self._keys[rows].tolist()
        known = self._cached
        known.update(self._store.get(self._space, [key for key in keys if key not in known]))
        with suppress(KeyError):
            return np.array([known[key] for key in keys], np.float32)
        raise StoreUnavailableError(LOST)


def collection_name(space: str) -> str:
    return f"skillsearch-{safe_name(space)}"
