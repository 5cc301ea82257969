"""Says why a skill would not be offered for a first message, and what would get it offered."""

import math
import re
from collections.abc import Callable, Iterator
from typing import TypedDict

from skillsearch._util.paths import project_levels
from skillsearch.loading.file_patterns import is_for_other_files
from skillsearch.ranking.analyzer import text_terms
from skillsearch.ranking.conversation import OFFER_FLOOR
from skillsearch.ranking.names import NAME_SCORES
from skillsearch.ranking.ranker import LEXICAL_CANDIDATES
from skillsearch.ranking.request import Request, read_request
from skillsearch.ranking.sentences import complains_about, split_clauses, split_sentences
from skillsearch.results import SearchResult
from skillsearch.skill import Skill
from skillsearch.state.credentials import may_hold_credential
from skillsearch.view import SkillView, is_example, without_copies

TeachLine = Callable[[str, str], str | None]  # the command line that teaches a message a skill, if any would

MAX_KEYWORD_CHARS = 60  # nobody types a longer message twice
REASONS = {
    "copy": "the hook offers its identical copy, {copy}",
    "other files": "the message names files, and its `paths` match none of them",
    "no request": "the message holds only what a host wrote",
    "complaint": "the message complains about it",
    "example": "the message is an example that does not get it",
    "like an example": "the message is like examples that do not get it",
    "earlier use": "it was not loaded for earlier messages like this one",
    "thanks": "the message reads as thanks, and asks for nothing",
    "crowded out": "the hook offers {top_k} at most, and {others} score higher",
    "ruled out": 'the message rules out "{ruled_out}"',
    "low score": "its offer score is {score:.3f}, and an offer needs {floor}",
    "no score": "it is too far from the message to get an offer score",
}
DECIDED_BY = {  # by a hit's `ranked_by`
    "example": "the message is one of its examples",
    "like an example": "examples like this message favour it over the others",
    "earlier use": "it was loaded for earlier messages like this one",
}
ADVICE = {
    "teach": "To have it offered for this message, and mostly for those like it, run: {}",
    "keyword": 'To have it offered for this very message, add "{}" to its keywords.',
    "name": 'To ask for it by name, begin the message with "{}"',
    "min_score": "The hook would offer it with --min-score {}, and make more wrong offers too.",
}


class WhyOffer(TypedDict):
    """Whether the router and the prompt hook would offer a skill unasked."""

    offered: bool
    offer_score: float | None
    reason: str | None  # why not: a key of REASONS
    decided_by: str | None  # if examples or earlier use got it offered: a key of DECIDED_BY
    advice: dict[str, str]  # by a key of ADVICE. Any one of them gets the skill offered


def explain_offer(
    service: SkillView, message: str, skill: Skill, top_k: int, teach_line: TeachLine
) -> tuple[WhyOffer, list[str]]:
    """The facts, and the same in sentences. `top_k` is the prompt hook's."""
    view = without_copies(service)
    # A larger `top_k` would add candidates, which changes the scores.
    weak = view.offer(message, top_k=LEXICAL_CANDIDATES, min_score=0, explain=True)
    score = _scores(weak).get(skill.name)
    offer = view.offer(message, top_k=top_k, explain=True)
    offered = _scores(offer)
    why: WhyOffer = {"offered": False, "offer_score": score, "reason": None, "decided_by": None, "advice": {}}
    is_for_others = is_for_other_files(skill, message, project_levels(view.cwd))
    if skill.name in offered and not is_for_others:
        why["offered"] = True
        why["decided_by"] = decided_by(offer, skill.name)
        grounds = f": {DECIDED_BY[why['decided_by']]}" if why["decided_by"] else ""
        return why, [
            f"It would be offered unasked for this message, with a score of {offered[skill.name]:.2f}{grounds}."
        ]
    request = read_request(message)
    ruled_out = _ruled_out(request, skill) if request else None
    copy = None
    if skill.name not in view.visible:
        reason = "copy"
        copy = next(other.name for other in view.visible.values() if other.digest == skill.digest)
    elif is_for_others:
        reason = "other files"
    elif request is None:
        reason = "no request"
    elif complains_about(skill.name, request.typed):
        reason = "complaint"
    else:
        why["advice"] = _advice(view, message, request.typed, skill.name, _scores(weak), top_k, teach_line)
        silence = offer.get("explain")
        if score is None and is_example(view, message):
            reason = "example"
        elif "explain" in weak and weak["explain"]["reason"] == "thanks":
            reason = "thanks"
        elif silence and silence["nearest"] == skill.name and silence["reason"] in DECIDED_BY:
            reason = silence["reason"]
        elif len(offered) == top_k and score and score >= OFFER_FLOOR:
            reason = "crowded out"
        elif ruled_out:
            reason = "ruled out"
        else:
            reason = "no score" if score is None else "low score"
    why["reason"] = reason
    facts = {"top_k": top_k, "others": ", ".join(offered), "score": score, "floor": OFFER_FLOOR}
    because = REASONS[reason].format(ruled_out=ruled_out, copy=copy, **facts)
    advice = [ADVICE[kind].format(value) for kind, value in why["advice"].items()]
    if why["advice"].get("teach") and may_hold_credential(message):
        advice.insert(1, "That writes the message to a file. It may hold a credential: take that out first.")
    return why, [f"It would not be offered unasked: {because}.", *advice]


def decided_by(result: SearchResult, name: str | None) -> str | None:
    """A key of `DECIDED_BY`, if that is why an explained result has this skill."""
    ways = [hit["explain"]["ranked_by"] for hit in result["results"] if hit["name"] == name]
    return next((way for way in ways if way in DECIDED_BY), None)


def _advice(
    view: SkillView, message: str, typed: str, name: str, scores: dict[str, float], top_k: int, teach_line: TeachLine
) -> dict[str, str]:
    """Only what gets the skill offered. `scores` are those of an offer with no floor."""
    advice = {}
    is_command = message.lstrip().startswith("/")  # the hook reads only what follows it
    line = None if is_command else teach_line(message, name)
    if line:
        advice["teach"] = line
    keyword = " ".join(re.sub('[,，、:"()]', " ", typed).split())  # it matches without these, which could split it
    is_plain_yaml = keyword[:1].isalnum() and " #" not in keyword
    asked_for = [score for score in scores.values() if score >= NAME_SCORES["keyword"]]
    if is_plain_yaml and len(typed) <= MAX_KEYWORD_CHARS and len(asked_for) < top_k and not is_example(view, message):
        advice["keyword"] = keyword
    opening = f"Use the {name} skill."
    if name in _scores(view.offer(f"{opening} {message}", top_k=top_k)):
        advice["name"] = opening
    floor = math.floor(100 * scores.get(name, 0)) / 100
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
