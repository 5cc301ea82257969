"""From what the user typed to a store."""

from pathlib import Path

from skillsearch.errors import InputError
from skillsearch.stores.base import VectorStore


def open_store(spec: str, cache_dir: Path) -> VectorStore:
    """The store that `spec` names. Nothing is opened or connected until its first use."""
    if spec == "local":
        from skillsearch.stores.local import LocalStore

        return LocalStore(cache_dir / "vectors")
    raise InputError("unknown store: use 'local', 'chroma' or 'chroma:http://host:port'")
