"""Ranks a catalog's skills for a request, in three stages.

1. `Ranker.retrieve` finds a few dozen candidates, by words and by meaning.
2. `score` computes their features, and orders them by a linear model.
3. `calibrate` judges by a logistic model how probably the best one fits at all.

`rank` runs the last two. A new stage is a function that is called there.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skillsearch.ranking.bm25 import Floats
from skillsearch.ranking.lexical import LexicalFeatures, LexicalIndex, LexicalQuery, Visible
from skillsearch.ranking.query import parse_query
from skillsearch.ranking.request import Request, as_request, other_readings
from skillsearch.ranking.semantic import SemanticFeatures, SemanticIndex, SemanticQuery
from skillsearch.ranking.tables import CONFIDENCE, RANKING
from skillsearch.ranking.typos import correct_words, suspect_words
from skillsearch.stores.base import Rows

PROBABLE = 0.5  # a skill is offered from this score up
LEXICAL_CANDIDATES = 16
SEMANTIC_CANDIDATES = 24
SCORE_DECAY = 0.3  # for each unit of rank score that a candidate lies behind the best
# The weights that tell the leading candidates, before the linear model has all its features.
FIRST_PASS_BM25F = 2.0
FIRST_PASS_SIMILARITY = 1.2
# An ask after this much background is ranked alone too. It wins if it is this clear, and gives the other's skill less.
LONG_BACKGROUND_CHARS = 120
CLEAR_ASK = 0.9
UNRELATED = 0.2
MIN_PART_TERMS = 2
# A part of a message is about a skill that has this share of the best BM25F, and this much in itself.
SAME_SUBJECT_SHARE = 0.7
SAME_SUBJECT_BM25F = 0.3


class Candidates(NamedTuple):
    """What `retrieve` found."""

    rows: Rows  # ascending, and perhaps none
    words: LexicalQuery
    vector: SemanticQuery | None = None


class Scored(NamedTuple):
    """What `score` gives. Each candidate is a column of the arrays."""

    rows: Rows
    model: str  # which weights apply: "keyword", "default" or "other"
    lexical: LexicalFeatures
    semantic: SemanticFeatures | None
    features: dict[str, Floats]
    rank_scores: Floats
    order: list[int]  # the columns, best first

    def column(self, row: int) -> int:
        return int(self.rows.searchsorted(row))


class Ranking(NamedTuple):
    """What `calibrate` gives. The best row's score is `probability`, and the others' fall with their distance."""

    scored: Scored
    best: int  # a row
    evidence: dict[str, float]
    probability: float

    def scores(self, count: int | None = None) -> dict[int, float]:
        """Row to score, best first, for all candidates or the best `count`."""
        rows = self.scored.rows.tolist()
        ranks = self.scored.rank_scores.tolist()
        order = self.scored.order[:count]
        return {rows[at]: self.probability * math.exp(SCORE_DECAY * (ranks[at] - ranks[order[0]])) for at in order}


@dataclass(frozen=True)
class Ranker:
    """Ranks the visible skills of one index. Where a method takes `include`, those rows are candidates too."""

    lexicon: LexicalIndex
    semantic: SemanticIndex | None
    visible: Visible
    top_k: int = 1

    def retrieve(self, request: Request, include: Iterable[int] = ()) -> Candidates:
        words, _ = self.look_up(request)
        return self.add_by_meaning(self.retrieve_by_words(words, include), request.text)

    def look_up(self, request: Request) -> tuple[LexicalQuery, bool]:
        """The request's terms with typos corrected, and whether it may have had one."""
        words = LexicalQuery(parse_query(request), self.lexicon)
        suspects = suspect_words(words)
        corrections = correct_words(suspects, self.lexicon.postings)
        if corrections:
            words = LexicalQuery(parse_query(request, corrections), self.lexicon)
        return words, bool(suspects)

    def retrieve_by_words(self, words: LexicalQuery, include: Iterable[int] = ()) -> Candidates:
        best = words.shortlist(max(LEXICAL_CANDIDATES, self.top_k), self.visible)
        return Candidates(_union(best, include), words)

    def add_by_meaning(self, candidates: Candidates, text: str) -> Candidates:
        """Run the encoder on `text`, if there is one."""
        if self.semantic is None:
            return candidates
        vector = SemanticQuery(text, self.semantic)
        nearest = vector.shortlist(max(SEMANTIC_CANDIDATES, self.top_k), self.visible)
        return Candidates(_union(nearest, candidates.rows.tolist()), candidates.words, vector)

    def best_reading(self, request: Request, first: Ranking | None, include: Collection[int]) -> Ranking | None:
        """`first`, the request's own ranking, or that of another reading of its message which a skill fits better."""
        readings = other_readings(request) if not first or first.probability < PROBABLE else []
        if readings:
            rankings = [first, *(rank(self.retrieve(reading, include)) for reading in readings)]
            return max(filter(None, rankings), key=lambda ranking: ranking.probability, default=None)
        if first and len(request.background) > max(LONG_BACKGROUND_CHARS, 2 * len(request.ask)):
            ask = self.rank_part(as_request(request.ask), [first.best], include)
            if ask and ask.probability > CLEAR_ASK and ask.scores()[first.best] < UNRELATED:
                return ask
        return first

    def rank_part(self, part: Request, chosen: Collection[int], include: Iterable[int] = ()) -> Ranking | None:
        """Rank one part of a message. None, and no encoding, if its words are about a `chosen` row."""
        words, _ = self.look_up(part)
        if len(words.query.terms) < MIN_PART_TERMS:
            return None
        candidates = self.retrieve_by_words(words, [*chosen, *include])
        if chosen:
            bm25f = LexicalFeatures(words, candidates.rows).bm25f
            of_chosen = bm25f[candidates.rows.searchsorted(list(chosen))]
            if of_chosen.max() >= max(SAME_SUBJECT_SHARE * bm25f.max(), SAME_SUBJECT_BM25F):
                return None
        return rank(self.add_by_meaning(candidates, part.text))


