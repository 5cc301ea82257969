"""What the words of a query say about each skill."""

import math
from collections.abc import Callable
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skillsearch.ranking.bm25 import Floats, idf
from skillsearch.ranking.passages import MAX_PASSAGES
from skillsearch.ranking.postings import FULL, Postings
from skillsearch.ranking.query import Query
from skillsearch.stores.base import Rows

HEAD_RARITY = 0.3  # the part of a term's weight that comes from how few descriptions use it
POSTINGS_BUDGET = 12_000  # commoner terms than fit in it do not pick candidates, though they score them
LISTED_ONLY = 0.3  # for a skill that has the query's words only in bare lists or repeats, as a stuffed body does
TINY_BODY_BYTES = 2000
TYPED_TERMS = 12  # by emphasis; past it, a request is more and more what was pasted, which no skill need cover

_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little").astype(np.float32)


class LexicalIndex(NamedTuple):
    """What ranking needs of an index. The arrays have one entry for each row."""

    postings: Postings
    name: Callable[[int], str]
    description: Callable[[int], str]
    name_ids: NDArray[np.uint64]  # of the squashed name
    name_terms: NDArray[np.uint8]
    body_bytes: NDArray[np.uint32]


class LexicalQuery:
    """One query's terms, looked up. Its arrays have one entry for each term, then each pair, that the catalog holds."""

    def __init__(self, query: Query, lexicon: LexicalIndex) -> None:
        self.lexicon, postings, skills = lexicon, lexicon.postings, len(lexicon.name_ids)
        ids = [*(term.id for term in query.terms), *query.pairs]
        df, head_df, max_tf = (values.tolist() for values in postings.statistics(ids))
        known = [*map(bool, df)]
        self.terms = [*compress(query.terms, known)]
        self.unknown = [term for term, is_known in zip(query.terms, known, strict=False) if not is_known]
        count = len(self.terms)
        # There are few terms, so plain Python is quicker than arrays here.
        emphases = [*(term.emphasis for term in query.terms), *query.pairs.values()]
        weights = [
            emphasis * idf(holders ** (1 - HEAD_RARITY) * (heads + 0.5) ** HEAD_RARITY, skills)
            for emphasis, holders, heads in zip(emphases, df, head_df, strict=True)
            if holders
        ]
        self._ids = [*compress(ids, known)]
        self._lists = [*zip(self._ids[:count], filter(None, df), weights, strict=False)]
        self.weights = np.array(weights) / (math.hypot(*weights[:count]) + 1)  # so that long and short queries compare
        self.opens = count > 0 and known[0]
        self.is_foreign = query.is_foreign
        # How far the query's words are ones that some skill is about, from 0 to 1. Low, and meaning must lead.
        self.term_strength: float = sum(max_tf[: len(query.terms)]) / FULL / max(len(query.terms), 1)

    def shortlist(self, count: int, visible: NDArray[np.bool_] | None) -> Rows:
        """The best `count` rows by BM25F."""
        postings, budget = self.lexicon.postings, float(POSTINGS_BUDGET)
        if visible is not None:  # a narrow view may hold none of the skills that have the rare terms
            budget *= len(visible) / max(int(np.count_nonzero(visible)), 1)
        ids, weights = [], []
        for id_, df, weight in sorted(self._lists, key=lambda term: term[1] / term[2]):  # the cheapest first
            ids.append(id_)
            weights.append(weight)
            if (budget := budget - df) < 0:
                break
        if not ids:
            return np.empty(0, np.intp)
        scores = postings.scores(ids, weights, len(self.lexicon.name_ids))
        return _highest(scores if visible is None else scores * visible, count)

    def examine(self, rows: Rows) -> "LexicalFeatures":
        """Look each term and pair up in these rows."""
        evidence = self.lexicon.postings.examine(self._ids, rows)
        return LexicalFeatures(self, rows, evidence["tf"] > 0, evidence[: len(self.terms)])


class LexicalFeatures:
    """The evidence for some candidates: `held` and `evidence` have a column for each."""

    def __init__(self, search: LexicalQuery, rows: Rows, held: NDArray[np.bool_], evidence: NDArray[np.void]) -> None:
        self._search, self._held = search, held
        count, lexicon = len(search.terms), search.lexicon
        self._weights = weights = search.weights[:count]
        bits = _BITS.take(evidence["passages"].copy().view(np.uint8), axis=0)
        passages = np.einsum("t,tp->p", weights.astype(np.float32), bits.reshape(count, len(rows) * MAX_PASSAGES))
        self._passages = passages.reshape(len(rows), MAX_PASSAGES)
        wholes, heads, in_name, in_prose = evidence.view(np.uint8).reshape(count, len(rows), 8).T[:4].astype(np.float64)
        in_head = np.sign(heads) @ weights
        self._strength = wholes @ weights / FULL
        ones = np.ones(count)
        self._passage = np.maximum(self._passages.max(axis=1), in_head)
        trust = np.where(in_prose @ ones, 1, LISTED_ONLY)
        self.features: dict[str, Floats] = {
            "bm25f": self._strength * trust,
            "passage": self._passage * trust,
            "pairs": search.weights[count:] @ held[count:],
            "opening": heads[:, 0] / FULL if search.opens else np.zeros(len(rows)),
            "unasked name": lexicon.name_terms.take(rows) - in_name @ ones,
            "length": np.log1p(lexicon.body_bytes[rows] / TINY_BODY_BYTES),
        }

    def absolute_features(self, column: int) -> dict[str, float]:
        """Evidence that a candidate fits at all. Most needs no catalog statistics, which may be thin."""
        search = self._search
        asked = sum(term.emphasis for term in (*search.terms, *search.unknown))
        held = sum(term.emphasis for term in compress(search.terms, self._held[:, column].tolist()))
        return {
            "word strength": float(self._strength[column]),
            "best passage": float(self._passage[column]),
            "coverage": held / (asked or 1),
            "word pairs": math.log1p(np.count_nonzero(self._held[len(search.terms) :, column])),
            "query length": math.log1p(asked),
            "pasted text": math.log(max(asked / TYPED_TERMS, 1)),
            "body length": float(self.features["length"][column]),
            "other language": search.is_foreign,
            "catalog size": math.log(len(search.lexicon.name_ids)),
        }

    def best_passages(self) -> list[int]:
        numbers: list[int] = self._passages.argmax(axis=1).tolist()
        return numbers

    def terms_held(self, columns: list[int]) -> list[list[str]]:
        """For each column, the terms that it holds, weightiest first."""
        terms = self._search.terms
        order = (-self._weights).argsort(kind="stable").tolist()
        return [[terms[term].text for term in order if held[term]] for held in self._held.T[columns].tolist()]


def _highest(scores: NDArray[np.number], count: int) -> Rows:
    """The rows of the `count` highest scores over zero, in order of row."""
    best: Rows = (scores > scores.max() / 3).nonzero()[0]  # usually enough, and far fewer to sort
    if len(best) < count:
        best = (scores > 0).nonzero()[0]
    if len(best) > count:
        scores = scores.take(best)
        cut = scores.copy()
        cut.partition(-count)
        kept = (scores >= cut[-count]).nonzero()[0]
        if len(kept) > count:  # a tie at the cut goes to the lower rows
            kept = np.sort(kept[(-scores[kept]).argsort(kind="stable")[:count]])
        best = best.take(kept)
    return best
