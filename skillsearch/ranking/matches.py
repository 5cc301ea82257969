"""A ranking's best rows as matches: their scores beside any named skills, and their explanations."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from skillsearch.ranking.names import NAME_SCORES
from skillsearch.ranking.query import Term
from skillsearch.ranking.ranker import Ranking
from skillsearch.ranking.tables import CONFIDENCE, RANKING

BESIDE_A_NAME = 0.85  # scales the other scores to under those of a name

Names = Mapping[int, str]  # for each row that a request names, how: a key of NAME_SCORES


class Match(NamedTuple):
    row: int
    score: float
    is_named: bool
    passage: int
    terms: list[str]
    explanation: dict[str, Any] | None


def top_scores(ranking: Ranking, names: Names, top_k: int, floor: float) -> dict[int, float]:
    """Row to score for the best `top_k` that reach `floor`, with named skills first."""
    scores = ranking.scores(top_k)
    if names:
        scores = {row: BESIDE_A_NAME * score for row, score in scores.items()}
        scores |= {row: NAME_SCORES[how] for row, how in names.items()}
    best = sorted(scores, key=lambda row: -scores[row])[:top_k]
    return {row: scores[row] for row in best if scores[row] >= floor}


def make_matches(ranking: Ranking, scores: Mapping[int, float], names: Names, explain: bool) -> list[Match]:
    """A match for each row of `scores`."""
    if not scores:
        return []
    lexical = ranking.scored.lexical
    columns = ranking.scored.rows.searchsorted(list(scores)).tolist()
    passages = lexical.best_passages()
    matches = []
    for row, column, terms in zip(scores, columns, lexical.matched_terms(columns), strict=True):
        explanation = _explain(ranking, column, terms, names.get(row)) if explain else None
        texts = [term.text for term in terms]
        matches.append(Match(row, scores[row], row in names, passages[column], texts, explanation))
    return matches


def _explain(ranking: Ranking, column: int, matched: list[Term], how_named: str | None) -> dict[str, Any]:
    scored = ranking.scored
    features = {name: weight * float(scored.features[name][column]) for name, weight in RANKING[scored.model].items()}
    evidence = {name: weight * ranking.evidence[name] for name, weight in CONFIDENCE[scored.model].items()}
    return {
        "matched_words": _as_typed(matched),
        "query_words": _as_typed(scored.lexical.words.query.terms),
        "ranked_by": how_named or ("words and meaning" if scored.semantic else "words"),
        "features": {name: round(part, 3) for name, part in features.items()},
        "margin": round(float(scored.rank_scores.max() - scored.rank_scores[column]), 3),
        "evidence": {name: round(part, 3) for name, part in evidence.items()},
    }


def _as_typed(terms: list[Term]) -> list[str]:
    return list(dict.fromkeys(term.word.decode(errors="replace") for term in terms))
