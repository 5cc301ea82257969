"""Scores searching and offering on labelled queries."""

from collections import Counter
from collections.abc import Sequence
from typing import TypedDict

from skillsearch.evaluation.cases import Case, ordinary_turns
from skillsearch.results import SearchResult
from skillsearch.view import SkillView

DEPTH = 10  # a skill ranked lower adds nothing to the mean reciprocal rank


class Miss(TypedDict):
    """A query that did not rank its skill first, or, if `expected` is empty, a false trigger of the skill `won`."""

    query: str
    expected: list[str]
    won: str | None
    rank: int | None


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
        "queries": int,  # those that should find a skill. The next three are shares of them
        "hit@1": float,
        "hit@5": float,
        "mrr": float,
        "negatives": int,  # the queries that should not
        "false_triggers": int,
        "ordinary": OrdinaryTurns,
        "misses": list[Miss],
        "confused": list[Confusion],
    },
)


def evaluate(view: SkillView, cases: Sequence[Case]) -> Evaluation:
    """Search for each query that should find a skill, and see what is offered for each that should not."""
    ranks: list[int | None] = []
    misses: list[Miss] = []
    for query, relevant, unwanted in cases:
        if relevant:
            names = _names(view.skill_search(query, DEPTH))
            rank = next((rank for rank, name in enumerate(names, 1) if name in relevant), None)
            ranks.append(rank)
            if rank != 1:
                won = names[0] if names else None
                misses.append({"query": query, "expected": list(relevant), "won": won, "rank": rank})
        elif wrong := [name for name in _names(view.offer(query)) if unwanted in (name, None)]:
            misses.append({"query": query, "expected": [], "won": wrong[0], "rank": None})
    pairs = Counter(
        tuple(sorted([miss["expected"][0], miss["won"]])) for miss in misses if miss["expected"] and miss["won"]
    )
    found = [rank for rank in ranks if rank]
    total = max(len(ranks), 1)
    offers = [view.offer(turn) for turn in ordinary_turns()]
    offered = sum(bool(offer["results"]) for offer in offers)
    skills = dict(Counter(name for offer in offers for name in _names(offer)).most_common())
    return {
        "mode": offers[-1]["mode"],
        "queries": len(ranks),
        "hit@1": found.count(1) / total,
        "hit@5": sum(rank <= 5 for rank in found) / total,
        "mrr": sum(1 / rank for rank in found) / total,
        "negatives": len(cases) - len(ranks),
        "false_triggers": sum(not miss["expected"] for miss in misses),
        "ordinary": {"turns": len(offers), "offered": offered, "share": offered / len(offers), "skills": skills},
        "misses": misses,
        "confused": [{"skills": list(pair), "count": count} for pair, count in pairs.most_common()],
    }


def _names(result: SearchResult) -> list[str]:
    return [hit["name"] for hit in result["results"]]
