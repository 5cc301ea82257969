"""What an embedder must do."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray


class Embedder(Protocol):
    """Turns text into vectors, from any thread. They need not have unit length."""

    @property
    def fingerprint(self) -> str:
        """Differs whenever the same text could get another vector: weights, quantisation, pooling, prompts, cuts."""

    def embed_documents(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One row for each text. A row does not depend on the other texts."""

    def embed_query(self, text: str) -> NDArray[np.float32]:
        """One vector."""