def rank(candidates: Candidates) -> Ranking | None:
    """The stages after `retrieve`. None if there are no candidates."""
    if not len(candidates.rows):
        return None
    return calibrate(score(candidates))


def score(candidates: Candidates) -> Scored:
    rows, words, vector = candidates
    lexical = LexicalFeatures(words, rows)
    semantic = SemanticFeatures(vector, rows) if vector else None
    features = lexical.features
    if semantic:
        first_pass = FIRST_PASS_BM25F * lexical.bm25f + FIRST_PASS_SIMILARITY * semantic.similarity
        shares = np.exp(first_pass - first_pass.max())
        features = features | {
            "similarity": semantic.similarity,
            "similarity_weak_words": (1 - words.term_strength) * semantic.similarity,
            "distinctive_words": lexical.distinctive(shares / shares.sum()),
        }
    model = vector.index.model if vector else "keyword"
    weights = RANKING[model]
    # Rounded, so that equal skills tie whatever order their sums were taken in; the lower row then wins.
    rank_scores = np.dot(list(weights.values()), [features[name] for name in weights]).round(5)
    order = (-rank_scores).argsort(kind="stable").tolist()
    return Scored(rows, model, lexical, semantic, features, rank_scores, order)


def calibrate(scored: Scored) -> Ranking:
    column = scored.order[0]
    evidence = _evidence(scored, column, alone=False)
    return Ranking(scored, scored.rows.item(column), evidence, _probability(scored.model, evidence))


def probability_alone(scored: Scored, row: int) -> float:
    """How probably a row would fit if it were the only candidate."""
    return _probability(scored.model, _evidence(scored, scored.column(row), alone=True))


def log_odds(weights: Mapping[str, float], features: Mapping[str, float]) -> float:
    return sum([weight * features[name] for name, weight in weights.items()])


def _evidence(scored: Scored, column: int, alone: bool) -> dict[str, float]:
    evidence = {"bias": 1, **scored.lexical.evidence(column)}
    if scored.semantic:
        evidence |= scored.semantic.evidence(column, alone)
        # A long request says more than any skill does, so the same cosine means more.
        evidence["similarity_by_length"] = evidence["highest_similarity"] * evidence["query_length"]
    return evidence


def _probability(model: str, evidence: dict[str, float]) -> float:
    """The logistic function, in a form that cannot overflow."""
    return 0.5 + 0.5 * math.tanh(log_odds(CONFIDENCE[model], evidence) / 2)


def _union(rows: Rows, others: Iterable[int]) -> Rows:
    return np.array(sorted({*rows.tolist(), *others}), np.intp)
