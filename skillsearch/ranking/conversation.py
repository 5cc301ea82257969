"""What to offer for a message, given the user's earlier ones."""

from collections.abc import Sequence

from skillsearch.ranking.lexical import LexicalIndex
from skillsearch.ranking.offer import offer
from skillsearch.ranking.ranker import Match, Visible
from skillsearch.ranking.semantic import SemanticIndex


def offer_in_conversation(
    query: str,
    lexicon: LexicalIndex,
    semantic: SemanticIndex | None,
    visible: Visible,
    top_k: int,
    min_score: float | None,
    explain: bool,
    history: Sequence[str],
) -> list[Match]:
    return offer(query, lexicon, semantic, visible, top_k, min_score, explain)
