"""Scores a catalog's skills for a query: words first, then meaning unless the words are decisive.

One linear model orders the candidates. Two more judge the best of them from absolute evidence: whether the request is
a task at all, and whether it is on that skill's subject. One cannot do both, since a long request is surely a task but
shares more words by chance. The lower chance is the best one's score, and the others' fall with their distance from it.
"""

import math
from functools import lru_cache
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skillsearch.ranking.analyzer import squash, term_id
from skillsearch.ranking.bm25 import Floats
from skillsearch.ranking.lexical import LexicalIndex, LexicalQuery
from skillsearch.ranking.query import parse_query, prose
from skillsearch.ranking.semantic import SemanticIndex, SemanticQuery
from skillsearch.ranking.typos import correct_word, near_name_rows
from skillsearch.ranking.weights import CONFIDENCE, RANKING
from skillsearch.stores.base import Rows

DEFAULT_FLOOR = 0.15
LEXICAL_CANDIDATES, SEMANTIC_CANDIDATES = 24, 24
SCORE_DECAY = 0.3  # for each unit that a candidate lies behind the best
# Past both, the encoder seldom changes the answer, so it is not run. Among thousands of skills the close rivals are so
# alike that it tells them apart no better than words do, and less of a margin is enough.
DECISIVE_CONFIDENCE = 0.6
DECISIVE_MARGINS = {500: 1.5, 4000: 1.2}  # by the number of skills, and on a line between
COPY_OVERLAP = 0.7  # of the words of two descriptions
MAX_CORRECTED_TERMS, MAX_TYPOS = 6, 2  # in a longer query, unknown words are rarely typos and rarely matter
LONGEST_NAME = 255
BESIDE_A_NAME = 0.85  # scales the other scores to under these
NAMED_SCORES = {"exact name": 1.0, "name": 0.99, "name with a typo": 0.9}

Visible = NDArray[np.bool_] | None


class Match(NamedTuple):
    row: int
    score: float
    passage: int
    terms: list[str]
    explanation: dict[str, Any] | None


class Candidates:
    """Some rows, with their features and their order."""

    def __init__(self, rows: Rows, words: LexicalQuery, meaning: SemanticQuery | None = None) -> None:
        self.rows, self.mode = rows, "hybrid" if meaning else "keyword"
        self._search, self.words = words, words.examine(rows)
        self._meaning = meaning.examine(rows) if meaning else None
        self.features = self.words.features | (self._meaning.features(words.term_strength) if self._meaning else {})
        weights = RANKING[self.mode]
        # Rounded, so that equal skills tie whatever order their sums were taken in; the lower row then wins.
        self.rank_scores: Floats = np.dot([weights[name] for name in self.features], [*self.features.values()]).round(5)
        self.order: list[int] = (-self.rank_scores).argsort(kind="stable").tolist()
        self.evidence = {"bias": 1, **self.words.absolute_features(self.order[0])}
        self.evidence |= self._meaning.absolute_features(self.order[0]) if self._meaning else {}
        logit, self._doubt = min(
            (_log_odds(judge, self.evidence), name) for name, judge in CONFIDENCE[self.mode].items()
        )
        self.confidence = 0.5 + 0.5 * math.tanh(logit / 2)

    def is_decisive(self, margin: float) -> bool:
        """Whether the best is far ahead of all but its own copies, which the encoder could not tell from it."""
        if self.confidence < DECISIVE_CONFIDENCE:
            return False
        best, *others = self.order
        # A margin counts for less where the query's words are no skill's own.
        within_reach = self.rank_scores[best] - margin / max(self._search.term_strength, 0.01)
        rivals = [*takewhile(lambda column: self.rank_scores[column] > within_reach, others)]
        if not rivals:
            return bool(others) or bool(within_reach > 0)
        wording = (set(self._search.lexicon.description(self.rows[column]).split()) for column in [best, *rivals])
        own = next(wording)
        return all(len(own & words) >= COPY_OVERLAP * len(own | words) for words in wording)

    def explain(self, column: int) -> dict[str, Any]:
        order, fit = RANKING[self.mode], CONFIDENCE[self.mode][self._doubt]
        return {
            "ranked by": "words and meaning" if self._meaning else "words",
            "merit": {name: round(order[name] * float(values[column]), 3) for name, values in self.features.items()},
            "behind the best": round(float(self.rank_scores.max() - self.rank_scores[column]), 3),
            "fit of the best": round(self.confidence, 3),
            "least sure that it": self._doubt,
            "evidence of fit": {name: round(weight * self.evidence[name], 3) for name, weight in fit.items()},
        }


