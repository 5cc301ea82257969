"""Naming and batching, as every back end needs them."""

from collections.abc import Sequence
from typing import TypeVar

import xxhash

T = TypeVar("T")


def digest(name: str) -> str:
    """Any text as a name that a folder, a column or a collection can have."""
    return xxhash.xxh3_128_hexdigest(name.encode(errors="surrogatepass"))


def batches(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
