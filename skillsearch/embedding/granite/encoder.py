"""The default `Embedder`: it finds or builds the model in the cache, and runs one copy of it in a process."""

import os
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from skillsearch._util.arrays import SUFFIX, Array, ArrayFile, open_arrays, publish_or_keep
from skillsearch._util.files import cache_lock
from skillsearch._util.process import PerProcess, keep_after_fork, map_on_threads, native_call, usable_cores
from skillsearch.embedding.granite import pinned
from skillsearch.embedding.granite.tokenizer import Tokenizer
from skillsearch.errors import EmbedderError
from skillsearch.skill import Progress, no_progress

WEIGHTS_FILE = "0" * 20 + SUFFIX  # stands in the graphs for the built file's name, which is as long
MAX_QUERY_THREADS = 4  # a query's matrices are too small to keep more busy
MAX_DOCUMENT_THREADS = 16
# Packing the weights for the processor takes as long as several queries and makes each a third quicker, so a process
# that asks only a few, such as the prompt hook, never does it.
QUERIES_BEFORE_PACKING = 3
BUSY_S = 0.05  # for so long after two queries overlapped, each gets one thread, so that the cores serve several
NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"
LOG_FATAL_ONLY = 4

_models: WeakValueDictionary[str, "RunningModel"] = WeakValueDictionary()  # by the built file's checksum
_models_lock = PerProcess(threading.Lock)
_preloaded: list["RunningModel"] = []  # keeps a model alive until an encoder takes it


