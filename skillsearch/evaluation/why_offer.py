"""Says why a skill would not be offered for a first message, and what would get it offered."""

import math
import re
from collections.abc import Iterator
from typing import TypedDict

from skillsearch.ranking.analyzer import text_terms
from skillsearch.ranking.conversation import OFFER_FLOOR
from skillsearch.ranking.names import NAME_SCORES
from skillsearch.ranking.ranker import LEXICAL_CANDIDATES
from skillsearch.ranking.request import Request, read_request
from skillsearch.ranking.sentences import complains_about, split_clauses, split_sentences
from skillsearch.results import SearchResult
from skillsearch.skill import Skill
from skillsearch.view import SkillView

MAX_KEYWORD_CHARS = 60  # nobody types a longer message twice
REASONS = {
    "no request": "the message holds only what a host wrote",
    "complaint": "the message complains about it",
    "thanks": "the message reads as thanks, and asks for nothing",
    "crowded out": "the hook offers {top_k} at most, and {others} score higher",
    "ruled out": 'the message rules out "{ruled_out}"',
    "low score": "its offer score is {score:.3f}, and an offer needs {floor}",
    "no score": "it is too far from the message to get an offer score",
}
ADVICE = {
    "keyword": 'To have it offered for this very message, add "{}" to its keywords.',
    "name": 'To ask for it by name, begin the message with "{}"',
    "min_score": "The hook would offer it with --min-score {}, and make more wrong offers too.",
}


class WhyOffer(TypedDict):
    """Whether the router and the prompt hook would offer a skill unasked."""

    offered: bool
    offer_score: float | None
    reason: str | None  # why not: a key of REASONS
    advice: dict[str, str]  # by a key of ADVICE. Any one of them gets the skill offered


def explain_offer(view: SkillView, message: str, skill: Skill, top_k: int) -> tuple[WhyOffer, list[str]]:
    """The facts, and the same in sentences. `top_k` is the prompt hook's."""
    # A larger `top_k` would add candidates, which changes the scores.
    weak = view.offer(message, top_k=LEXICAL_CANDIDATES, min_score=0, explain=True)
    score = _scores(weak).get(skill.name)
    offered = _scores(view.offer(message, top_k=top_k))
    why: WhyOffer = {"offered": skill.name in offered, "offer_score": score, "reason": None, "advice": {}}
    if why["offered"]:
        return why, [f"It would be offered unasked for this message, with a score of {offered[skill.name]:.2f}."]
    request = read_request(message)
    ruled_out = _ruled_out(request, skill) if request else None
    if request is None:
        reason = "no request"
    elif complains_about(skill.name, request.typed):
        reason = "complaint"
    else:
        why["advice"] = _advice(view, message, request.typed, skill.name, _scores(weak), top_k)
        if "explain" in weak and weak["explain"]["reason"] == "thanks":
            reason = "thanks"
        elif len(offered) == top_k and score and score >= OFFER_FLOOR:
            reason = "crowded out"
        elif ruled_out:
            reason = "ruled out"
        else:
            reason = "no score" if score is None else "low score"
    why["reason"] = reason
    facts = {"top_k": top_k, "others": ", ".join(offered), "score": score, "floor": OFFER_FLOOR}
    because = REASONS[reason].format(ruled_out=ruled_out, **facts)
    advice = [ADVICE[kind].format(value) for kind, value in why["advice"].items()]
    return why, [f"It would not be offered unasked: {because}.", *advice]


def _advice(
    view: SkillView, message: str, typed: str, name: str, scores: dict[str, float], top_k: int
) -> dict[str, str]:
    """Only what gets the skill offered. `scores` are those of an offer with no floor."""
    advice = {}
    keyword = " ".join(re.sub('[,，、:"()]', " ", typed).split())  # it matches without these, which could split it
    is_plain_yaml = keyword[:1].isalnum() and " #" not in keyword
    asked_for = [score for score in scores.values() if score >= NAME_SCORES["keyword"]]
    if is_plain_yaml and len(typed) <= MAX_KEYWORD_CHARS and len(asked_for) < top_k:
        advice["keyword"] = keyword
    opening = f"Use the {name} skill."
    if name in _scores(view.offer(f"{opening} {message}", top_k=top_k)):
        advice["name"] = opening
    floor = math.floor(100 * scores.get(name, 0)) / 100
    is_command = message.lstrip().startswith("/")  # which the hook leaves alone
    if floor and not is_command and name in _scores(view.offer(message, top_k=top_k, min_score=floor)):
        advice["min_score"] = str(floor)
    return advice


def _ruled_out(request: Request, skill: Skill) -> str | None:
    """A clause that is set aside, and that alone has some word of the skill's name or keywords."""
    wanted = " ".join([sentence.text for sentence in request.sentences])
    terms = set(text_terms(" ".join([skill.name, *skill.keywords]))) - set(text_terms(wanted))
    return next((clause for clause in _clauses(request.typed) if terms.intersection(text_terms(clause))), None)


def _clauses(typed: str) -> Iterator[str]:
    for sentence in split_sentences(typed):
        for clause in split_clauses(sentence.text):
            yield clause.strip(" ,;.")


def _scores(result: SearchResult) -> dict[str, float]:
    return {hit["name"]: hit["score"] for hit in result["results"]}
