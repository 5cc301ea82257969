"""The protocols of an embedder, and what the back ends share."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

CHARS_PER_TOKEN = 16  # four times the average, so that cutting a text by characters first loses no token of a budget


class Embedder(Protocol):
    """Turns text into vectors, which need not have unit length. It may also be `Warmable` and `Closeable`.

    Every method may be called from any thread. Any exception reaches the caller of a search as an `EmbedderError`.
    Give it `is_local = True` if it sends no text anywhere. Only then is it given the turns that a service remembers.
    """

    @property
    def fingerprint(self) -> str:
        """Differs whenever the same text could get another vector: weights, quantisation, pooling, prompts, limits."""

    def embed_documents(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One row for each of `texts`, which stand for skills. A row must not depend on the other texts."""

    def embed_query(self, text: str) -> NDArray[np.float32]:
        """One vector for a request's `text`, as wide as those of the documents."""


@runtime_checkable
class Warmable(Protocol):
    """The optional member of an `Embedder` that `SkillsService.warmup` calls."""

    def warm_up(self) -> None:
        """Do now whatever would slow down the next queries."""


@runtime_checkable
class Closeable(Protocol):
    """The optional member of an `Embedder` that a service calls on one that it opened itself."""

    def close(self) -> None:
        """Free the model or the connections. A later call opens them again."""


class Prompts(NamedTuple):
    """What a model expects before a query and before a document."""

    query: str = ""
    document: str = ""


UNDECLARED_PROMPTS = {
    r"(?<![a-z0-9])e5[-_](small|base|large)(?!.*instruct)": Prompts("query: ", "passage: "),
    r"nomic-embed-text": Prompts("search_query: ", "search_document: "),
}


def prompts_by_name(model: str) -> Prompts:
    """The published prompts of the model families whose files do not declare them."""
    matching = (prompts for family, prompts in UNDECLARED_PROMPTS.items() if re.search(family, model.lower()))
    return next(matching, Prompts())
