"""The default encoder: a small multilingual ModernBERT, quantised, on ONNX Runtime."""

import logging
from collections.abc import Sequence, Set
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from skillsearch._util.process import PerProcess
from skillsearch.embedding.granite.model_cache import (
    MAX_TOKENS,
    DamagedModelError,
    ModelFiles,
    build_once,
    builds_in,
    model_folder,
    open_parts,
)
from skillsearch.embedding.granite.pinned import ADAPTER_DIGEST, DIGESTS, MODEL, VECTORS
from skillsearch.embedding.granite.session import Runtime
from skillsearch.errors import EmbedderError, InputError
from skillsearch.skill import Progress, no_progress

logger = logging.getLogger(__name__)

DOCUMENT_TOKENS = 96
QUERY_TOKENS = 64
QUERY_PROMPT = "Task: "  # helps a request in everyday words to find its skill


def default_is_ready(cache_dir: Path) -> bool:
    """Whether the built model is in the cache."""
    return bool(builds_in(model_folder(cache_dir)))


class DefaultEncoder:
    """Downloads and builds the model unless it is in the cache, and starts it on first use. Gives unit vectors."""

    def __init__(
        self,
        cache_dir: Path,
        progress: Progress = no_progress,
        *,
        download: bool = True,
        document_tokens: int = DOCUMENT_TOKENS,
        query_tokens: int = QUERY_TOKENS,
        query_prompt: str = QUERY_PROMPT,
    ) -> None:
        if not all(2 < budget <= MAX_TOKENS for budget in (document_tokens, query_tokens)):
            raise InputError(f"token budgets must be from 3 to {MAX_TOKENS}, not {document_tokens} and {query_tokens}")
        settings = f"{ADAPTER_DIGEST}:{VECTORS}:{document_tokens}:{query_tokens}:{query_prompt}"
        self.fingerprint = f"{MODEL}@{DIGESTS['model.safetensors'][:16]}:{settings}"
        self._document_tokens, self._query_tokens, self._query_prompt = document_tokens, query_tokens, query_prompt
        self._folder, self._may_build = model_folder(cache_dir), download
        self._unstored: ModelFiles | None = None
        self._runtime = PerProcess(self._start)
        if not default_is_ready(cache_dir):
            if not download:
                raise EmbedderError(f"the default model is not in {cache_dir} yet. Run: skillsearch index")
            self._build(progress, download=True)

    def embed_documents(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return self._embed(texts, self._document_tokens)

    def embed_query(self, text: str) -> NDArray[np.float32]:
        return self._embed([self._query_prompt + text], self._query_tokens).reshape(-1)

    def close(self) -> None:
        """Free the sessions. A later call starts them again."""
        self._runtime.take()

    def _start(self) -> Runtime:
        return Runtime(self._unstored or open_parts(self._folder))

    def _build(self, progress: Progress, *, download: bool, damaged: Set[Path] = frozenset()) -> None:
        def make() -> ModelFiles:
            from skillsearch.embedding.granite.convert import convert, fetch_default

            return self._unstored or convert(fetch_default(progress, download=download))

        self._unstored = build_once(self._folder, make, damaged)

    def _embed(self, texts: Sequence[str], budget: int) -> NDArray[np.float32]:
        """A damaged build is replaced on the spot if that needs no download, and is otherwise left to the next open."""
        try:
            return self._runtime.get().embed(texts, budget)
        except DamagedModelError as error:
            self.close()
            for build in error.builds:
                with suppress(OSError):
                    build.unlink()
            if not self._may_build:
                raise
            logger.info("Rebuilding the damaged model in %s.", self._folder)
            self._build(no_progress, download=False, damaged=error.builds)
        self.close()  # another thread may have opened the old files meanwhile
        return self._runtime.get().embed(texts, budget)
