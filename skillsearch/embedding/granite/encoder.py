"""The default `Embedder`: it finds or builds the model in the cache, and shares one running copy in a process."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from skillsearch._util.arrays import SUFFIX, ArrayFile, open_arrays, publish_or_keep
from skillsearch._util.files import cache_lock
from skillsearch._util.process import PerProcess
from skillsearch.embedding.granite import pinned
from skillsearch.embedding.granite.runtime import Runtime
from skillsearch.errors import EmbedderError
from skillsearch.skill import Progress, no_progress

_runtimes: WeakValueDictionary[str, Runtime] = WeakValueDictionary()  # by the built file's checksum
_runtimes_lock = PerProcess(threading.Lock)
_preloaded: list[Runtime] = []  # keeps a runtime alive until an encoder takes it


class DefaultEncoder:
    """An `Embedder` that is `Warmable` and `Closeable`, and gives unit vectors.

    Args:
        cache_dir: The skillsearch cache.
        progress: Told how far a download has come.
        download: Whether to download and build the model if the cache lacks it.

    Raises:
        EmbedderError: The model is not in the cache, and cannot or may not be downloaded.
    """

    def __init__(self, cache_dir: Path, progress: Progress = no_progress, *, download: bool = True) -> None:
        weights = f"{pinned.MODEL}@{pinned.DIGESTS['model.safetensors'][:16]}:{pinned.ADAPTER_DIGEST}"
        reading = f"{pinned.DOCUMENT_TOKENS}:{pinned.QUERY_TOKENS}:{pinned.QUERY_PROMPT}"
        self.fingerprint = f"{weights}:{pinned.VECTORS}:{reading}"
        self._folder, self._progress, self._download = _model_folder(cache_dir), progress, download
        self._runtime: Runtime | None = None
        self._open()

    def embed_documents(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return self._open().embed_documents(texts)

    def embed_query(self, text: str) -> NDArray[np.float32]:
        return self._open().embed_query(text)

    def warm_up(self) -> None:
        self._open().embed_query("warm up", packed=True)

    def close(self) -> None:
        self._runtime = None  # the last encoder to let go frees it

    def _open(self) -> Runtime:
        if (runtime := self._runtime) is None:
            checked = next((preloaded.file for preloaded in _preloaded), None)  # spares a second checksum
            runtime = self._runtime = _shared_runtime(open_arrays(self._folder, pinned.BUILD, checked) or self._build())
            _preloaded.clear()
        return runtime

    def _build(self) -> ArrayFile:
        if not self._download:
            raise EmbedderError(f"the default model in {self._folder} is missing or damaged. Run: skillsearch index")
        with cache_lock(self._folder.with_suffix(".lock")):
            if file := open_arrays(self._folder, pinned.BUILD):  # another process has just built it
                return file
            import shutil

            from skillsearch.embedding.granite.build import build_model
            from skillsearch.embedding.granite.download import download_model

            arrays, settings = build_model(download_model(self._progress))
            for earlier in range(pinned.BUILD):
                shutil.rmtree(self._folder.with_name(f"v{earlier}"), ignore_errors=True)
            return publish_or_keep(self._folder, pinned.BUILD, arrays, settings)


def default_is_ready(cache_dir: Path) -> bool:
    """Whether the built model is in the cache."""
    try:
        return any(path.suffix == SUFFIX for path in _model_folder(cache_dir).iterdir())
    except OSError:
        return False


def preload_default(cache_dir: Path) -> None:
    """Start the model in the background, if it is built and not yet running."""

    def start(runtime: Runtime) -> None:
        with suppress(EmbedderError):  # the first query meets the same error, and reports it
            runtime.start()

    if not _runtimes and (file := open_arrays(_model_folder(cache_dir), pinned.BUILD)):
        _preloaded.append(runtime := _shared_runtime(file))
        threading.Thread(target=start, args=[runtime], name="skillsearch-preload", daemon=True).start()


def _model_folder(cache_dir: Path) -> Path:
    return cache_dir / "encoder" / f"v{pinned.BUILD}"


def _shared_runtime(file: ArrayFile) -> Runtime:
    with _runtimes_lock.get():
        return _runtimes.setdefault(file.checksum, Runtime(file))
