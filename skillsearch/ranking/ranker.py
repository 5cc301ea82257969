"""Scores a catalog's skills for a query."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skillsearch.ranking import bm25
from skillsearch.ranking.analyzer import encode, split_words, squash, term_id, word_terms
from skillsearch.ranking.postings import EVIDENCE, FULL, Postings, spans
from skillsearch.stores.base import Vectors, VectorSet

DEFAULT_FLOOR = 0.1


class Lexicon(NamedTuple):
    postings: Postings
    name_ids: NDArray[np.uint64]


@dataclass(frozen=True)
class Meanings:
    embed_query: Callable[[str], Vectors]
    vectors: VectorSet
    mean: Vectors


class Match(NamedTuple):
    row: int
    score: float
    passage: int
    terms: list[str]
    explanation: dict[str, Any] | None


def rank(
    query: str,
    lexicon: Lexicon,
    meanings: Meanings | None,
    visible: NDArray[np.bool_] | None,
    top_k: int,
    floor: float,
    explain: bool,
) -> list[Match]:
    postings, count = lexicon.postings, len(lexicon.name_ids)
    terms = list(dict.fromkeys(term for word in split_words(encode(query)) for term in word_terms(word)))
    ids = np.array([term_id(term) for term in terms], np.uint64)
    starts = postings.starts[postings.terms.searchsorted(ids)]
    sizes = postings.starts[postings.terms.searchsorted(ids, "right")] - starts
    at = spans(starts, sizes)
    weights = np.repeat(bm25.idf(sizes, count), sizes) * postings.evidence[at].view(EVIDENCE)["whole"] / FULL
    words = np.bincount(postings.rows[at], weights, count)
    scores = words / (words + 2)
    if meanings:
        vectors = meanings.vectors.vectors(np.arange(count)) - meanings.mean
        cosines = vectors @ (meanings.embed_query(query) - meanings.mean)
        scores = 0.6 * scores + 0.4 * np.clip(cosines * 10, 0, 1)
    scores[lexicon.name_ids == term_id(squash(query))] = 1
    if visible is not None:
        scores[~visible] = -1
    best = np.argsort(-scores, kind="stable")[:top_k]
    return [Match(int(row), float(scores[row]), 0, terms, None) for row in best if scores[row] >= floor]
