"""The default encoder: a small multilingual ModernBERT, quantised, on ONNX Runtime."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from skillsearch.embedding.bpe import Tokenizer, compile_tokenizer
from skillsearch.errors import EmbedderError
from skillsearch.progress import Progress, no_progress
from skillsearch.storage.arrays import open_arrays, publish_arrays
from skillsearch.storage.files import file_lock
from skillsearch.storage.forks import PerProcess

MODEL = "ibm-granite/granite-embedding-97m-multilingual-r2"
DOCUMENT_TOKENS = 128
QUERY_TOKENS = 64
VERSION = 1


def _folder(cache_dir: Path) -> Path:
    return cache_dir / "encoder" / f"v{VERSION}"


def default_is_ready(cache_dir: Path) -> bool:
    return any(_folder(cache_dir).glob("*.arrays"))


def _build(folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    from skillsearch.embedding.graph import build_graph, quantise

    names = ("config.json", "tokenizer.json", "model.safetensors")
    config, tokenizer, weights = (Path(hf_hub_download(MODEL, name)).read_bytes() for name in names)
    start = 8 + int.from_bytes(weights[:8], "little")
    header = json.loads(weights[8:start])

    def weight(name: str) -> NDArray[np.float32]:
        entry = header[f"{name}.weight"]
        raw = np.frombuffer(weights, np.uint16, int(np.prod(entry["shape"])), start + entry["data_offsets"][0])
        return (raw.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])

    arrays, meta = compile_tokenizer(json.loads(tokenizer))
    arrays["rows"], arrays["scales"] = quantise(weight("embeddings.tok_embeddings"), 127)
    arrays["graph"] = np.frombuffer(build_graph(json.loads(config), weight), np.uint8)
    publish_arrays(folder, VERSION, arrays, meta)


class _Running:
    def __init__(self, folder: Path) -> None:
        import onnxruntime

        if not (built := open_arrays(folder, VERSION)):
            raise EmbedderError("the built model is damaged")
        self.arrays = built.arrays
        self.tokenizer = Tokenizer(built.arrays, built.meta)
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.session = onnxruntime.InferenceSession(built.arrays["graph"].tobytes(), options)


class DefaultEncoder:
    def __init__(
        self,
        cache_dir: Path,
        progress: Progress = no_progress,
        *,
        download: bool = True,
        document_tokens: int = DOCUMENT_TOKENS,
        query_tokens: int = QUERY_TOKENS,
    ) -> None:
        folder = _folder(cache_dir)
        if not default_is_ready(cache_dir):
            if not download:
                raise EmbedderError("the default model is not built yet. Run: skillsearch index")
            with file_lock(folder.with_suffix(".lock")):
                if not default_is_ready(cache_dir):
                    _build(folder)
        self.fingerprint = f"{MODEL} v{VERSION} {document_tokens} {query_tokens}"
        self._document_tokens, self._query_tokens = document_tokens, query_tokens
        self._running = PerProcess(lambda: _Running(folder))

    def embed_documents(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return np.array([self._embed(text, self._document_tokens) for text in texts], np.float32).reshape(-1, 384)

    def embed_query(self, text: str) -> NDArray[np.float32]:
        return self._embed(text, self._query_tokens)

    def tokenize(self, text: str) -> list[int]:
        return list(self._running.get().tokenizer.ids(text))

    def token_rows(self, ids: Sequence[int]) -> NDArray[np.float32]:
        arrays = self._running.get().arrays
        return arrays["rows"][ids] * arrays["scales"][ids, None]

    def close(self) -> None:
        self._running.take()

    def _embed(self, text: str, budget: int) -> NDArray[np.float32]:
        running = self._running.get()
        ids = running.tokenizer.encode(text, budget)
        at = np.arange(len(ids))
        window = np.where(abs(at[:, None] - at) > 64, np.float32(-1e4), np.float32(0))[None, None]
        vector = running.session.run(None, {"rows": self.token_rows(ids)[None], "window": window})[0][0, 0]
        return vector / np.linalg.norm(vector)
