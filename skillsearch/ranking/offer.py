"""The decision to offer skills that nobody searched for: silence, unless one probably fits or is asked for by name."""

import re

from skillsearch.ranking.lexical import LexicalIndex
from skillsearch.ranking.names import rows_named_by, rows_named_in
from skillsearch.ranking.ranker import PROBABLE, Match, Ranker, Visible, top_scores
from skillsearch.ranking.request import Request, as_request, read_request
from skillsearch.ranking.semantic import SemanticIndex
from skillsearch.ranking.stopwords import ENGLISH

TASK_POWER = 3  # each task is one more chance of a false offer, so its probability is raised to this power
MIN_TASK_TERMS = 2
MIN_WITHOUT_NAME = 0.2


def offer(
    query: str,
    lexicon: LexicalIndex,
    semantic: SemanticIndex | None,
    visible: Visible,
    top_k: int,
    min_score: float | None,
    explain: bool,
) -> list[Match]:
    """The skills to offer for a message, best first: those that score `min_score`, or else that probably fit."""
    request = read_request(query)
    if request is None:
        return []
    ranker, floor = Ranker(lexicon, semantic, visible, top_k), PROBABLE if min_score is None else min_score
    names = dict.fromkeys(rows_named_in(request.typed, lexicon, visible), "name")
    names |= rows_named_by(query, lexicon, visible, typos=False)
    found = ranker.assess(request, names)
    if found and not names and (without := _without_name(request, lexicon.name(found.best))):
        # A name in the place of an ordinary word must not be the only evidence: "fit a linear regression".
        other = ranker.assess(without, [found.best])
        found = found if other and other.best == found.best and other.probability >= MIN_WITHOUT_NAME else other
    matches = found.matches(top_scores(found, names, top_k, floor), names, explain) if found else []
    # Named skills, the best one and each task's own come before any runner-up.
    first = max(len(names), 1)
    chosen = {match.row: match for match in matches[:first]}
    for task in request.tasks:
        if (
            len(chosen) < top_k
            and (match := _for_task(as_request(task), ranker, chosen, explain))
            and match.score >= floor
        ):
            chosen.setdefault(match.row, match)
    for match in matches[first:]:
        if len(chosen) < top_k or match.row in chosen:
            chosen[match.row] = max(chosen.get(match.row, match), match, key=lambda match: match.score)
    return sorted(chosen.values(), key=lambda match: -match.score)


def _without_name(request: Request, name: str) -> Request | None:
    """The request without a one-word name, if that is in lower case and describes the word after it."""
    if not (name.isalpha() and name in request.text):
        return None
    found = re.search(rf"\b{name} (?=([a-z]+))", request.text)
    if not found or found[1] in ENGLISH or found.start() == 0:
        return None
    return as_request(request.text.replace(found[0], ""))


def _for_task(task: Request, ranker: Ranker, chosen: dict[int, Match], explain: bool) -> Match | None:
    """The best skill for one part of a message. The encoder is spared when the words point at one already chosen."""
    lexical, _ = ranker.look_up(task)
    if len(lexical.query.terms) < MIN_TASK_TERMS:
        return None
    shortlist = ranker.shortlist(lexical)
    if chosen and (by_words := ranker.by_words(lexical, shortlist)) and by_words.best in chosen:
        return None
    found = ranker.assess(task, shortlist, lexical)
    if not found:
        return None
    ceiling = min([match.score for match in chosen.values()], default=1)
    return found.matches({found.best: min(found.probability**TASK_POWER, ceiling)}, {}, explain)[0]
