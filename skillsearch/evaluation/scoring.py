"""Runs labelled queries through the search that a model gets."""

from collections import Counter
from collections.abc import Sequence
from typing import TypedDict

from skillsearch.errors import InputError
from skillsearch.evaluation.cases import Case
from skillsearch.view import SkillView

DEPTH = 10  # a skill ranked lower adds nothing to the mean reciprocal rank


class Miss(TypedDict):
    query: str
    expected: list[str]  # empty when `won` should not have been found
    won: str | None
    rank: int | None


class Confusion(TypedDict):
    skills: list[str]
    count: int


Evaluation = TypedDict(
    "Evaluation",
    {
        "mode": str,
        "queries": int,
        "hit@1": float,
        "hit@5": float,
        "mrr": float,
        "negatives": int,
        "false_triggers": int,
        "misses": list[Miss],
        "confused": list[Confusion],
    },
)


def evaluate(view: SkillView, cases: Sequence[Case]) -> Evaluation:
    """The three measures are shares, from 0 to 1, of the queries that should find a skill."""
    if not any(case.relevant for case in cases):
        raise InputError(
            'no query should find a skill. Give a skill an evals/evals.json like {"evals": [{"prompt": "..."}]}, '
            'or name a file with lines like {"query": "...", "relevant": ["skill-name"]}'
        )
    ranks: list[int | None] = []
    misses: list[Miss] = []
    for case in cases:
        result = view.skill_search(case.query, DEPTH)
        names = [hit["name"] for hit in result["results"]]
        won = names[0] if names else None
        rank = next((rank for rank, name in enumerate(names, 1) if name in case.relevant), None)
        if case.relevant:
            ranks.append(rank)
        if rank != 1 if case.relevant else won and case.unwanted in (won, None):
            misses.append({"query": case.query, "expected": list(case.relevant), "won": won, "rank": rank})
    pairs = Counter(
        tuple(sorted([miss["expected"][0], miss["won"]])) for miss in misses if miss["expected"] and miss["won"]
    )
    found = [rank for rank in ranks if rank]
    return {
        "mode": result["mode"],
        "queries": len(ranks),
        "hit@1": found.count(1) / len(ranks),
        "hit@5": sum(rank <= 5 for rank in found) / len(ranks),
        "mrr": sum(1 / rank for rank in found) / len(ranks),
        "negatives": len(cases) - len(ranks),
        "false_triggers": sum(not miss["expected"] for miss in misses),
        "misses": misses,
        "confused": [{"skills": list(pair), "count": count} for pair, count in pairs.most_common()],
    }