class DefaultEncoder:
    """An `Embedder` that is `Warmable` and `Closeable`, and gives unit vectors.

    A model that the cache lacks is downloaded and built. If that fails, or without `download`, it raises EmbedderError.
    """

    is_local = True

    def __init__(self, cache_dir: Path, progress: Progress = no_progress, *, download: bool = True) -> None:
        weights = f"{pinned.MODEL}@{pinned.DIGESTS['model.safetensors'][:16]}:{pinned.ADAPTER_DIGEST}"
        reading = f"{pinned.DOCUMENT_TOKENS}:{pinned.QUERY_TOKENS}:{pinned.QUERY_PROMPT}"
        self.fingerprint = f"{weights}:{pinned.VECTORS}:{reading}"
        self._folder = _model_folder(cache_dir)
        self._progress = progress
        self._download = download
        self._model: RunningModel | None = None
        self._open()

    def embed_documents(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return self._open().embed_documents(texts)

    def embed_query(self, text: str) -> NDArray[np.float32]:
        return self._open().embed_query(text)

    def warm_up(self) -> None:
        self._open().embed_query("warm up", packed=True)

    def close(self) -> None:
        self._model = None  # the last encoder to let go frees it

    def _open(self) -> "RunningModel":
        model = self._model  # read once, since another thread may close the encoder
        if model is None:
            checked = next((preloaded.file for preloaded in _preloaded), None)  # spares a second checksum
            model = _shared_model(open_arrays(self._folder, pinned.BUILD, checked) or self._build())
            self._model = model
            _preloaded.clear()
        return model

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


class RunningModel:
    """Gives unit vectors, to any thread. Each session starts on first use, and again in a forked child."""

    def __init__(self, file: ArrayFile) -> None:
        self.file = file
        self._tokenizer = Tokenizer(file.arrays, file.meta)
        self._width = file.arrays["tokens"].shape[1]
        self._queries = 0
        self._querying = PerProcess(threading.Lock)  # held by one of the queries that are running
        self._busy_until = 0.0
        self._query_threads = min(usable_cores(), MAX_QUERY_THREADS)
        # By graph and threads, each with whether it is packed.
        self._sessions = PerProcess(dict[tuple[str, int], tuple[Any, bool]])
        self._starting = PerProcess(threading.Lock)

    def embed_documents(self, texts: Sequence[str]) -> Array:
        """Each text gets a core of its own, so that no core waits for another."""

        def embed(text: str) -> Array:
            return self._run("document", self._tokenizer.encode(text, pinned.DOCUMENT_TOKENS), 1, packed=True)

        vectors = map_on_threads(embed, texts, min(len(texts), usable_cores(), MAX_DOCUMENT_THREADS))
        return np.array(vectors, np.float32).reshape(len(texts), self._width)

    def embed_query(self, text: str, *, packed: bool = False) -> Array:
        """The graph holds the fixed prompt and the end mark, so they are left out here."""
        rest = pinned.QUERY_PROMPT.removeprefix(pinned.FIXED_PROMPT) + text
        ids = self._tokenizer.encode(rest, pinned.QUERY_TOKENS - self.file.meta["fixed_tokens"])[:-1]
        self._queries += 1
        packed = packed or self._queries > QUERIES_BEFORE_PACKING
        querying = self._querying.get()
        if not querying.acquire(blocking=False):
            self._busy_until = time.monotonic() + BUSY_S
            return self._run("query", ids, 1, packed=packed)
        try:
            threads = 1 if time.monotonic() < self._busy_until else self._query_threads
            return self._run("query", ids, threads, packed=packed)
        finally:
            querying.release()

    def start(self) -> None:
        """Start the session for queries."""
        with suppress(EmbedderError), native_call():  # the first query meets the same error, and reports it
            self._session("query", self._query_threads, packed=False)

    def _run(self, graph: str, ids: list[int], threads: int, *, packed: bool) -> Array:
        rows = b"".join([self.file.read("tokens", token * self._width, (token + 1) * self._width) for token in ids])
        tokens = np.frombuffer(rows, np.int8).reshape(1, len(ids), self._width)
        with native_call():
            vector: Array = self._session(graph, threads, packed=packed).run(None, {"tokens": tokens})[0]
        return vector.reshape(-1)

    def _session(self, graph: str, threads: int, *, packed: bool) -> Any:
        sessions = self._sessions.get()
        with self._starting.get():
            session, is_packed = sessions.get((graph, threads), (None, False))
            if session is not None and (is_packed or not packed):
                return session
            del session
            sessions.pop((graph, threads), None)  # first, so that both are never in memory
            session = self._start_session(self.file.arrays[graph].tobytes(), threads, packed)
            sessions[graph, threads] = (session, packed)
            return session

    def _start_session(self, graph: bytes, threads: int, packed: bool) -> Any:
        """The weights come from the built file, unless it could not be stored or has been deleted since."""
        path = self.file.path
        if path and path.exists():
            try:
                return start_session(graph, path, threads, packed=packed)
            except EmbedderError:
                if path.exists():
                    raise
        weights = split_weights(self.file.arrays["weights"].data, self.file.meta["matrices"])
        return start_session(graph, weights, threads, packed=packed)


def default_is_ready(cache_dir: Path) -> bool:
    """Whether the built model is in the cache."""
    try:
        return any(path.suffix == SUFFIX for path in _model_folder(cache_dir).iterdir())
    except OSError:
        return False


def preload_default(cache_dir: Path) -> None:
    """Start the model in the background, if it is built and not yet running. Never waits or raises."""
    file = None if _models else open_arrays(_model_folder(cache_dir), pinned.BUILD)
    if file:
        model = _shared_model(file)
        _preloaded.append(model)
        threading.Thread(target=model.start, name="skillsearch-preload", daemon=True).start()


def split_weights(weights: bytes | memoryview, matrices: Mapping[str, Sequence[int]]) -> dict[str, Array]:
    """Each matrix by its name in the graphs, from its offset and shape."""
    return {name: np.ndarray(shape, np.int8, weights, offset) for name, (offset, *shape) in matrices.items()}


def start_session(graph: bytes, weights: Path | dict[str, Array], threads: int = 1, *, packed: bool = True) -> Any:
    """An ONNX Runtime session. It maps weights that are in a file, and copies those in memory."""
    try:
        onnxruntime = _import_without_telemetry()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = LOG_FATAL_ONLY
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # it is built fused
        options.add_session_config_entry("session.disable_prepacking", "0" if packed else "1")
        # Never spinning is a fifth slower on an idle machine, and spinning freely half again as slow on a busy one.
        options.add_session_config_entry("session.intra_op.spin_duration_us", "20")
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if isinstance(weights, Path):
            graph = graph.replace(WEIGHTS_FILE.encode(), weights.name.encode())
            folder = str(weights.parent)
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        else:
            values = [onnxruntime.OrtValue.ortvalue_from_numpy(matrix) for matrix in weights.values()]
            options.add_external_initializers(list(weights), values)
        session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"], enable_fallback=False)
    except Exception as error:  # the runtime's errors share no other base
        raise EmbedderError(f"ONNX Runtime cannot start ({error}). Run: pip install --upgrade onnxruntime") from error
    return keep_after_fork(session)


def _import_without_telemetry() -> Any:
    """The runtime reports to its maker unless this variable is set while it is imported. No call does the same."""
    was_set = NO_TELEMETRY in os.environ
    os.environ.setdefault(NO_TELEMETRY, "1")
    try:
        import onnxruntime
    finally:
        if not was_set:
            os.environ.pop(NO_TELEMETRY, None)
    return onnxruntime


def _model_folder(cache_dir: Path) -> Path:
    return cache_dir / "encoder" / f"v{pinned.BUILD}"


def _shared_model(file: ArrayFile) -> RunningModel:
    with _models_lock.get():
        return _models.setdefault(file.checksum, RunningModel(file))
