"""Opening a vector store by its name."""

from pathlib import Path

from skillsearch.errors import InputError
from skillsearch.stores.base import VectorStore


def open_store(spec: str, cache_dir: Path) -> VectorStore:
    """The store that `spec` names. Nothing is opened or connected until its first use."""
    if spec == "local":
        from skillsearch.stores.local import LocalStore

        return LocalStore(cache_dir / "vectors")

    from skillsearch.stores.chroma import ChromaStore

    if spec == "chroma":
        from skillsearch.stores.chroma_embedded import EmbeddedChroma

        return ChromaStore(EmbeddedChroma(cache_dir / "chroma"))
    if spec.startswith("chroma:"):
        from skillsearch.stores.chroma_server import ChromaServer

        return ChromaStore(ChromaServer(spec.removeprefix("chroma:")))
    kind = spec.partition(":")[0]  # the rest may hold a password
    raise InputError(f"unknown store {kind!r}: use 'local', 'chroma' or 'chroma:http://host:port'")
