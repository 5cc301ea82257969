"""Finding the nearest rows of a matrix, on the calling thread."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from skillsearch.storage.arrays import Array
from skillsearch.stores.base import Rows, Vectors


def matrix_arrays(vectors: Vectors) -> dict[str, Array]:
    """What a `Matrix` is made of."""
    return {"vectors": vectors}


class Matrix:
    """A `VectorSet` over arrays that are mapped or in memory."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._vectors: Vectors = arrays["vectors"]

    def nearest(self, query: Vectors, count: int, among: NDArray[np.bool_] | None = None) -> Rows:
        rows = np.arange(len(self._vectors)) if among is None else np.flatnonzero(among)
        if count < 1 or len(rows) <= count:
            return rows[: max(count, 0)]
        scores = np.vecdot(self._vectors, np.asarray(query, np.float32))[rows]  # `@` would wake the BLAS threads
        return rows[np.argpartition(scores, -count)[-count:]]

    def vectors(self, rows: Rows) -> Vectors:
        return self._vectors.take(rows, axis=0)
