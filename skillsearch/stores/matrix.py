"""Finding the nearest rows of a matrix, on the calling thread.

A small matrix is searched exactly. In a large one, one bit for each number picks a shortlist, which is scored exactly.
"""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from skillsearch._util.arrays import Array
from skillsearch.stores.base import Rows, Vectors

EXACT_ROWS = 1500
FEWEST_BITS = 256  # shorter vectors' signs say too little
SHORTLIST_PER_ROOT_ROW, SHORTLIST_PER_RESULT = 4.5, 8
WEAK = 0.6  # of the query's root mean square: a smaller number's sign is mostly noise
ROWS_AT_ONCE = 256  # a copy of this many stays in the processor's cache


def matrix_arrays(vectors: Vectors) -> dict[str, Array]:
    """What a `Matrix` is made of."""
    if len(vectors) <= EXACT_ROWS or vectors.shape[1] < FEWEST_BITS:
        return {"vectors": vectors}
    return {"vectors": vectors, "signs": _words(vectors > vectors.mean(axis=0)).T}


class Matrix:
    """A `VectorSet` over arrays that are mapped or in memory."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._vectors: Vectors = arrays["vectors"]
        self._signs = arrays.get("signs")

    def nearest(self, query: Vectors, count: int, among: NDArray[np.bool_] | None = None) -> Rows:
        query = np.asarray(query, np.float32)
        allowed = len(self._vectors) if among is None else np.count_nonzero(among)
        size = max(int(SHORTLIST_PER_ROOT_ROW * math.sqrt(allowed)), SHORTLIST_PER_RESULT * count)
        if self._signs is not None and allowed > max(size, EXACT_ROWS):
            rows = _shortlist(self._signs, query, size, among)
        else:
            rows = np.arange(allowed) if among is None else np.flatnonzero(among)
        if not 0 < count < len(rows):
            return rows[: max(count, 0)]
        # vecdot, because `@` would wake the BLAS threads.
        if len(rows) == len(self._vectors):
            scores = np.vecdot(self._vectors, query)
        else:
            parts = (rows[start : start + ROWS_AT_ONCE] for start in range(0, len(rows), ROWS_AT_ONCE))
            scores = np.concatenate([np.vecdot(self.vectors(part), query) for part in parts])
        return rows[np.argpartition(scores, -count)[-count:]]

    def vectors(self, rows: Rows) -> Vectors:
        return self._vectors.take(rows, axis=0)


def _shortlist(signs: Array, query: Vectors, size: int, among: NDArray[np.bool_] | None) -> Rows:
    """The `size` rows, and any that tie with them, whose signs differ least from the query's strong ones."""
    squares = query * query
    wanted, strong = _words(np.array([query > 0, squares > WEAK**2 * squares.sum() / len(query)]))
    distances = np.zeros(signs.shape[1], np.uint16)
    differences = np.empty(signs.shape[1], np.uint64)
    for words, sign, mask in zip(signs, wanted, strong, strict=True):
        np.bitwise_xor(words, sign, out=differences)
        differences &= mask
        distances += np.bitwise_count(differences)
    if among is not None:
        distances[~among] = np.iinfo(np.uint16).max
    return np.flatnonzero(distances <= np.partition(distances, size)[size])


def _words(bits: NDArray[np.bool_]) -> Array:
    """Each row of bits as 64-bit words."""
    packed = np.packbits(bits, axis=1)
    words = np.zeros((len(bits), math.ceil(bits.shape[1] / 64)), np.uint64)
    words.view(np.uint8)[:, : packed.shape[1]] = packed
    return words
