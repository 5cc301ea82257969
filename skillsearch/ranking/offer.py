"""The decision to offer a skill that nobody asked for."""

from skillsearch.ranking.lexical import LexicalIndex
from skillsearch.ranking.ranker import Match, Visible, rank
from skillsearch.ranking.semantic import SemanticIndex


def offer(
    query: str,
    lexicon: LexicalIndex,
    semantic: SemanticIndex | None,
    visible: Visible,
    top_k: int,
    min_score: float | None,
    explain: bool,
) -> list[Match]:
    return rank(query, lexicon, semantic, visible, top_k, min_score, explain) if query.strip() else []
