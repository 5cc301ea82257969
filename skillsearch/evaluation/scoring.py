"""Scores searching and offering on labelled queries."""

from collections import Counter
from collections.abc import Sequence
from typing import NotRequired, TypedDict

from skillsearch.evaluation.cases import ordinary_turns
from skillsearch.loading.labelled import Case
from skillsearch.results import SearchResult
from skillsearch.view import SkillView, is_example

DEPTH = 10  # a skill ranked lower adds nothing to the mean reciprocal rank


class Miss(TypedDict):
    """A query that did not rank its skill first, or, if `expected` is empty, a false trigger of the skill `won`."""

    query: str
    expected: list[str]
    won: str | None
    rank: int | None
    history: NotRequired[list[str]]  # of a false trigger whose row has one


class UnmetRequest(TypedDict):
    """A request for which none of `expected` was offered, and what was offered instead."""

    query: str
    history: list[str]
    expected: list[str]
    offered: list[str]


class Offers(TypedDict):
    """How often a request that needs a skill is offered it."""

    requests: int
    offered: int
    share: float
    silent: list[UnmetRequest]
    only_others: list[UnmetRequest]


class LeftOut(TypedDict):
    """How many rows were not judged because they are examples too: in all, and of each kind."""

    rows: int
    requests: int
    negatives: int


class Confusion(TypedDict):
    """Two skills, and how often one was found in place of the other."""

    skills: list[str]
    count: int


class OrdinaryTurns(TypedDict):
    """How often a skill is offered on the built-in turns, which need none."""

    turns: int
    offered: int
    share: float
    skills: dict[str, int]  # how often each skill was offered, the most frequent first


Evaluation = TypedDict(
    "Evaluation",
    {
        "mode": str,
        "queries": int,  # those that should find a skill and have no history. The next three are shares of them
        "hit@1": float,
        "hit@5": float,
        "mrr": float,
        "offers": Offers,
        "negatives": int,  # the queries that should not get a skill: any, or one that they name
        "false_triggers": int,
        "ordinary": OrdinaryTurns,
        "misses": list[Miss],
        "confused": list[Confusion],
        "left_out": LeftOut,
    },
)


def evaluate(view: SkillView, cases: Sequence[Case], top_k: int) -> Evaluation:
    """Score the search and the offers.

    A needed skill counts in an offer of `top_k`, the prompt hook's. An unwanted one counts in the router's, which may
    be longer. So a good result holds for both. A case that is also an example would pass by rote, and is left out.
    """
    known = {case.query for case in cases if is_example(view, case.query)}
    left_out = [case for case in cases if case.query in known]
    cases = [case for case in cases if case.query not in known]
    requests = [case for case in cases if case.relevant]
    searches = [case for case in requests if not case.history]  # a search for "yes, do it" could only miss
    negatives = [case for case in cases if _is_negative(case)]
    search_misses = [miss for case in searches if (miss := _search_miss(view, case))]
    false_triggers = [miss for case in negatives if (miss := _false_trigger(view, case))]
    firsts = len(searches) - len(search_misses)
    lower_ranks = [miss["rank"] for miss in search_misses if miss["rank"]]
    total = max(len(searches), 1)
    pairs = Counter(tuple(sorted([miss["expected"][0], miss["won"]])) for miss in search_misses if miss["won"])
    ordinary = [view.offer(turn) for turn in ordinary_turns()]
    return {
        "mode": ordinary[-1]["mode"],
        "queries": len(searches),
        "hit@1": firsts / total,
        "hit@5": (firsts + sum(rank <= 5 for rank in lower_ranks)) / total,
        "mrr": (firsts + sum(1 / rank for rank in lower_ranks)) / total,
        "offers": _score_offers(view, requests, top_k),
        "negatives": len(negatives),
        "false_triggers": len(false_triggers),
        "ordinary": _score_ordinary(ordinary),
        "misses": search_misses + false_triggers,
        "confused": [{"skills": list(pair), "count": count} for pair, count in pairs.most_common()],
        "left_out": {
            "rows": len(left_out),
            "requests": sum(bool(case.relevant) for case in left_out),
            "negatives": sum(map(_is_negative, left_out)),
        },
    }


def _is_negative(case: Case) -> bool:
    return bool(case.unwanted or not case.relevant)


def _search_miss(view: SkillView, case: Case) -> Miss | None:
    names = _names(view.skill_search(case.query, DEPTH))
    rank = next((rank for rank, name in enumerate(names, 1) if name in case.relevant), None)
    if rank == 1:
        return None
    return {"query": case.query, "expected": list(case.relevant), "won": names[0] if names else None, "rank": rank}


def _false_trigger(view: SkillView, case: Case) -> Miss | None:
    names = _names(view.offer(case.query, case.history))
    wrong = [name for name in names if name in case.unwanted] if case.unwanted else names
    if not wrong:
        return None
    miss: Miss = {"query": case.query, "expected": [], "won": wrong[0], "rank": None}
    if case.history:
        miss["history"] = list(case.history)
    return miss


def _score_offers(view: SkillView, requests: Sequence[Case], top_k: int) -> Offers:
    unmet: list[UnmetRequest] = []
    for case in requests:
        names = _names(view.offer(case.query, case.history, top_k))
        if set(names).isdisjoint(case.relevant):
            unmet.append(
                {"query": case.query, "history": list(case.history), "expected": list(case.relevant), "offered": names}
            )
    offered = len(requests) - len(unmet)
    return {
        "requests": len(requests),
        "offered": offered,
        "share": offered / max(len(requests), 1),
        "silent": [request for request in unmet if not request["offered"]],
        "only_others": [request for request in unmet if request["offered"]],
    }


def _score_ordinary(offers: Sequence[SearchResult]) -> OrdinaryTurns:
    offered = sum(bool(offer["results"]) for offer in offers)
    skills = dict(Counter(name for offer in offers for name in _names(offer)).most_common())
    return {"turns": len(offers), "offered": offered, "share": offered / len(offers), "skills": skills}


def _names(result: SearchResult) -> list[str]:
    return [hit["name"] for hit in result["results"]]
