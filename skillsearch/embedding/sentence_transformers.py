"""Any sentence-transformers model, from the hub or a folder, on a GPU where there is one."""

import json
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from skillsearch._util.process import PerProcess, map_on_threads, native_call
from skillsearch.embedding.base import CHARS_PER_TOKEN, Prompts, prompts_by_name
from skillsearch.errors import EmbedderError, needs_extra

MAX_TOKENS = 512
CPU_BATCH = 4  # small, because the interpreter's exit waits for one batch
GPU_BATCH = 64
MODULES = "modules.json"  # without it a model loads, but may pool wrongly

_loading = PerProcess(threading.Lock)


class SentenceTransformerEmbedder:
    """An `Embedder`. It downloads and loads the model at once, and raises EmbedderError if it cannot."""

    is_local = True

    def __init__(self, model: str) -> None:
        self._name = model
        self._model = _open(model)
        self._max_tokens = min(self._model.max_seq_length or MAX_TOKENS, MAX_TOKENS)
        self._model.max_seq_length = self._max_tokens
        named = self._model.prompts
        default = named.get(self._model.default_prompt_name) or ""
        document = named.get("document") or named.get("passage") or named.get("corpus")
        declared = Prompts(named.get("query") or default, document or default)
        self._prompts = declared if any(declared) else prompts_by_name(model)
        with native_call():
            self.fingerprint = f"sentence-transformers:{self._digest()}"
        self._parent = os.getpid()
        self._lock = PerProcess(threading.Lock)  # the tokenizer cannot be shared between threads

    def embed_documents(self, texts: Sequence[str]) -> NDArray[np.float32]:
        if len(texts) == 0:
            return np.empty((0, len(self.embed_query(""))), np.float32)
        size = CPU_BATCH if self._model.device.type == "cpu" else GPU_BATCH
        order = np.argsort([len(text) for text in texts])  # like lengths need little padding
        batches = [[texts[at] for at in order[start : start + size]] for start in range(0, len(texts), size)]
        vectors = [self._encode(self._model.encode_document, batch, self._prompts.document) for batch in batches]
        return np.concatenate(vectors)[np.argsort(order)]

    def embed_query(self, text: str) -> NDArray[np.float32]:
        return self._encode(self._model.encode_query, [text], self._prompts.query).reshape(-1)

    def _encode(self, method: Any, texts: list[str], prompt: str) -> NDArray[np.float32]:
        def encode(batch: list[str]) -> NDArray[np.float32]:
            with self._lock.get(), native_call():
                vectors = method(batch, prompt=prompt, batch_size=len(batch), show_progress_bar=False)
                return np.asarray(vectors, np.float32)

        chars = self._max_tokens * CHARS_PER_TOKEN
        batch = [text[:chars].encode(errors="replace").decode() for text in texts]  # without lone surrogates
        try:
            # After a fork, the child's main thread would wait for its parent's OpenMP threads. A new thread would not.
            return encode(batch) if os.getpid() == self._parent else map_on_threads(encode, [batch], 1)[0]
        except (RuntimeError, ValueError) as error:
            raise EmbedderError(f"{self._name} failed ({error}). Try a smaller model, or another device") from error

    def _digest(self) -> str:
        """A hash of the weights and settings, and not of the model's name or folder, so that machines agree on it."""
        import torch

        vocabulary = sorted(self._model.tokenizer.get_vocab().items())
        settings = [module.get_config_dict() for module in self._model if hasattr(module, "get_config_dict")]
        described = json.dumps([self._prompts, self._max_tokens, settings, vocabulary], default=str)
        digest = xxhash.xxh3_128(described.encode())
        for tensor in self._model.state_dict().values():
            digest.update(tensor.detach().cpu().reshape(-1).view(torch.uint8).numpy())
        return digest.hexdigest()


def _open(model: str) -> Any:
    folder = Path(model).expanduser()
    if not folder.is_dir() and (folder.is_absolute() or model.startswith(".") or model.count("/") > 1):
        raise EmbedderError(
            f"there is no model folder at {folder.absolute()}. Give a folder, or a hub name such as owner/model"
        )
    with needs_extra("sentence-transformers"):
        import sentence_transformers  # noqa: F401
    from huggingface_hub import try_to_load_from_cache

    if folder.is_dir():
        return _load(str(folder), download=False)
    model = model if "/" in model else f"sentence-transformers/{model}"
    with suppress(EmbedderError, ValueError):  # a cached model needs no network
        if try_to_load_from_cache(model, MODULES) is not None:
            return _load(model, download=False)
    return _load(model, download=True)


def _load(model: str, *, download: bool) -> Any:
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging as transformers_logging

    def no_bar(make: Any, args: Any, settings: Any) -> Any:
        return make(*args, **settings | {"disable": True})

    with _loading.get(), native_call():
        previous = transformers_logging.set_tqdm_hook(no_bar)
        try:
            return SentenceTransformer(model, local_files_only=not download, model_kwargs={"dtype": "float32"})
        except Exception as error:  # from the hub, torch, transformers, safetensors or tokenizers
            raise EmbedderError(
                f"cannot load the model {model} ({error}). Check that it is a text embedding model, that its files are "
                "whole (delete a damaged download from the Hugging Face cache), and the network (HF_ENDPOINT, HF_TOKEN)"
            ) from error
        finally:
            transformers_logging.set_tqdm_hook(previous)
