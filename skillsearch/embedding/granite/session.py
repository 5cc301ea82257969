"""The built model at work in one process: its tokenizer and its ONNX Runtime sessions."""

import os
import threading
import weakref
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from skillsearch._util.arrays import Array
from skillsearch._util.process import PerProcess, map_on_threads, native_call, usable_cores
from skillsearch.embedding.granite.model_cache import WEIGHTS, ModelFiles
from skillsearch.embedding.granite.tokenizer import Tokenizer
from skillsearch.errors import EmbedderError

THREADS_FOR_ONE_TEXT = 4  # its matrices are too small to keep more busy
TEXTS_AT_ONCE = 16
ROWS_KEPT = 4096
NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"
FATAL_ONLY = 4

_sessions: weakref.WeakSet[Any] = weakref.WeakSet()
_starting = PerProcess(threading.Lock)


class Runtime:
    def __init__(self, parts: ModelFiles) -> None:
        self._parts = parts
        self._tokenizer = Tokenizer(parts.arrays, parts.meta)
        self._by_threads: dict[int, Any] = {}
        self._row = lru_cache(ROWS_KEPT)(parts.row)

    def _rows(self, ids: Sequence[int]) -> tuple[Array, Array]:
        """The quantised rows of these tokens, and a column of their scales."""
        levels = np.frombuffer(b"".join(map(self._row, ids)), np.int8).reshape(-1, self._parts.meta["width"])
        return levels, self._parts.arrays["row_scales"].take(ids)[:, None]

    def embed(self, texts: Sequence[str], budget: int) -> Array:
        """A few texts share the cores in turn. Many get a core each, which wastes none of them on waiting."""
        cores = usable_cores()
        in_turn = len(texts) <= THREADS_FOR_ONE_TEXT
        threads = min(cores, THREADS_FOR_ONE_TEXT) if in_turn else 1

        def embed_one(text: str) -> Array:
            levels, scales = self._rows(self._tokenizer.encode(text, budget))
            with native_call():
                vector: Array = self._session(threads).run(None, {"levels": levels[None], "scales": scales})[0]
            return vector

        vectors = [*map(embed_one, texts)] if in_turn else map_on_threads(embed_one, texts, min(cores, TEXTS_AT_ONCE))
        return np.array(vectors, np.float32).reshape(len(texts), self._parts.meta["width"])

    def _session(self, threads: int) -> Any:
        if threads not in self._by_threads:
            with _starting.get():
                if threads not in self._by_threads:
                    self._by_threads[threads] = _start_session(self._parts, threads)
        return self._by_threads[threads]


def _start_session(parts: ModelFiles, threads: int) -> Any:
    parts.check_weights()
    try:
        onnxruntime = _import_without_telemetry()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = FATAL_ONLY
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # it is built as it runs
        # Never spinning is a fifth slower on an idle machine, and spinning freely half again as slow on a busy one.
        options.add_session_config_entry("session.intra_op.spin_duration_us", "20")
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if isinstance(weights := parts.weights, Path):
            options.add_session_config_entry(
                "session.model_external_initializers_file_folder_path", str(weights.parent)
            )
        else:
            options.add_external_initializers_from_files_in_memory([WEIGHTS], [weights], [len(weights)])
        graph = parts.arrays["graph"].tobytes()
        session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"], enable_fallback=False)
    except Exception as error:  # the runtime's errors share no other base
        raise EmbedderError(f"ONNX Runtime cannot start ({error}). Run: pip install --upgrade onnxruntime") from error
    _sessions.add(session)
    return session


def _import_without_telemetry() -> Any:
    """The runtime reports to its maker unless this variable is set while it is imported. No call does the same."""
    chosen = NO_TELEMETRY in os.environ
    os.environ.setdefault(NO_TELEMETRY, "1")
    try:
        import onnxruntime
    finally:
        if not chosen:
            del os.environ[NO_TELEMETRY]
    return onnxruntime


def _abandon_sessions() -> None:
    """Never free a parent's session in its child, even at exit: that waits for threads that the child lacks."""
    for session in _sessions:
        import ctypes

        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_sessions)
