"""Lexical matching: what the words of a query say about each skill."""

import math
from collections.abc import Callable
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skillsearch.ranking.bm25 import Floats, idf
from skillsearch.ranking.passages import MAX_PASSAGES
from skillsearch.ranking.postings import FULL, Postings
from skillsearch.ranking.query import Query, Term
from skillsearch.stores.base import Rows

HEAD_SHARE = 0.4  # of a term's document frequency, the part that counts only names, descriptions and keywords
# A term's weight mixes its rarity in this catalog and among skills in general.
CATALOG_IDF = 0.7
GENERAL_IDF = 0.3
PRIOR_SKILLS = 16  # counted as lacking every term, so that IDF means something in a catalog of one skill
TYPICAL_IDF = 5
POSTINGS_BUDGET = 12_000  # commoner terms than fit in it do not pick candidates, though they score them
STUFFING_PENALTY = 0.3  # for a skill that has the query's words only in bare lists or in repeated text
SHORT_BODY_BYTES = 2000
SHORT_DESCRIPTION_CHARS = 50

_USUAL_DESCRIPTION = math.log1p(250 / SHORT_DESCRIPTION_CHARS)  # a longer one resembles more requests by chance
# Turn the first four bytes of a record into its tf from 0 to 1, and whether it is in the head, the name and prose.
_FIELD_CAPS = np.array([FULL, 1, 1, 1], np.uint8)
_FIELD_SCALES = np.array([1 / FULL, 1, 1, 1])
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little").astype(np.float32)

Visible = NDArray[np.bool_] | None  # for each row, whether the caller may see it; None if all


class LexicalIndex(NamedTuple):
    """What ranking needs of an index. The arrays have one entry for each row."""

    postings: Postings
    name: Callable[[int], str]
    description: Callable[[int], str]
    name_ids: NDArray[np.uint64]  # the `name_id` of its name
    rows_with_keyword: Callable[[int], list[int]]  # takes a `name_id`
    name_terms: NDArray[np.uint8]  # how many distinct terms the name has
    body_bytes: NDArray[np.uint32]
    description_lengths: NDArray[np.uint16]


class LexicalQuery:
    """A query's terms, looked up. `ids` and `weights` are of each term, then each pair, that the catalog holds."""

    def __init__(self, query: Query, lexicon: LexicalIndex) -> None:
        self.query = query
        self.lexicon = lexicon
        skills = len(lexicon.name_ids) + PRIOR_SKILLS
        ids = [*(term.id for term in query.terms), *query.pairs]
        df, head_df, max_tf = (values.tolist() for values in lexicon.postings.statistics(ids))
        self.terms = [*compress(query.terms, df)]
        self.unknown = [term for term, skills_with_it in zip(query.terms, df, strict=False) if not skills_with_it]
        count = len(self.terms)
        # There are few terms, so plain Python is quicker than arrays here.
        idfs = [
            idf(anywhere ** (1 - HEAD_SHARE) * (in_head + 0.5) ** HEAD_SHARE, skills)
            for anywhere, in_head in zip(df, head_df, strict=True)
            if anywhere
        ]
        weights = [
            term.emphasis * (CATALOG_IDF * rarity + GENERAL_IDF * term.general_idf)
            for term, rarity in zip(self.terms, idfs, strict=False)
        ]
        pair_emphases = compress(query.pairs.values(), df[len(query.terms) :])
        self.ids = [*compress(ids, df)]
        self._lists = [*zip(self.ids, filter(None, df), weights, strict=False)]
        norm = math.hypot(*weights) + 1  # so that long and short queries compare
        weights += [emphasis * rarity for emphasis, rarity in zip(pair_emphases, idfs[count:], strict=True)]
        self.weights = np.array(weights) / norm
        self.length = sum([term.emphasis for term in query.terms])
        # From 0 to 1: how far the query's words are ones that some skill is about.
        strengths = [term.emphasis * tf for term, tf in zip(query.terms, max_tf, strict=False)]
        self.term_strength: float = sum(strengths) / FULL / (self.length or 1)

    def shortlist(self, count: int, visible: Visible) -> Rows:
        """The best `count` rows by BM25F, in order of row."""
        budget = float(POSTINGS_BUDGET)
        if visible is not None:  # a narrow view may hold none of the skills that have the rare terms
            budget *= len(visible) / max(int(np.count_nonzero(visible)), 1)
        ids = []
        weights = []
        for id_, df, weight in sorted(self._lists, key=lambda term: term[1] / term[2]):  # the cheapest first
            ids.append(id_)
            weights.append(weight)
            budget -= df
            if budget < 0:
                break
        if not ids:
            return np.empty(0, np.intp)
        scores = self.lexicon.postings.scores(ids, weights, len(self.lexicon.name_ids))
        if visible is not None:
            scores = np.where(visible, scores, 0)
        return highest(scores, count)


