"""Running the built model: its tokenizer and its ONNX Runtime sessions."""

import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from skillsearch._util.arrays import SUFFIX, Array, ArrayFile
from skillsearch._util.process import PerProcess, keep_after_fork, map_on_threads, native_call, usable_cores
from skillsearch.embedding.granite.pinned import DOCUMENT_TOKENS, FIXED_PROMPT, QUERY_PROMPT, QUERY_TOKENS
from skillsearch.embedding.granite.tokenizer import Tokenizer
from skillsearch.errors import EmbedderError

WEIGHTS_FILE = "0" * 20 + SUFFIX  # stands in the graphs for the built file's name, which is as long
MAX_QUERY_THREADS = 4  # a query's matrices are too small to keep more busy
MAX_DOCUMENT_THREADS = 16
# Packing the weights for the processor takes as long as several queries and makes each a third quicker, so a process
# that asks only a few, such as the prompt hook, never does it.
QUERIES_BEFORE_PACKING = 3
NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"
LOG_FATAL_ONLY = 4


class Runtime:
    """Gives unit vectors, to any thread. Each session starts on first use, and again in a forked child."""

    def __init__(self, file: ArrayFile) -> None:
        self.file, self._tokenizer = file, Tokenizer(file.arrays, file.meta)
        self._width = file.arrays["tokens"].shape[1]
        self._queries = 0
        self._sessions = PerProcess(dict[str, tuple[Any, bool]])
        self._starting = PerProcess(threading.Lock)

    def embed_documents(self, texts: Sequence[str]) -> Array:
        """Each text gets a core of its own, so that no core waits for another."""

        def embed(text: str) -> Array:
            return self._run("document", self._tokenizer.encode(text, DOCUMENT_TOKENS), packed=True)

        vectors = map_on_threads(embed, texts, min(len(texts), usable_cores(), MAX_DOCUMENT_THREADS))
        return np.array(vectors, np.float32).reshape(len(texts), self._width)

    def embed_query(self, text: str, *, packed: bool = False) -> Array:
        """The graph holds the fixed prompt and the end mark, so they are left out here."""
        rest = QUERY_PROMPT.removeprefix(FIXED_PROMPT) + text
        ids = self._tokenizer.encode(rest, QUERY_TOKENS - self.file.meta["fixed_tokens"])[:-1]
        self._queries += 1
        return self._run("query", ids, packed=packed or self._queries > QUERIES_BEFORE_PACKING)

    def start(self) -> None:
        """Start the session for queries."""
        with native_call():
            self._session("query", packed=False)

    def _run(self, graph: str, ids: list[int], *, packed: bool) -> Array:
        rows = b"".join([self.file.read("tokens", token * self._width, (token + 1) * self._width) for token in ids])
        tokens = np.frombuffer(rows, np.int8).reshape(1, len(ids), self._width)
        with native_call():
            vector: Array = self._session(graph, packed=packed).run(None, {"tokens": tokens})[0]
        return vector.reshape(-1)

    def _session(self, graph: str, *, packed: bool) -> Any:
        sessions = self._sessions.get()
        with self._starting.get():
            if graph not in sessions or packed > sessions[graph][1]:
                sessions.pop(graph, None)  # first, so that both are never in memory
                threads = min(usable_cores(), MAX_QUERY_THREADS) if graph == "query" else 1
                session = self._start_session(self.file.arrays[graph].tobytes(), threads, packed)
                sessions[graph] = session, packed
            return sessions[graph][0]

    def _start_session(self, graph: bytes, threads: int, packed: bool) -> Any:
        """The weights come from the built file, unless it could not be stored or has been deleted since."""
        if self.file.stat_key and (path := Path(str(self.file.stat_key[0]))).exists():
            try:
                return start_session(graph, path, threads, packed=packed)
            except EmbedderError:
                if path.exists():
                    raise
        weights = split_weights(self.file.arrays["weights"].data, self.file.meta["matrices"])
        return start_session(graph, weights, threads, packed=packed)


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
        options.add_session_config_entry("session.disable_prepacking", str(int(not packed)))
        # Never spinning is a fifth slower on an idle machine, and spinning freely half again as slow on a busy one.
        options.add_session_config_entry("session.intra_op.spin_duration_us", "20")
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if isinstance(weights, Path):
            graph = graph.replace(WEIGHTS_FILE.encode(), weights.name.encode())
            folder = str(weights.parent)
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        else:
            values = [*map(onnxruntime.OrtValue.ortvalue_from_numpy, weights.values())]
            options.add_external_initializers([*weights], values)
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
