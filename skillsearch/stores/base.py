"""The protocols of a vector store, and opening one by its name.

A `space` is an embedder's fingerprint, and a key is the hash of a text as 32 hexadecimal digits. So a store holds no
skill text, a stored vector never changes, and any number of projects can share a store. Vectors have unit length.
"""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np
import xxhash
from numpy.typing import NDArray

from skillsearch.errors import InputError

T = TypeVar("T")
Vectors = NDArray[np.float32]
Rows = NDArray[np.intp]


class VectorSet(Protocol):
    """The vectors of one index. A row is a position in the keys that the set was selected with."""

    def nearest(self, query: Vectors, count: int, among: NDArray[np.bool_] | None = None) -> Rows:
        """Up to `count` rows, in any order, that have the largest inner product with `query`, a vector of any length.

        `among` has one flag for each row. If it is given, only flagged rows are returned.
        """

    def vectors(self, rows: Rows) -> Vectors:
        """One vector for each of `rows`."""


class VectorStore(Protocol):
    """Keeps vectors by key. A store may also be `Prunable`.

    `space` is always the embedder's fingerprint. Vectors of different spaces are kept apart.

    Every method may be called from any thread. Raise `StoreUnavailableError` while the store is down or slow, so that
    search falls back to keywords, and `StoreError` for a fault that the user must mend.
    """

    def put(self, space: str, keys: Sequence[str], vectors: Vectors) -> None:
        """Store one row of `vectors` for each of `keys`. A key may be stored already."""

    def get(self, space: str, keys: Sequence[str]) -> dict[str, Vectors]:
        """The vector of each of `keys` that is stored."""

    def select(self, space: str, keys: Sequence[str], catalog: str) -> VectorSet | None:
        """The vectors of `keys`, ready to search, or None if any key has none. Each key is a row, and keys may repeat.

        `catalog` names the caller's index. What the store derives for it may replace what it derived before.
        """

    def close(self) -> None:
        """Release connections. A later call opens them again."""


@runtime_checkable
class Prunable(Protocol):
    """The optional member of a `VectorStore` that `SkillsService.prune_vectors` needs."""

    def prune(self, space: str, keep: Collection[str]) -> int:
        """Remove the vectors of `space` whose keys are not in `keep`, whoever stored them, and return how many."""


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


def open_store(spec: str, cache_dir: Path) -> VectorStore:
    """The store that `spec` names. Nothing is opened or connected until its first use."""
    if spec == "local":
        from skillsearch.stores.local import LocalStore

        return LocalStore(cache_dir / "vectors")
    if spec == "chroma":
        from skillsearch.stores.chroma_embedded import EmbeddedChroma

        return EmbeddedChroma(cache_dir / "chroma")
    if spec.startswith("chroma:"):
        from skillsearch.stores.chroma_server import ChromaServer

        return ChromaServer(spec.removeprefix("chroma:"))
    kind = spec.partition(":")[0]  # the rest may hold a password
    raise InputError(f"unknown store {kind!r}: use 'local', 'chroma' or 'chroma:http://host:port'")


def safe_name(text: str) -> str:
    """A hash of any text, which can name a folder or a collection."""
    return xxhash.xxh3_128_hexdigest(text.encode(errors="surrogatepass"))


def batches(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
