"""Vectors that are held in memory, beside those that a store selects."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from skillsearch.stores.base import Rows, Vectors, VectorSet, VectorStore, batches
from skillsearch.stores.matrix import ExactMatrix

KEYS_PER_LOOKUP = 2000


class HoldingStore:
    """A `VectorStore` for one space, which keeps in memory whatever passes to or from another."""

    def __init__(self, store: VectorStore) -> None:
        self._store = store
        self._held: dict[str, Vectors] = {}

    def put(self, space: str, keys: Sequence[str], vectors: Vectors) -> None:
        self._store.put(space, keys, vectors)
        self._held.update(zip(keys, vectors, strict=True))

    def get(self, space: str, keys: Sequence[str]) -> dict[str, Vectors]:
        for batch in batches([key for key in keys if key not in self._held], KEYS_PER_LOOKUP):
            self._held.update(self._store.get(space, batch))
        return {key: self._held[key] for key in keys if key in self._held}

    def select(self, space: str, keys: Sequence[str], catalog: str) -> VectorSet | None:
        selected = self._store.select(space, keys, catalog)
        return self._matrix(space, keys) if selected is None else selected

    def select_only(self, space: str, keys: Sequence[str]) -> VectorSet | None:
        """As `select`, but the other store derives nothing, and all other vectors are let go."""
        self._held = self.get(space, keys)
        return self._matrix(space, keys)

    def close(self) -> None:
        self._held = {}

    def _matrix(self, space: str, keys: Sequence[str]) -> VectorSet | None:
        found = self.get(space, keys)
        if len(found) < len(set(keys)):
            return None
        matrix = np.array([found[key] for key in keys], np.float32)
        self._held.update(zip(keys, matrix, strict=True))  # views, so that each vector is in memory once
        return ExactMatrix(matrix)


class JoinedSet:
    """A `VectorSet` whose rows come from `second` where `in_second` is true, and otherwise from `first`."""

    def __init__(self, first: VectorSet, second: VectorSet, in_second: NDArray[np.bool_]) -> None:
        self._parts = [(first, np.flatnonzero(~in_second)), (second, np.flatnonzero(in_second))]
        self._in_second = in_second

    def nearest(self, query: Vectors, count: int, among: NDArray[np.bool_] | None = None) -> Rows:
        found = [own[part.nearest(query, count, None if among is None else among[own])] for part, own in self._parts]
        rows = np.concatenate(found)
        if len(rows) <= count:
            return rows
        return rows[ExactMatrix(self.vectors(rows)).nearest(query, count)]

    def vectors(self, rows: Rows) -> Vectors:
        (first, first_rows), (second, second_rows) = self._parts
        in_second = self._in_second[rows]
        from_second = second.vectors(second_rows.searchsorted(rows[in_second]))
        vectors = np.empty((len(rows), from_second.shape[1]), np.float32)
        vectors[in_second] = from_second
        if not in_second.all():
            vectors[~in_second] = first.vectors(first_rows.searchsorted(rows[~in_second]))
        return vectors
