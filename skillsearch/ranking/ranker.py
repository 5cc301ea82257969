"""Ranks a catalog's skills for a request, in four stages.

1. `Ranker.retrieve` finds a few dozen candidates: by words, by meaning, and by what like requests needed.
2. `score` computes their features, and orders them by a linear model.
3. `calibrate` judges by a logistic model how probably the best one fits at all.
4. A search then applies the votes of like requests with `rerank`. An offer weighs them in its own model.

`rank` runs the second and the third.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skillsearch.ranking.bm25 import Floats
from skillsearch.ranking.lexical import LexicalFeatures, LexicalIndex, LexicalQuery, Visible
from skillsearch.ranking.memory import Examples, Label, Memory, Recalled, request_words, word_hashes
from skillsearch.ranking.query import parse_query
from skillsearch.ranking.request import Request
from skillsearch.ranking.semantic import SemanticFeatures, SemanticIndex, SemanticQuery
from skillsearch.ranking.tables import CONFIDENCE, RANKING
from skillsearch.ranking.typos import correct_words, suspect_words
from skillsearch.stores.base import Rows

PROBABLE = 0.5
LEXICAL_CANDIDATES = 16
SEMANTIC_CANDIDATES = 24
SCORE_DECAY = 0.3  # for each unit of rank score that a candidate lies behind the best
# The weights that tell the leading candidates, before the linear model has all its features.
FIRST_PASS_BM25F = 2.0
FIRST_PASS_SIMILARITY = 1.2
# What a whole vote adds to a rank score in a search.
EXAMPLE_LIFT = 30
USE_LIFT = 20
VOTE_LOG_ODDS = 0.4  # for each unit of lift
MIN_START = 0.02
# From this likeness a request is a variant of an example: if no description fits it, and if one surely does.
VARIANT = (0.45, 0.85)


class Candidates(NamedTuple):
    """What `retrieve` found."""

    rows: Rows  # ascending, and perhaps none
    words: LexicalQuery
    vector: SemanticQuery | None = None
    recalled: Sequence[Recalled] = ()


class Scored(NamedTuple):
    """What `score` gives. Each candidate is a column of the arrays."""

    rows: Rows
    model: str  # as `Ranker.model`, but "keyword" if the encoder was skipped
    lexical: LexicalFeatures
    semantic: SemanticFeatures | None
    features: dict[str, Floats]
    rank_scores: Floats
    order: list[int]  # the columns, best first
    votes: Mapping[str, Floats | float]  # the features from examples and from use; empty without either

    @property
    def best(self) -> int:
        return int(self.rows[self.order[0]])


class Ranking(NamedTuple):
    """What `calibrate` gives. The best row's score is `probability`, and the others' fall with their distance."""

    scored: Scored
    evidence: dict[str, float]
    log_odds: float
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
    examples: Examples | None = None
    use: Memory | None = None  # the remembered turns

    @property
    def model(self) -> str:
        """Which weights apply: "keyword", "default" or "other"."""
        return self.semantic.model if self.semantic else "keyword"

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
        """Run the encoder on `text`, if there is one, and recall the requests that are like it."""
        rows = candidates.rows
        vector = None
        if self.semantic:
            vector = SemanticQuery(text, self.semantic)
            rows = _union(vector.shortlist(max(SEMANTIC_CANDIDATES, self.top_k), self.visible), rows.tolist())
        memories = [memory for memory in (self.examples, self.use) if memory]
        hashes = word_hashes(request_words(text)) if memories else []
        recalled = [memory.recall(hashes, vector, self.visible) for memory in memories]
        if recalled:
            rows = _union(rows, [row for each in recalled for row in each.suggested()])
        return Candidates(rows, candidates.words, vector, recalled)

    def taught(self, message: str, request: Request | None) -> Label | None:
        """The label of a message that is an example, as a whole or without a host's wrappers."""
        if self.examples is None:
            return None
        is_wrapped = request and request.typed not in ("", message) and not (request.pasted or request.fuller)
        label = self.examples.label(message, self.visible)
        return label or (self.examples.label(request.typed, self.visible) if request and is_wrapped else None)

    def rank_fuller(self, request: Request, first: Ranking | None, include: Iterable[int] = ()) -> Ranking | None:
        """Rank the request's fuller reading, if it has one and no skill probably fits the `first`."""
        if request.fuller is None or (first and first.probability >= PROBABLE):
            return None
        return rank(self.retrieve(request.fuller, include))


def rank(candidates: Candidates) -> Ranking | None:
    """The stages after `retrieve`. None if there are no candidates."""
    if not len(candidates.rows):
        return None
    return calibrate(score(candidates))


def score(candidates: Candidates) -> Scored:
    rows, words, vector, recalled = candidates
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
    votes = {name: values for each in recalled for name, values in each.features(rows).items()}
    return Scored(rows, model, lexical, semantic, features, rank_scores, order, votes)


def calibrate(scored: Scored) -> Ranking:
    column = scored.order[0]
    evidence = {"bias": 1, **scored.lexical.evidence(column)}
    if scored.semantic:
        evidence |= scored.semantic.evidence(column)
        # A long request says more than any skill does, so the same cosine means more.
        evidence["similarity_by_length"] = evidence["highest_similarity"] * evidence["query_length"]
    odds = log_odds(CONFIDENCE[scored.model], evidence)
    return Ranking(scored, evidence, odds, float(logistic(odds)))


def rerank(ranking: Ranking) -> Ranking:
    """Lift each candidate by its votes. Its lift is the feature `votes`, which adds to its rank score."""
    scored = ranking.scored
    if not scored.votes:
        return ranking
    none = np.zeros(len(scored.rows))
    by_examples = none + EXAMPLE_LIFT * scored.votes.get("example_vote", 0)
    own = by_examples + USE_LIFT * scored.votes.get("use_vote", 0)
    lifts = own.copy()
    has_examples = none + scored.votes.get("example_cover", 0) > 0
    is_variant = np.max(scored.votes.get("example_nearest", 0)) >= np.interp(ranking.probability, (0, 1), VARIANT)
    if has_examples.any() and not is_variant:
        # The others rise with the best that has some, so that examples only reorder the skills that have them.
        gain = (scored.rank_scores + by_examples)[has_examples].max() - scored.rank_scores[has_examples].max()
        lifts[~has_examples] += max(gain, 0)
    rank_scores = (scored.rank_scores + lifts).round(5)
    order = (-rank_scores).argsort(kind="stable").tolist()
    odds = ranking.log_odds
    if order[0] != scored.order[0]:  # the new best starts from its own score
        start = min(max(ranking.scores()[scored.rows.item(order[0])], MIN_START), 1 - MIN_START)
        odds = math.log(start / (1 - start))
    odds += VOTE_LOG_ODDS * own.item(order[0])
    scored = scored._replace(rank_scores=rank_scores, order=order, features=scored.features | {"votes": lifts})
    return Ranking(scored, ranking.evidence | {"votes": odds - ranking.log_odds}, odds, float(logistic(odds)))


def logistic(log_odds: Floats | float) -> Floats:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)  # this form cannot overflow


def log_odds(weights: Mapping[str, float], features: Mapping[str, float]) -> float:
    return sum([weight * features[name] for name, weight in weights.items()])


def _union(rows: Rows, others: Iterable[int]) -> Rows:
    return np.array(sorted({*rows.tolist(), *others}), np.intp)
