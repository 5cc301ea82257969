"""The protocols of a vector store.

A `space` is an embedder's fingerprint, and a key is the hash of a text as 32 hexadecimal digits. So a store holds no
skill text, a stored vector never changes, and any number of projects can share a store. Vectors have unit length.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np
import xxhash
from numpy.typing import NDArray

T = TypeVar("T")
Vectors = NDArray[np.float32]
Rows = NDArray[np.intp]


class VectorSet(Protocol):
    """The vectors of one index. A row is a position in the keys that the set was selected with."""

    def nearest(self, query: Vectors, count: int, among: NDArray[np.bool_] | None = None) -> Rows:
        """Find the rows that have the largest inner product with a query.

        Args:
            query: One vector, of any length.
            count: The most rows to return.
            among: One flag for each row. If given, only flagged rows are returned.

        Returns:
            The rows, in any order.
        """

    def vectors(self, rows: Rows) -> Vectors:
        """Return one vector for each of `rows`."""


class VectorStore(Protocol):
    """Keeps vectors by key. A store may also be `Prunable`.

    Every method may be called from any thread. Raise `StoreUnavailableError` while the store is down or slow, so that
    search falls back to keywords, and `StoreError` for a fault that the user must mend.
    """

    def put(self, space: str, keys: Sequence[str], vectors: Vectors) -> None:
        """Store vectors.

        Args:
            space: The embedder's fingerprint.
            keys: One key for each vector. A key may be stored already.
            vectors: One row for each key.
        """

    def get(self, space: str, keys: Sequence[str]) -> dict[str, Vectors]:
        """Look vectors up.

        Args:
            space: The embedder's fingerprint.
            keys: The keys to look for.

        Returns:
            The vector of each key that is stored.
        """

    def select(self, space: str, keys: Sequence[str], catalog: str) -> VectorSet | None:
        """Make some of the stored vectors ready to search.

        Args:
            space: The embedder's fingerprint.
            keys: The key of each row. Keys may repeat.
            catalog: Names the caller's index. What the store derives for it may replace what it derived before.

        Returns:
            The set, or None if any key has no vector.
        """

    def close(self) -> None:
        """Release connections. A later call opens them again."""


@runtime_checkable
class Prunable(Protocol):
    """The optional member of a `VectorStore` that `SkillsService.prune_vectors` needs."""

    def prune(self, space: str, keep: Collection[str]) -> int:
        """Remove vectors, whichever project stored them.

        Args:
            space: The embedder's fingerprint. Other spaces are left alone.
            keep: The keys to keep.

        Returns:
            How many vectors were removed.
        """


class Keys(Sequence[str]):
    """Keys in an array of dtype S32, which the local store uses without making a string for each."""

    def __init__(self, array: NDArray[np.bytes_]) -> None:
        self.array = array

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: int | slice) -> Any:
        return Keys(self.array[index]) if isinstance(index, slice) else self.array[index].decode()

    def __iter__(self) -> Iterator[str]:
        return map(bytes.decode, self.array.tolist())


def safe_name(text: str) -> str:
    """A hash of any text, which can name a folder or a collection."""
    return xxhash.xxh3_128_hexdigest(text.encode(errors="surrogatepass"))


def batches(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
