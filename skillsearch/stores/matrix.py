"""Exact nearest-neighbour search, on the calling thread."""

import numpy as np
from numpy.typing import NDArray

from skillsearch.stores.base import Rows, Vectors, VectorSet


class ExactMatrix:
    """A `VectorSet` that scores every row."""

    def __init__(self, vectors: Vectors) -> None:
        self._vectors = vectors

    def nearest(self, query: Vectors, count: int, among: NDArray[np.bool_] | None = None) -> Rows:
        rows = np.arange(len(self._vectors)) if among is None else np.flatnonzero(among)
        if not 0 < count < len(rows):
            return rows[: max(count, 0)]
        scores = np.vecdot(self._vectors, np.asarray(query, np.float32))  # `@` would wake the BLAS threads
        return rows[np.argpartition(scores[rows], -count)[-count:]]

    def vectors(self, rows: Rows) -> Vectors:
        return self._vectors.take(rows, axis=0)


class JoinedSet:
    """A `VectorSet` whose rows come from `second` where `in_second` is true, and otherwise from `first`."""

    def __init__(self, first: VectorSet, second: VectorSet, in_second: NDArray[np.bool_]) -> None:
        self._parts = [(first, np.flatnonzero(~in_second)), (second, np.flatnonzero(in_second))]
        self._in_second = in_second

    def nearest(self, query: Vectors, count: int, among: NDArray[np.bool_] | None = None) -> Rows:
        found = []
        for part, its_rows in self._parts:
            allowed = None if among is None else among[its_rows]
            found.append(its_rows[part.nearest(query, count, allowed)])
        rows = np.concatenate(found)
        return rows if len(rows) <= count else rows[ExactMatrix(self.vectors(rows)).nearest(query, count)]

    def vectors(self, rows: Rows) -> Vectors:
        (first, first_rows), (second, second_rows) = self._parts
        in_second = self._in_second[rows]
        from_second = second.vectors(second_rows.searchsorted(rows[in_second]))
        vectors = np.empty((len(rows), from_second.shape[1]), np.float32)
        vectors[in_second] = from_second
        if not in_second.all():
            vectors[~in_second] = first.vectors(first_rows.searchsorted(rows[~in_second]))
        return vectors
