"""What a vector store must do.

A `space` is an embedder's fingerprint and a key is the digest of a text, so a store holds no skill text, a vector
never changes, and any number of projects can share one. Vectors have unit length.
"""

from collections.abc import Sequence
from typing import Protocol, TypeVar

import numpy as np
import xxhash
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
Rows = NDArray[np.intp]


class VectorSet(Protocol):
    """The vectors of one catalog. A row is a position in the keys that it was selected with."""

    def nearest(self, query: Vectors, count: int, among: NDArray[np.bool_] | None = None) -> Rows:
        """Up to `count` rows, in any order, with the largest inner product with `query`; only rows set in `among`."""

    def vectors(self, rows: Rows) -> Vectors:
        """One vector for each row."""


class VectorStore(Protocol):
    """Keeps vectors, for any thread. Raises `StoreUnavailableError` while it is down or slow."""

    def put(self, space: str, keys: Sequence[str], vectors: Vectors) -> None:
        """Keep one vector for each key."""

    def get(self, space: str, keys: Sequence[str]) -> dict[str, Vectors]:
        """The vectors of those keys that it has."""

    def select(self, space: str, keys: Sequence[str], catalog: str) -> VectorSet | None:
        """Make these keys, which may repeat, ready to search; None if any has no vector.

        `catalog` names the caller's index: what the store derives for it replaces what it derived before.
        """

    def close(self) -> None:
        """Release connections. A later call opens them again."""


T = TypeVar("T")


def digest(name: str) -> str:
    """Any text as a name that a folder, a column or a collection can have."""
    return xxhash.xxh3_128_hexdigest(name.encode(errors="surrogatepass"))


def batches(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
