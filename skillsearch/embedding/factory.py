"""Opening an embedder by its name."""

from pathlib import Path

from skillsearch.embedding.base import Embedder
from skillsearch.embedding.granite.encoder import DefaultEncoder
from skillsearch.errors import InputError
from skillsearch.skill import Progress, no_progress


def check_spec(spec: str) -> None:
    """Raise InputError unless `spec` has the form of an embedder's name."""
    kind, _, model = spec.partition(":")
    if spec != "default" and not (kind in ("sentence-transformers", "openai") and model.strip()):
        raise InputError(
            f"unknown embedder {spec!r}. Use 'default', 'sentence-transformers:<model>' or 'openai:<model>'"
        )


def open_embedder(spec: str, cache_dir: Path, progress: Progress = no_progress, *, download: bool = True) -> Embedder:
    """The embedder that `spec` names, after any download and build.

    Raises EmbedderError or MissingExtraError. Without `download`, the default encoder opens only if it is built.
    """
    check_spec(spec)
    kind, _, model = spec.partition(":")
    if kind == "sentence-transformers":
        from skillsearch.embedding.sentence_transformers import SentenceTransformerEmbedder

        return SentenceTransformerEmbedder(model.strip())
    if kind == "openai":
        from skillsearch.embedding.openai import OpenAIEmbedder

        return OpenAIEmbedder(model.strip())
    return DefaultEncoder(cache_dir, progress, download=download)
