"""What an embedder must do."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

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


CHARS_PER_TOKEN = 16  # four times the usual: text past this is outside a budget, bar long runs of filler


def cut(text: str, chars: int) -> str:
    """The start of `text`, with any lone surrogate replaced."""
    return text[:chars].encode(errors="replace").decode()


class Prompts(NamedTuple):
    query: str = ""
    document: str = ""


UNDECLARED = {
    r"(?<![a-z0-9])e5[-_](small|base|large)(?!.*instruct)": Prompts("query: ", "passage: "),
    r"nomic-embed-text": Prompts("search_query: ", "search_document: "),
}


def prompts_by_name(model: str) -> Prompts:
    return next((prompts for family, prompts in UNDECLARED.items() if re.search(family, model.lower())), Prompts())
