"""Explains in plain words how one skill fares on one request."""

from collections.abc import Iterator
from typing import Literal

from skillsearch.errors import NotFoundError
from skillsearch.evaluation.why_offer import DECIDED_BY, TeachLine, WhyOffer, decided_by, explain_offer
from skillsearch.frontmatter.fields import HIDING_FLAG
from skillsearch.loading.io import read_skill_bytes
from skillsearch.loading.skill_file import parse_skill
from skillsearch.results import SearchHit, SearchResult
from skillsearch.service import SkillsService
from skillsearch.skill import Notice, Skill

DEPTH = 100  # ranks are counted this far
MAX_NAMED_WORDS = 12


class Why(WhyOffer):
    """What became of a skill. `explanation` says all of it in sentences."""

    name: str
    status: Literal["found", "not found", "hidden", "not loaded"]  # "found": it is among the search's results
    rank: int | None
    score: float | None
    winner: str | None
    winner_words: list[str]  # the request's words that the winner has, weightiest first
    matched_words: list[str]
    missing_words: list[str]
    shadowed: list[str]  # the files of other skills of this name, which do not load
    explanation: list[str]


def explain_skill(service: SkillsService, result: SearchResult, name: str, top_k: int, teach_line: TeachLine) -> Why:
    """Why the search that gave `result` did or did not return a skill. `name` is its own, or its folder's.

    `top_k` is the prompt hook's. Raises `NotFoundError` if there is no such skill.
    """
    report = service.load(timeout=0)
    by_folder = (skill for skill in service.skills.values() if skill.path and skill.path.parent.name == name)
    skill = service.skills.get(name) or next(by_folder, None)
    why: Why = {
        "name": skill.name if skill else name,
        "status": "not loaded",
        "rank": None,
        "score": None,
        "winner": None,
        "winner_words": [],
        "matched_words": [],
        "missing_words": [],
        "offered": False,
        "offer_score": None,
        "reason": None,
        "decided_by": None,
        "advice": {},
        "shadowed": [],
        "explanation": [],
    }
    if skill is None:
        notices = [notice for notice in (*report.problems, *report.warnings) if notice.path.parent.name == name]
        if not notices:
            near = service.view(include_hidden=True).near_names(name)
            guess = f" Did you mean {', '.join(near)}?" if near else ""
            raise NotFoundError(f"there is no skill named {name!r}.{guess} For skipped files, see: skillsearch check")
        why["explanation"] = [f"{name} is not loaded. {notice.path}: {notice.message}." for notice in notices]
        return why
    why["shadowed"] = _shadowed_by(skill, service, report.warnings)
    if skill.hidden:
        why["status"] = "hidden"
        cause = "it is switched off in a host's settings, or in its own agents/openai.yaml"
        if skill.path and parse_skill(read_skill_bytes(str(skill.path)), skill.path).skill.hidden:
            cause = f"{skill.path} sets {HIDING_FLAG}"
        why["explanation"] = [f"{skill.name} is hidden from the model, so no search finds it: {cause}."]
    else:
        deep = service.skill_search(result["query"], DEPTH, min_score=0, explain=True)
        _rank(service, result, deep["results"], why)
        facts, sentences = explain_offer(service, result["query"], skill, top_k, teach_line)
        why = {**why, **facts, "explanation": [*_sentences(why, result, decided_by(deep, why["winner"])), *sentences]}
        if result["mode"] == "keyword":
            why["explanation"].append("This search used words alone, without the model.")
    for path in why["shadowed"]:
        why["explanation"].append(f"{path} is shadowed: {skill.path} has the same name and loads instead.")
    return why


def _shadowed_by(skill: Skill, service: SkillsService, warnings: list[Notice]) -> list[str]:
    """The other files with the skill's name. An exact copy has no warning, and is left out."""
    locations = service.folders.scan().stat_keys
    others = dict.fromkeys(str(notice.path) for notice in warnings if notice.path != skill.path)
    readings = {path: service.folders.read(path) for path in others if path in locations}
    return [path for path, reading in readings.items() if reading and reading.skill.name == skill.name]


def _rank(service: SkillsService, result: SearchResult, hits: list[SearchHit], why: Why) -> None:
    query = result["query"]
    name = why["name"]
    # What the user saw comes first, since a deeper search can order near ties differently.
    order = list(dict.fromkeys(hit["name"] for hit in (*result["results"], *hits)))
    by_name = {hit["name"]: hit for hit in hits}
    own = by_name.get(name)
    if own is None:
        alone = service.view(lambda skill: skill.name == name).skill_search(query, 1, min_score=0, explain=True)
        own = next(iter(alone["results"]), None)
    winner = by_name.get(order[0]) if order else None
    why["status"] = "found" if name in order[: result["count"]] else "not found"
    if name in order:
        why["rank"] = order.index(name) + 1
        why["score"] = next(hit["score"] for hit in (*result["results"], *hits) if hit["name"] == name)
    why["winner"] = order[0] if order else None
    why["winner_words"] = _words(winner, "matched_words")
    why["matched_words"] = _words(own, "matched_words")
    why["missing_words"] = [word for word in _words(own or winner, "query_words") if word not in why["matched_words"]]


def _words(hit: SearchHit | None, key: str) -> list[str]:
    return list(hit["explain"][key]) if hit else []


def _sentences(why: Why, result: SearchResult, winners_way: str | None) -> Iterator[str]:
    name = why["name"]
    winner = why["winner"]
    if why["rank"] is None:
        yield f"{name} is not among the first {DEPTH}." if why["matched_words"] else f"{name} did not rank."
    else:
        shown = "" if why["status"] == "found" else ", too low to be among the results"
        yield f"{name} ranked {why['rank']} with a score of {why['score']:.2f}{shown}."
    if winner and winner != name:
        grounds = f"on {_listed(why['winner_words'])}" if why["winner_words"] else "on meaning alone"
        if winners_way:
            grounds = f"since {DECIDED_BY[winners_way]}"
        yield f"{winner} won, {grounds}." if result["results"] else f"No skill fits; {winner} came nearest, {grounds}."
    has = _listed(why["matched_words"]) if why["matched_words"] else "none of the request's words"
    yield f"It has {has}."
    if why["missing_words"]:
        yield f"It lacks {_listed(why['missing_words'])}."


def _listed(words: list[str]) -> str:
    quoted = ", ".join(f'"{word}"' for word in words[:MAX_NAMED_WORDS])
    noun = "words" if len(words) > 1 else "word"
    rest = f" and {len(words) - MAX_NAMED_WORDS} more" if len(words) > MAX_NAMED_WORDS else ""
    return f"the {noun} {quoted}{rest}"
