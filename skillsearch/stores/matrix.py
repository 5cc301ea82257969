"""Nearest-neighbour search over a file of vectors, on the calling thread.

A small matrix is searched exactly. A large one is searched by binary quantisation: the signs of each vector pick a
shortlist, which is scored with 8-bit copies. Its full vectors stay on the disk, and only the results' are read.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from skillsearch._util.arrays import Array, ArrayFile, Pieces
from skillsearch.stores.base import Rows, Vectors

MAX_EXACT_ROWS = 1500
MIN_SIGN_BITS = 256  # the signs of shorter vectors say too little
SHORTLIST_PER_ROOT_ROW, SHORTLIST_PER_RESULT = 4.5, 8
WEAK = 0.6  # of the query's root mean square: the sign of a smaller number is mostly noise
ROWS_AT_ONCE = 256  # a copy of this many stays in the processor's cache
ROWS_PER_PIECE = 2048


def matrix_arrays(keys: Array, fetch: Callable[[Array], Vectors]) -> dict[str, Pieces]:
    """The arrays of a matrix's file. `fetch` gives the vectors of some keys, and is called a piece at a time."""
    if len(keys) <= MAX_EXACT_ROWS:
        return {"keys": keys, "vectors": fetch(keys)}
    order = np.argsort(hashes := _hashes(keys))
    centre = fetch(keys[order[:ROWS_AT_ONCE]]).mean(axis=0)  # of a sample that few edits change
    quantised: list[tuple[Array, Array, Array]] = []

    def vectors() -> Iterator[Vectors]:
        quantised.clear()
        for start in range(0, len(keys), ROWS_PER_PIECE):
            yield (piece := fetch(keys[start : start + ROWS_PER_PIECE]))
            quantised.append(_quantise(piece - centre))

    return {
        "keys": keys,
        "sorted_hashes": hashes[order],
        "hash_order": order,
        "centre": centre,
        "vectors": vectors,  # written before the three that it fills in
        "levels": lambda: [levels for levels, _, _ in quantised],
        "scales": lambda: [scales for _, scales, _ in quantised],
        "signs": lambda: [np.concatenate([signs for _, _, signs in quantised], axis=1)],
    }


