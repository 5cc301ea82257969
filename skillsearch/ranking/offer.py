"""The decision to offer skills that nobody searched for: silence, unless one probably fits or is asked for by name."""

from skillsearch.ranking.names import rows_named_by, rows_named_in
from skillsearch.ranking.ranker import PROBABLE, Candidates, Match, Ranker, top_scores
from skillsearch.ranking.request import Request, read_request

TASK_POWER = 3  # each task is one more chance of a false offer, so its probability is raised to this power
RUNNER_UP_SHARE, RUNNER_UP_PROBABILITY = 0.25, 0.05  # of the best one's score, and by itself


def offer(query: str, request: Request | None, ranker: Ranker, min_score: float | None, explain: bool) -> list[Match]:
    """The skills to offer for a message, best first: those that score `min_score`, or else that probably fit.

    `request` is `read_request(query)`.
    """
    if request is None:
        return []
    lexicon, _, visible, top_k = ranker
    floor = PROBABLE if min_score is None else min_score
    names = dict.fromkeys(rows_named_in(request.typed, lexicon, visible), "name")
    names |= rows_named_by(query, lexicon, visible, typos=False)
    found = ranker.assess(request, names)
    scores = top_scores(found, names, top_k, min_score or 0) if found else {}
    if found and min_score is None:
        scores = {row: score for row, score in scores.items() if row in names or _earns_place(found, row, bool(names))}
    matches = found.matches(scores, names, explain) if found and scores else []

    # Named skills or the best one come first, then each task's own, and only then the runners-up.
    leading = max(len(names), 1)
    chosen = {match.row: match for match in matches[:leading]}
    ceiling = min([match.score for match in chosen.values()], default=1.0)
    for task in filter(None, map(read_request, request.tasks)):
        own = ranker.for_part(task, chosen) if len(chosen) < top_k else None
        if own and (score := min(own.probability**TASK_POWER, ceiling)) >= floor:
            chosen.setdefault(own.best, *own.matches({own.best: score}, {}, explain))
    for match in matches[leading:]:
        if len(chosen) < top_k:
            chosen.setdefault(match.row, match)
    return sorted(chosen.values(), key=lambda match: -match.score)


def _earns_place(found: Candidates, row: int, beside_a_name: bool) -> bool:
    """The best must probably fit. A runner-up must be close behind it, and be plausible by itself."""
    if found.probability < PROBABLE or row == found.best:
        return found.probability >= PROBABLE
    is_close = found.scores()[row] >= RUNNER_UP_SHARE * found.probability
    return is_close and not beside_a_name and found.probability_alone(row) >= RUNNER_UP_PROBABILITY
