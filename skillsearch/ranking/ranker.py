"""Ranks a catalog's skills for a request, and says how probably the best one fits.

One linear model orders the candidates. A logistic model then judges the best of them from evidence that it fits at all.
That probability is the best one's score, and the others' scores fall with their distance from it.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skillsearch.ranking.bm25 import Floats
from skillsearch.ranking.lexical import LexicalIndex, LexicalQuery
from skillsearch.ranking.names import NAME_SCORES, rows_named_by
from skillsearch.ranking.query import Term, parse_query
from skillsearch.ranking.request import Request, as_request, other_readings, read_request
from skillsearch.ranking.semantic import SemanticIndex, SemanticQuery
from skillsearch.ranking.typos import correct_words, suspect_words
from skillsearch.ranking.weights import CONFIDENCE, RANKING, SEARCH_FLOOR
from skillsearch.stores.base import Rows

PROBABLE = 0.5  # a skill is offered from this score up
LEXICAL_CANDIDATES, SEMANTIC_CANDIDATES = 16, 24
SCORE_DECAY = 0.3  # for each unit of rank score that a candidate lies behind the best
BESIDE_A_NAME = 0.85  # scales the other scores to under those of a name
FIRST_PASS = (2.0, 1.2)  # the weights of BM25F and similarity that tell the leading candidates
# An ask after this much background is ranked alone too. It wins if it is this clear, and gives the other's skill less.
LONG_BACKGROUND_CHARS, CLEAR_ASK, UNRELATED = 120, 0.9, 0.2
MIN_PART_TERMS = 2
SAME_SUBJECT_SHARE, SAME_SUBJECT_BM25F = 0.7, 0.3  # of the best BM25F for a part of a message, and in itself
# The encoder takes most of a search's time. In a large catalog, whose word statistics are good, running it on a request
# that words decide by this margin, or on more than the start of a request, gains nothing on left-out publishers.
LARGE_CATALOG, DECISIVE_MARGIN, LARGE_CATALOG_CHARS = 1000, 1.2, 200
SMALL_TALK_LENGTH = 2.0  # in terms, by their emphasis
COPY_OVERLAP = 0.7  # of the words of two descriptions

Visible = NDArray[np.bool_] | None


class Match(NamedTuple):
    row: int
    score: float
    passage: int
    terms: list[str]
    explanation: dict[str, Any] | None


class Candidates:
    """Some rows, ranked for one request. Each is a column of `rank_scores`; `order` lists the columns, best first."""

    def __init__(self, rows: Rows, lexical: LexicalQuery, semantic: SemanticQuery | None = None) -> None:
        self.rows, self.query, self.model = rows, lexical, semantic.index.model if semantic else "keyword"
        self._lexical = lexical.examine(rows)
        self._semantic = semantic.examine(rows) if semantic else None
        self.features = self._features()
        weights = RANKING[self.model]
        # Rounded, so that equal skills tie whatever order their sums were taken in; the lower row then wins.
        self.rank_scores: Floats = np.dot([*weights.values()], [self.features[name] for name in weights]).round(5)
        self.order: list[int] = (-self.rank_scores).argsort(kind="stable").tolist()
        self.best = int(rows[self.order[0]])
        self.evidence = self._evidence(self.order[0], alone=False)
        self.probability = self._probability(self.evidence)

    def probability_alone(self, row: int) -> float:
        """How probably a row would fit if it were the only candidate."""
        return self._probability(self._evidence(int(self.rows.searchsorted(row)), alone=True))

    def _evidence(self, column: int, alone: bool) -> dict[str, float]:
        evidence = {"bias": 1, **self._lexical.evidence(column)}
        if self._semantic:
            evidence |= self._semantic.evidence(column, alone)
            # A long request says more than any skill does, so the same cosine means more.
            evidence["similarity_by_length"] = evidence["highest_similarity"] * evidence["query_length"]
        return evidence

    def _probability(self, evidence: dict[str, float]) -> float:
        # The logistic function, which cannot overflow this way.
        return 0.5 + 0.5 * math.tanh(log_odds(CONFIDENCE[self.model], evidence) / 2)

    def _features(self) -> dict[str, Floats]:
        if not self._semantic:
            return self._lexical.features
        similarity = self._semantic.similarity
        first_pass = FIRST_PASS[0] * self._lexical.bm25f + FIRST_PASS[1] * similarity
        shares = np.exp(first_pass - first_pass.max())
        return self._lexical.features | {
            "similarity": similarity,
            "similarity_weak_words": (1 - self.query.term_strength) * similarity,
            "distinctive_words": self._lexical.distinctive(shares / shares.sum()),
        }

    def scores(self, count: int | None = None) -> dict[int, float]:
        """Row to score, best first, for all candidates or the best `count`."""
        rows, ranks = self.rows.tolist(), self.rank_scores.tolist()
        best = ranks[self.order[0]]
        return {rows[at]: self.probability * math.exp(SCORE_DECAY * (ranks[at] - best)) for at in self.order[:count]}

    def is_decisive(self, margin: float) -> bool:
        """Whether the best is `margin` ahead of all but its own copies, which the encoder could not tell from it."""
        best, *others = self.order
        # Require a larger margin when the query's terms are weak in every skill.
        within_reach = self.rank_scores[best] - margin / max(self.query.term_strength, 0.01)
        rivals = [*takewhile(lambda column: self.rank_scores[column] > within_reach, others)]
        if not rivals:
            return bool(others) or bool(within_reach > 0)
        wording = (set(self.query.lexicon.description(self.rows[column]).split()) for column in [best, *rivals])
        own = next(wording)
        return all(len(own & words) >= COPY_OVERLAP * len(own | words) for words in wording)

    def matches(self, scores: Mapping[int, float], names: Mapping[int, str], explain: bool) -> list[Match]:
        """A match for each row of `scores`. `names` says how the request named some of them."""
        columns, passages = self.rows.searchsorted([*scores]).tolist(), self._lexical.best_passages()
        return [
            Match(
                row,
                scores[row],
                passages[column],
                [term.text for term in terms],
                self._explain(column, terms, names.get(row)) if explain else None,
            )
            for row, column, terms in zip(scores, columns, self._lexical.matched_terms(columns), strict=True)
        ]

    def _explain(self, column: int, matched: list[Term], named: str | None) -> dict[str, Any]:
        ranking, confidence = RANKING[self.model], CONFIDENCE[self.model]
        return {
            "matched_words": _words(matched),
            "query_words": _words(self.query.query.terms),
            "ranked_by": named or ("words and meaning" if self._semantic else "words"),
            "features": {name: round(ranking[name] * float(self.features[name][column]), 3) for name in ranking},
            "margin": round(float(self.rank_scores.max() - self.rank_scores[column]), 3),
            "evidence": {name: round(confidence[name] * self.evidence[name], 3) for name in confidence},
        }


class Ranker(NamedTuple):
    """Finds and ranks candidates among the visible skills of one index."""

    lexicon: LexicalIndex
    semantic: SemanticIndex | None
    visible: Visible
    top_k: int = 1

    def assess(
        self, request: Request, include: Iterable[int] = (), lexical: LexicalQuery | None = None
    ) -> Candidates | None:
        """The candidates for a request, with the rows in `include`. None if there are none.

        `lexical` saves looking the request up again, and says that `include` has its shortlist.
        """
        found = self.candidates(request, include, lexical)
        if (not found or found.probability < PROBABLE) and (readings := other_readings(request)):
            others = [self.candidates(reading, include) for reading in readings]
            return max(filter(None, [found, *others]), key=lambda other: other.probability, default=None)
        if found and len(request.background) > max(LONG_BACKGROUND_CHARS, 2 * len(request.ask)):
            # An ask that is clear by itself, and has nothing to do with the background's skill, stands alone.
            other = self.for_part(as_request(request.ask), [found.best], include)
            if other and other.probability > CLEAR_ASK and other.scores()[found.best] < UNRELATED:
                return other
        return found

    def for_part(self, part: Request, chosen: Collection[int], include: Iterable[int] = ()) -> Candidates | None:
        """The candidates for one part of a message. None, and no encoding, if its words are about a `chosen` row."""
        lexical, _ = self.look_up(part)
        if len(lexical.query.terms) < MIN_PART_TERMS:
            return None
        rows = self.shortlist(lexical, [*chosen, *include])
        if chosen:
            ordered = sorted(rows)
            bm25f = dict(zip(ordered, lexical.examine(np.array(ordered, np.intp)).bm25f.tolist(), strict=True))
            if max(bm25f[row] for row in chosen) >= max(SAME_SUBJECT_SHARE * max(bm25f.values()), SAME_SUBJECT_BM25F):
                return None
        return self.candidates(part, rows, lexical)

    def look_up(self, request: Request) -> tuple[LexicalQuery, bool]:
        """The request's terms with typos corrected, and whether it may have had one."""
        lexical = LexicalQuery(parse_query(request), self.lexicon)
        suspects = suspect_words(lexical)
        if corrections := correct_words(suspects, self.lexicon.postings):
            lexical = LexicalQuery(parse_query(request, corrections), self.lexicon)
        return lexical, bool(suspects)

    def shortlist(self, lexical: LexicalQuery, include: Iterable[int] = ()) -> set[int]:
        """The best rows by words, and those in `include`."""
        return {*lexical.shortlist(max(LEXICAL_CANDIDATES, self.top_k), self.visible).tolist(), *include}

    def by_words(self, lexical: LexicalQuery, rows: set[int]) -> Candidates | None:
        """These rows, ranked without the encoder."""
        return Candidates(np.array(sorted(rows), np.intp), lexical) if rows else None

    def candidates(
        self, request: Request, include: Iterable[int] = (), lexical: LexicalQuery | None = None
    ) -> Candidates | None:
        """The candidates for this one reading of a request."""
        rows = {*include}
        if lexical is None:
            lexical, _ = self.look_up(request)
            rows = self.shortlist(lexical, rows)
        if self.semantic is None:
            return self.by_words(lexical, rows)
        vector = SemanticQuery(request.text, self.semantic)
        rows.update(vector.shortlist(max(SEMANTIC_CANDIDATES, self.top_k), self.visible).tolist())
        return Candidates(np.array(sorted(rows), np.intp), lexical, vector) if rows else None