class LexicalFeatures:
    """The lexical features of some candidates. Each candidate is a column."""

    def __init__(self, words: LexicalQuery, rows: Rows) -> None:
        self.words = words
        lexicon = words.lexicon
        count = len(words.terms)
        self._weights = words.weights[:count]
        evidence = lexicon.postings.evidence(words.ids, rows)
        # The axes are terms (then pairs), candidates, and the bytes of an EVIDENCE record.
        records = evidence.view(np.uint8).reshape(len(evidence), len(rows), 8)
        self._pairs = records[count:, :, 0] > 0
        self._fields = np.minimum(records[:count, :, :4], _FIELD_CAPS) * _FIELD_SCALES
        by_term = self._fields.reshape(count, 4 * len(rows))
        bm25f, in_head, _, _ = (self._weights @ by_term).reshape(-1, 4).T
        _, _, name_terms, prose_terms = by_term.sum(axis=0).reshape(-1, 4).T
        bits = _BITS.take(records[:count, :, 4:], axis=0).reshape(count, len(rows) * MAX_PASSAGES)
        self._passages = np.einsum("t,tp->p", self._weights.astype(np.float32), bits).reshape(-1, MAX_PASSAGES)
        self._penalty = np.where(prose_terms, 1, STUFFING_PENALTY)
        self.bm25f: Floats = bm25f * self._penalty
        in_passage = self._passages.max(axis=1) * self._penalty
        self.features: dict[str, Floats] = {
            "bm25f": self.bm25f,
            "words_in_passage": in_passage,
            "words_in_head": in_head,
            "words_together": np.maximum(in_passage, in_head),
            "word_pairs": words.weights[count:] @ self._pairs,
            "unmatched_name": lexicon.name_terms.take(rows) - name_terms,
            "body_length": np.log1p(lexicon.body_bytes.take(rows) / SHORT_BODY_BYTES),
            "description_length": np.log1p(lexicon.description_lengths.take(rows) / SHORT_DESCRIPTION_CHARS),
        }

    def coverage(self) -> dict[str, Floats]:
        """How much of each candidate's name is in the query, and how much of the query is in its head."""
        content = np.array([term.emphasis * term.general_idf / TYPICAL_IDF for term in self.words.terms])
        in_head = content @ self._fields[:, :, 1]
        name_terms = self._fields[:, :, 2].sum(axis=0)
        name_share = name_terms / np.maximum(name_terms + self.features["unmatched_name"], 1)
        has_first_term = self.words.terms[:1] == self.words.query.terms[:1]
        return {
            "name_share": name_share,
            "name_opens": self._fields[:1, :, 2].sum(axis=0) * (name_share == 1) * has_first_term,
            "head_share": in_head / (self.words.length + 1),
            "matched_in_head": np.log1p(in_head),
        }

    def distinctive(self, shares: Floats) -> Floats:
        """BM25F in which a term counts less the more the leading candidates all have it. `shares` sum to one."""
        tf = self._fields[:, :, 0]
        scores: Floats = (self._weights * (1 - tf @ shares)) @ tf * self._penalty
        return scores

    def evidence(self, column: int) -> dict[str, float]:
        """Signs that a candidate fits at all. Most use no statistics of the catalog, which may be tiny."""
        words = self.words
        features = self.features
        matched = in_head = in_name = 0.0
        unmatched = sum([term.emphasis * term.general_idf for term in words.unknown]) / TYPICAL_IDF
        for term, (tf, head, name, _) in zip(words.terms, self._fields[:, column].tolist(), strict=True):
            content = term.emphasis * term.general_idf / TYPICAL_IDF
            matched += content * tf
            in_head += content * head
            in_name += content * name
            unmatched += 0 if tf else content
        description_length = features["description_length"].item(column)
        return {
            "bm25f": self.bm25f.item(column),
            "words_together": features["words_together"].item(column),
            "matched": math.log1p(matched * self._penalty.item(column)),
            "matched_in_head": math.log1p(in_head),
            "matched_in_name": math.log1p(in_name),
            "matched_pairs": math.log1p(sum(self._pairs[:, column].tolist())),
            "unmatched": math.log1p(unmatched),
            "description_length": description_length,
            "long_description": max(description_length - _USUAL_DESCRIPTION, 0),
            "query_length": math.log1p(words.length),
            "other_language": words.query.is_foreign,
            "catalog_size": math.log(len(words.lexicon.name_ids)),
        }

    def best_passages(self) -> list[int]:
        """For each column, the number of the passage that has most of the query."""
        numbers: list[int] = self._passages.argmax(axis=1).tolist()
        return numbers

    def matched_terms(self, columns: list[int]) -> list[list[Term]]:
        """For each column, the terms that it holds, weightiest first."""
        terms = self.words.terms
        weights = self._weights.tolist()
        order = sorted(range(len(terms)), key=weights.__getitem__, reverse=True)
        return [[terms[term] for term in order if tf[term]] for tf in self._fields[:, columns, 0].T.tolist()]


def highest(scores: NDArray[np.number], count: int) -> Rows:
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