def rank(
    query: str,
    lexicon: LexicalIndex,
    semantic: SemanticIndex | None,
    visible: Visible,
    top_k: int,
    min_score: float | None,
    explain: bool,
) -> list[Match]:
    floor = DEFAULT_FLOOR if min_score is None else min_score
    words, has_typo = look_up(query, lexicon)
    named = _named_rows(query, lexicon, visible, has_typo)
    rows = words.shortlist(max(LEXICAL_CANDIDATES, top_k), visible)
    if named:
        rows = _union(rows, np.array([*named], np.intp))
    found = Candidates(rows, words) if len(rows) else None
    margin = _decisive_margin(len(lexicon.name_ids), words.is_foreign)
    if semantic and not (found and (named or found.is_decisive(margin))):
        meaning = SemanticQuery(prose(query), semantic)
        rows = _union(rows, meaning.shortlist(max(SEMANTIC_CANDIDATES, top_k), visible))
        found = Candidates(rows, words, meaning) if len(rows) else None
    return _matches(found, named, top_k, floor, explain) if found else []


def look_up(query: str, lexicon: LexicalIndex) -> tuple[LexicalQuery, bool]:
    """The search by words, with typos mended, and whether the query may have had one."""
    words = LexicalQuery(parse_query(query), lexicon)
    unknown = {term.word for term in words.unknown}
    if not 0 < len(unknown) <= MAX_TYPOS or len(words.terms) + len(words.unknown) > MAX_CORRECTED_TERMS:
        return words, False
    corrections = {word: spelling.encode() for word in unknown if (spelling := correct_word(word, lexicon.postings))}
    return (LexicalQuery(parse_query(query, corrections), lexicon) if corrections else words), True


def _named_rows(query: str, lexicon: LexicalIndex, visible: Visible, has_typo: bool) -> dict[int, str]:
    """The skills whose name is the whole query, and how nearly."""
    typed = query.strip()
    if len(typed) > LONGEST_NAME:
        return {}
    squashed = squash(typed)
    rows = (lexicon.name_ids == term_id(squashed)).nonzero()[0].tolist()
    named = {row: "exact name" if lexicon.name(row) == typed else "name" for row in rows}
    named = {row: how for row, how in named.items() if squashed or how == "exact name"}
    if not any(visible is None or visible[row] for row in named) and (has_typo or ("-" in typed and " " not in typed)):
        named = dict.fromkeys(near_name_rows(squashed, lexicon.name_ids).tolist(), "name with a typo")
    return {row: how for row, how in named.items() if visible is None or visible[row]}


@lru_cache
def _decisive_margin(skills: int, is_foreign: bool) -> float:
    """Words tell little of a request in another language, however large the catalog."""
    return float(np.interp(0 if is_foreign else skills, [*DECISIVE_MARGINS], [*DECISIVE_MARGINS.values()]))


def _log_odds(weights: dict[str, float], evidence: dict[str, float]) -> float:
    return sum([weight * evidence[name] for name, weight in weights.items()])


def _union(rows: Rows, others: Rows) -> Rows:
    return np.array(sorted({*rows.tolist(), *others.tolist()}), np.intp)


def _matches(found: Candidates, named: dict[int, str], top_k: int, floor: float, explain: bool) -> list[Match]:
    rows, rank_scores, order = found.rows.tolist(), found.rank_scores.tolist(), found.order
    best = found.confidence * (BESIDE_A_NAME if named else 1)
    scores = {
        column: best * math.exp(SCORE_DECAY * (rank_scores[column] - rank_scores[order[0]])) for column in order[:top_k]
    }
    if named:
        scores |= {column: NAMED_SCORES[named[rows[column]]] for column in order if rows[column] in named}
    columns = [column for column in sorted(scores, key=lambda column: -scores[column]) if scores[column] >= floor]
    passages, matches = found.words.best_passages(), []
    for column, terms in zip(columns[:top_k], found.words.terms_held(columns), strict=False):
        explanation = None
        if explain:
            explanation = {"words": terms, **found.explain(column)}
            explanation["ranked by"] = named.get(rows[column], explanation["ranked by"])
        matches.append(Match(rows[column], scores[column], passages[column], terms, explanation))
    return matches
