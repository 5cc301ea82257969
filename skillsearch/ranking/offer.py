"""The decision to offer skills that nobody searched for: silence, unless one probably fits or is asked for by name."""

from skillsearch.ranking.matches import Match, Names, make_matches, top_scores
from skillsearch.ranking.names import rows_named_by, rows_named_in
from skillsearch.ranking.ranker import PROBABLE, Ranker, Ranking, probability_alone, rank
from skillsearch.ranking.request import Request, read_request

TASK_POWER = 3  # each task is one more chance of a false offer, so its probability is raised to this power
RUNNER_UP_SHARE = 0.25  # of the best one's score
RUNNER_UP_PROBABILITY = 0.05  # by itself


def offer(query: str, request: Request | None, ranker: Ranker, min_score: float | None, explain: bool) -> list[Match]:
    """The skills to offer for a message, best first: those that score `min_score`, or else that probably fit.

    `request` is `read_request(query)`.
    """
    if request is None:
        return []
    names = dict.fromkeys(rows_named_in(request.typed, ranker.lexicon, ranker.visible), "name")
    names |= rows_named_by(query, ranker.lexicon, ranker.visible, typos=False)
    ranking = ranker.best_reading(request, rank(ranker.retrieve(request, names)), names)
    matches = []
    if ranking:
        scores = top_scores(ranking, names, ranker.top_k, min_score or 0)
        if min_score is None:
            scores = {row: score for row, score in scores.items() if _earns_place(ranking, row, score, names)}
        matches = make_matches(ranking, scores, names, explain)

    # Named skills or the best one come first, then each task's own, and only then the runners-up.
    leading = max(len(names), 1)
    chosen = {match.row: match for match in matches[:leading]}
    floor = PROBABLE if min_score is None else min_score
    ceiling = min([match.score for match in chosen.values()], default=1.0)
    for task in filter(None, map(read_request, request.tasks)):
        own = ranker.rank_part(task, chosen) if len(chosen) < ranker.top_k else None
        if own is None:
            continue
        score = min(own.probability**TASK_POWER, ceiling)
        if score >= floor:
            chosen.setdefault(own.best, *make_matches(own, {own.best: score}, {}, explain))
    for match in matches[leading:]:
        if len(chosen) < ranker.top_k:
            chosen.setdefault(match.row, match)
    return sorted(chosen.values(), key=lambda match: -match.score)


def _earns_place(ranking: Ranking, row: int, score: float, names: Names) -> bool:
    """The best must probably fit. A runner-up must be close behind it, and be plausible by itself."""
    if row in names:
        return True
    if ranking.probability < PROBABLE:
        return False
    if row == ranking.best:
        return True
    if names or score < RUNNER_UP_SHARE * ranking.probability:
        return False
    return probability_alone(ranking.scored, row) >= RUNNER_UP_PROBABILITY
