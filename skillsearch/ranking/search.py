"""The decision for a search: the best few skills, unless nothing is near."""

from itertools import takewhile

from skillsearch.ranking.lexical import LexicalQuery
from skillsearch.ranking.matches import Match, make_matches, voter
from skillsearch.ranking.names import NAME_SCORES, rows_named_by
from skillsearch.ranking.ranker import Candidates, Ranker, Ranking, Scored, rank, rerank
from skillsearch.ranking.request import Request, as_request, read_request
from skillsearch.ranking.tables import CONFIDENCE, SEARCH_FLOOR

# The encoder takes most of a search's time. In a large catalog, whose word statistics are good, running it on a request
# that words decide by this margin, or on more than the start of a request, gains nothing on left-out publishers.
LARGE_CATALOG = 1000
DECISIVE_MARGIN = 1.2
LARGE_CATALOG_CHARS = 200
COPY_OVERLAP = 0.7  # of the words of two descriptions
SMALL_TALK_LENGTH = 2.0  # in terms, by their emphasis
BESIDE_A_NAME = 0.85  # scales the other scores to under those of a name


def search(query: str, ranker: Ranker, min_score: float | None, explain: bool) -> list[Match]:
    """The best visible skills that score `min_score`, or else the generous default floor."""
    request = read_request(query) or as_request(query)
    words, may_have_typo = ranker.look_up(request)
    names = rows_named_by(query, ranker.lexicon, ranker.visible, may_have_typo)
    taught = ranker.taught(query, request)
    if taught and taught.wanted:
        names = dict.fromkeys(taught.wanted, "example")
    by_words = ranker.retrieve_by_words(words, names)
    unvoted = rank(by_words) if names else _rank_unnamed(request, by_words, ranker)
    if not unvoted:
        return []
    ranking = rerank(unvoted)
    scored = ranking.scored
    if min_score is None:
        min_score = SEARCH_FLOOR[scored.model] / floor_divisor(scored.lexical.words)
    scores = ranking.scores(None if taught else ranker.top_k)
    if names:
        scores = {row: BESIDE_A_NAME * score for row, score in scores.items()}
        scores |= {row: NAME_SCORES[how] for row, how in names.items()}
    if taught:
        scores |= dict.fromkeys(scores.keys() & taught.unwanted if any(taught) else scores, 0)
    best = sorted(scores, key=lambda row: -scores[row])[: ranker.top_k]
    reasons = dict(names)
    if scored.best != unvoted.scored.best or unvoted.probability < min_score <= ranking.probability:
        reasons.setdefault(scored.best, voter(scored, scored.best))
    weights = CONFIDENCE[scored.model] | ({"votes": 1} if scored.votes else {})
    evidence = {name: weight * ranking.evidence[name] for name, weight in weights.items()} if explain else None
    return make_matches(scored, {row: scores[row] for row in best if scores[row] >= min_score}, reasons, evidence)


def floor_divisor(words: LexicalQuery) -> float:
    """The default floor is there for small talk, which is short, so it falls quickly as a query says more."""
    return max(words.length / SMALL_TALK_LENGTH, 1) ** 4


def _rank_unnamed(request: Request, by_words: Candidates, ranker: Ranker) -> Ranking | None:
    is_large = len(ranker.lexicon.name_ids) >= LARGE_CATALOG
    if not is_large or by_words.words.query.is_foreign or request.fuller or ranker.examples or ranker.use:
        first = rank(ranker.add_by_meaning(by_words, request.text))
        rankings = filter(None, [first, ranker.rank_fuller(request, first)])
        return max(rankings, key=lambda ranking: ranking.probability, default=None)
    ranking = rank(by_words)
    if not ranker.semantic or (ranking and _is_decisive(ranking.scored)):
        return ranking
    return rank(ranker.add_by_meaning(by_words, request.text[:LARGE_CATALOG_CHARS]))


def _is_decisive(scored: Scored) -> bool:
    """Whether the best is far ahead of all but its own copies, which the encoder could not tell from it."""
    best, *others = scored.order
    words = scored.lexical.words
    # The margin grows when the query's terms are weak in every skill.
    within_reach = scored.rank_scores[best] - DECISIVE_MARGIN / max(words.term_strength, 0.01)
    rivals = list(takewhile(lambda column: scored.rank_scores[column] > within_reach, others))
    if not rivals:
        return bool(others) or bool(within_reach > 0)
    wordings = (set(words.lexicon.description(scored.rows[column]).split()) for column in [best, *rivals])
    own = next(wordings)
    return all(len(own & other) >= COPY_OVERLAP * len(own | other) for other in wordings)