def find_rows(file: ArrayFile, keys: Array) -> Rows:
    """The row of each key in a matrix's file, or -1."""
    stored = file.arrays["keys"]
    if not is_quantised(file):
        rows = {key: row for row, key in enumerate(stored.tolist())}
        return np.array([rows.get(key, -1) for key in keys.tolist()], np.intp)
    order, found = np.argsort(hashes := _hashes(keys)), np.empty(len(keys), np.intp)  # sorted, the search is quicker
    found[order] = file.arrays["hash_order"].take(file.arrays["sorted_hashes"].searchsorted(hashes[order]), mode="clip")
    found[np.flatnonzero(_as_numbers(stored.take(found)) != _as_numbers(keys)) // 4] = -1
    return found


def read_rows(file: ArrayFile, rows: Rows) -> Vectors:
    """Vectors from a matrix's file, without making the rest of it resident."""
    width = file.arrays["vectors"].shape[1]
    data = bytearray().join([file.read("vectors", 4 * width * row, 4 * width * (row + 1)) for row in rows.tolist()])
    return np.frombuffer(data, np.float32).reshape(len(rows), width)


def is_quantised(file: ArrayFile) -> bool:
    return "signs" in file.arrays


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


class QuantisedMatrix:
    """A `VectorSet` over a large file, with any later edits held in memory.

    `file_rows` gives each row's place in the file, or -1 for a row whose vector is the next one in `added`.
    """

    def __init__(self, file: ArrayFile, file_rows: Rows | None = None, added: Vectors | None = None) -> None:
        self._file, self._levels = file, file.arrays["levels"]
        self._scales, self._signs = file.arrays["scales"], file.arrays["signs"]
        self._file_rows = np.arange(len(self._levels)) if file_rows is None else file_rows
        self._added_rows = np.flatnonzero(self._file_rows < 0)
        if file_rows is not None:
            self._scales, self._signs = self._scales.take(file_rows), self._signs.take(file_rows, axis=1)
        if added is not None and len(added):
            self._added = added
            self._added_levels, scales, signs = _quantise(added - file.arrays["centre"])
            self._scales[self._added_rows], self._signs[:, self._added_rows] = scales, signs

    def nearest(self, query: Vectors, count: int, among: NDArray[np.bool_] | None = None) -> Rows:
        query = np.asarray(query, np.float32)
        allowed = len(self._file_rows) if among is None else int(np.count_nonzero(among))
        size = max(int(SHORTLIST_PER_ROOT_ROW * math.sqrt(allowed)), SHORTLIST_PER_RESULT * count)
        if allowed > max(size, MAX_EXACT_ROWS) and len(query) >= MIN_SIGN_BITS:
            rows = _shortlist(self._signs, query, size, among)
        else:
            rows = np.arange(allowed) if among is None else np.flatnonzero(among)
        if not 0 < count < len(rows):
            return rows[: max(count, 0)]
        pieces = (rows[start : start + ROWS_AT_ONCE] for start in range(0, len(rows), ROWS_AT_ONCE))
        scores = np.concatenate([np.vecdot(self._levels_of(piece).astype(np.float32), query) for piece in pieces])
        return rows[np.argpartition(scores * self._scales.take(rows), -count)[-count:]]

    def vectors(self, rows: Rows) -> Vectors:
        file_rows = self._file_rows.take(rows)
        vectors = read_rows(self._file, file_rows.clip(min=0))
        if (is_added := file_rows < 0).any():
            vectors[is_added] = self._added[self._added_rows.searchsorted(rows[is_added])]
        return vectors

    def _levels_of(self, rows: Rows) -> Array:
        file_rows = self._file_rows.take(rows)
        levels = self._levels.take(file_rows, axis=0)
        if (is_added := file_rows < 0).any():
            levels[is_added] = self._added_levels[self._added_rows.searchsorted(rows[is_added])]
        return levels


def _quantise(centred: Vectors) -> tuple[Array, Array, Array]:
    """Each vector as 8-bit levels and their scale, and as one column of sign bits."""
    scales = np.maximum(np.abs(centred).max(axis=1) / 127, np.float32(1e-12))
    return np.rint(centred / scales[:, None]).astype(np.int8), scales, _pack_bits(centred > 0).T


def _shortlist(signs: Array, query: Vectors, size: int, among: NDArray[np.bool_] | None) -> Rows:
    """The `size` rows, and any that tie with them, whose signs differ least from the query's strong ones."""
    squares = query * query
    wanted, strong = _pack_bits(np.array([query > 0, squares > WEAK**2 * squares.sum() / len(query)]))
    distances = np.zeros(signs.shape[1], np.uint16)
    differences = np.empty(signs.shape[1], np.uint64)
    for words, sign, mask in zip(signs, wanted, strong, strict=True):
        np.bitwise_xor(words, sign, out=differences)
        differences &= mask
        distances += np.bitwise_count(differences)
    if among is not None:
        distances[~among] = np.iinfo(np.uint16).max
    return np.flatnonzero(distances <= np.partition(distances, size)[size])


def _pack_bits(bits: NDArray[np.bool_]) -> Array:
    """Each row of bits as 64-bit words."""
    packed = np.packbits(bits, axis=1)
    words = np.zeros((len(bits), math.ceil(bits.shape[1] / 64)), np.uint64)
    words.view(np.uint8)[:, : packed.shape[1]] = packed
    return words


def _as_numbers(keys: Array) -> Array:
    """Each key as four numbers, which are much quicker to compare than strings."""
    return np.ascontiguousarray(keys).view(np.uint64)


def _hashes(keys: Array) -> Array:
    return _as_numbers(keys)[3::4]