def rank(query: str, ranker: Ranker, min_score: float | None, explain: bool) -> list[Match]:
    """Search: the best `top_k` visible skills that score `min_score`, or else the generous default floor."""
    lexicon, semantic, visible, top_k = ranker
    request = read_request(query) or as_request(query)
    lexical, may_have_typo = ranker.look_up(request)
    names = rows_named_by(query, lexicon, visible, may_have_typo)
    found, shortlist = None, ranker.shortlist(lexical, names)
    is_large = len(lexicon.name_ids) >= LARGE_CATALOG and not lexical.query.is_foreign and not other_readings(request)
    if names or is_large:
        found = ranker.by_words(lexical, shortlist)
    if not (found and (names or not semantic or found.is_decisive(DECISIVE_MARGIN))):
        if is_large:
            found = ranker.candidates(request._replace(text=request.text[:LARGE_CATALOG_CHARS]), shortlist, lexical)
        else:
            found = ranker.assess(request, shortlist, lexical)
    if not found:
        return []
    floor = SEARCH_FLOOR[found.model] / floor_divisor(found.query) if min_score is None else min_score
    return found.matches(top_scores(found, names, top_k, floor), names, explain)


def log_odds(weights: Mapping[str, float], features: Mapping[str, float]) -> float:
    """A logistic model's weighted sum."""
    return sum([weight * features[name] for name, weight in weights.items()])


def floor_divisor(query: LexicalQuery) -> float:
    """The default floor is there for small talk, which is short, so it falls quickly as a query says more."""
    return max(query.length / SMALL_TALK_LENGTH, 1) ** 4


def top_scores(found: Candidates, names: Mapping[int, str], top_k: int, floor: float) -> dict[int, float]:
    """Row to score for the best `top_k` that reach `floor`, with named skills first."""
    scores = found.scores(top_k)
    if names:
        named = {row: NAME_SCORES[how] for row, how in names.items()}
        scores = {row: BESIDE_A_NAME * score for row, score in scores.items()} | named
        scores = {row: scores[row] for row in sorted(scores, key=lambda row: -scores[row])[:top_k]}
    return {row: score for row, score in scores.items() if score >= floor}


def _words(terms: list[Term]) -> list[str]:
    return [*dict.fromkeys(term.word.decode(errors="replace") for term in terms)]
