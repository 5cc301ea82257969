"""Any endpoint that speaks OpenAI's embeddings API, through the official client."""

import hashlib
import os
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from numpy.typing import NDArray

from skillsearch._util.process import PerProcess
from skillsearch.embedding.base import prompts_by_name
from skillsearch.errors import EmbedderError, needs_extra

with needs_extra("openai"):
    import openai

DEFAULT_URL = "https://api.openai.com/v1"
MAX_BYTES = 8000  # a token is at least a byte, so this is within OpenAI's 8,192 tokens an input
BATCH = 32  # and this within its 300,000 a request
SHORTEST_CUT = 64  # characters; an input refused at this length is refused for another reason
REFUSED_AS_TOO_LARGE = (400, 413, 422)
SAYS_TOO_LARGE = re.compile(rb"(?i)too large|(batch|context) (size|length)|\b(input|text).{0,30} too long")
RETRIES = 2
QUERY_TIMEOUT_S = 10.0
DOCUMENTS_TIMEOUT_S = 60.0


class OpenAIEmbedder:
    """An `Embedder` that reads OPENAI_BASE_URL and OPENAI_API_KEY. It sends nothing until it is used."""

    def __init__(self, model: str) -> None:
        url = os.environ.get("OPENAI_BASE_URL") or DEFAULT_URL
        key = os.environ.get("OPENAI_API_KEY", "").strip()
        if url == DEFAULT_URL and not key:
            raise EmbedderError(f"openai:{model} needs OPENAI_API_KEY, or OPENAI_BASE_URL for a server of your own")
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
        except ValueError:
            raise EmbedderError("OPENAI_BASE_URL must be an address such as http://localhost:11434/v1") from None
        self._model = model
        self._key = key
        self._prompts = prompts_by_name(model)
        self._server = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self._client = PerProcess(lambda: _connect(url, key))
        identity = repr((self._server, parts.path.rstrip("/"), tuple(self._prompts), MAX_BYTES))
        self.fingerprint = f"openai:{model}:{hashlib.sha256(identity.encode()).hexdigest()[:16]}"

    def embed_documents(self, texts: Sequence[str]) -> NDArray[np.float32]:
        if not texts:
            return np.empty((0, 0), np.float32)
        return self._embed(self._prompts.document, texts, DOCUMENTS_TIMEOUT_S)

    def embed_query(self, text: str) -> NDArray[np.float32]:
        return self._embed(self._prompts.query, [text], QUERY_TIMEOUT_S).reshape(-1)

    def close(self) -> None:
        if client := self._client.take():
            client.close()

    def _embed(self, prompt: str, texts: Sequence[str], timeout: float) -> NDArray[np.float32]:
        encoded = ((prompt + text[:MAX_BYTES]).encode(errors="replace") for text in texts)
        inputs = [text[:MAX_BYTES].decode(errors="ignore") or " " for text in encoded]  # an empty input is refused
        batches = [inputs[start : start + BATCH] for start in range(0, len(inputs), BATCH)]
        try:
            vectors = np.array([row for batch in batches for row in self._request(batch, timeout)], np.float32)
            if vectors.ndim != 2 or not vectors.size or not np.isfinite(vectors).all():
                raise ValueError("they are not rows of numbers")
        except openai.OpenAIError as error:
            problem = f"{error} {error.__cause__ or ''}" if isinstance(error, openai.APIConnectionError) else str(error)
            raise self._error(problem) from None  # the client's error can quote the key
        except (AttributeError, TypeError, ValueError) as error:
            raise self._error(f"its answer holds no usable vectors: {error}") from None
        return vectors

    def _request(self, inputs: list[str], timeout: float) -> list[list[float]]:
        """Servers do not publish their limits, so a refused batch is halved, and then a refused text."""
        try:
            answer = self._client.get().embeddings.create(
                model=self._model, input=inputs, encoding_format="float", timeout=timeout
            )
        except openai.APIStatusError as error:
            if error.status_code not in REFUSED_AS_TOO_LARGE:
                raise
            if len(inputs) > 1:
                half = len(inputs) // 2
                return self._request(inputs[:half], timeout) + self._request(inputs[half:], timeout)
            if len(inputs[0]) <= SHORTEST_CUT:
                raise
            return self._request([inputs[0][: len(inputs[0]) // 2]], timeout)
        if len(answer.data) != len(inputs):
            raise ValueError(f"{len(answer.data)} came for {len(inputs)} texts")
        return [item.embedding for item in sorted(answer.data, key=lambda item: item.index or 0)]

    def _error(self, problem: str) -> EmbedderError:
        problem = problem.replace(self._key, "<key>") if self._key else problem
        return EmbedderError(
            f"{self._server} did not embed with {self._model} ({problem.strip()[:300]}). "
            "Check that the server is up, the model's name, OPENAI_BASE_URL and OPENAI_API_KEY"
        )


def _connect(url: str, key: str) -> openai.OpenAI:
    def correct_status(response: Any) -> None:
        """llama.cpp and Ollama refuse a long text with 500, which the client would only try again."""
        if response.status_code == 500 and SAYS_TOO_LARGE.search(response.read()):
            response.status_code = 413

    http_client = openai.DefaultHttpxClient(event_hooks={"response": [correct_status]})
    return openai.OpenAI(base_url=url, api_key=key or "none", max_retries=RETRIES, http_client=http_client)
