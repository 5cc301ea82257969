"""A ranking's rows as matches, with their explanations."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from skillsearch.ranking.bm25 import Floats
from skillsearch.ranking.names import NAME_SCORES, Names
from skillsearch.ranking.query import Term
from skillsearch.ranking.ranker import Scored
from skillsearch.ranking.tables import RANKING

Features = Mapping[str, Floats | float]  # each has a value for each candidate, or one for all

VOTERS = {"like an example": "example_vote", "earlier use": "use_vote"}


class Match(NamedTuple):
    row: int
    score: float
    reason: str | None  # a key of NAME_SCORES, or of VOTERS if those decided
    vote: float  # of the examples and the remembered turns together
    passage: int
    terms: list[str]
    explanation: dict[str, Any] | None

    @property
    def is_named(self) -> bool:
        return self.reason in NAME_SCORES


def make_matches(scored: Scored, scores: Mapping[int, float], names: Names, evidence: Features | None) -> list[Match]:
    """A match for each row of `scores`, which is explained if there is `evidence`: the parts of its log-odds."""
    if not scores:
        return []
    columns = scored.rows.searchsorted(list(scores)).tolist()
    passages = scored.lexical.best_passages()
    votes = np.zeros(len(scored.rows)) + sum([scored.votes.get(name, 0) for name in VOTERS.values()])
    matches = []
    for row, column, terms in zip(scores, columns, scored.lexical.matched_terms(columns), strict=True):
        explanation = _explain(scored, column, terms, names.get(row), evidence) if evidence else None
        texts = [term.text for term in terms]
        matches.append(
            Match(row, scores[row], names.get(row), votes.item(column), passages[column], texts, explanation)
        )
    return matches


def voter(scored: Scored, row: int) -> str:
    """Which votes moved a candidate most, up or down."""
    column = scored.rows.searchsorted(row)
    sizes = {name: abs(np.asarray(scored.votes[vote])[column]) for name, vote in VOTERS.items() if vote in scored.votes}
    return max(sizes, key=lambda name: sizes[name])


def _explain(
    scored: Scored, column: int, matched: list[Term], how_named: str | None, evidence: Features
) -> dict[str, Any]:
    def of_column(parts: Features) -> dict[str, float]:
        return {name: round(np.broadcast_to(part, len(scored.rows)).item(column), 3) for name, part in parts.items()}

    weights = RANKING[scored.model] | ({"votes": 1} if "votes" in scored.features else {})
    return {
        "matched_words": _as_typed(matched),
        "query_words": _as_typed(scored.lexical.words.query.terms),
        "ranked_by": how_named or ("words and meaning" if scored.semantic else "words"),
        "features": of_column({name: weight * scored.features[name] for name, weight in weights.items()}),
        "margin": round(float(scored.rank_scores.max() - scored.rank_scores[column]), 3),
        "evidence": of_column(evidence),
    }


def _as_typed(terms: list[Term]) -> list[str]:
    return list(dict.fromkeys(term.word.decode(errors="replace") for term in terms))
