"""Short requests to assistants: skillsearch beside semantic-router, with the same example requests for each skill.

    python -m benchmarks.intents --data DATA

semantic-router needs an older `openai` than the dev extra does, so give it an environment of its own:

    pip install . --group semantic-router

It gets all-MiniLM-L6-v2, and two choices that are made with hindsight for each project. Its threshold is the lowest at
which it is as silent as we are on requests that need no skill. Each figure is that of its best aggregation.
"""

import math
import time
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

from benchmarks.data import read_examples, read_rows, unpack_project, write_rows
from benchmarks.harness import argument_parser, in_fresh_process, loaded_service, work_folder
from benchmarks.reports import print_table

TOP_K = 3
# Each with the number of nearest examples that it is taken over. The first is the default, and the last covers all.
AGGREGATIONS = [("mean", 5), ("max", 5), ("sum", 3), ("sum", 5), ("mean", 10_000)]
WARM_UP = "warm up with something else entirely"


class Answer(NamedTuple):
    first: str | None  # before any threshold
    offered: dict[str, float]  # with their scores
    seconds: float


def ask_skillsearch(project: Path, work: Path, queries: list[str]) -> list[Answer]:
    examples = write_rows(read_examples(project), work / f"{project.name}-examples.jsonl")
    answers = []
    with loaded_service(unpack_project(project, work), "default", examples) as service:
        service.warmup()
        for query in [WARM_UP, *queries]:
            start = time.perf_counter()
            offered = service.offer(query, top_k=TOP_K)["results"]
            seconds = time.perf_counter() - start
            found = service.skill_search(query, min_score=0)["results"]
            first = found[0]["name"] if found else None
            answers.append(Answer(first, {hit["name"]: hit["score"] for hit in offered}, seconds))
    return answers[1:]


def ask_semantic_router(project: Path, aggregation: str, nearest: int, queries: list[str]) -> list[Answer]:
    from semantic_router import IndexedRouter, Route
    from semantic_router.encoders import HuggingFaceEncoder

    utterances = {}
    for row in read_examples(project):
        utterances.setdefault(row["relevant"][0], []).append(row["query"])
    routes = [Route(name=name, utterances=texts) for name, texts in utterances.items()]
    encoder = HuggingFaceEncoder(name="sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    router = IndexedRouter(encoder, routes, aggregation=aggregation, top_k=nearest)
    answers = []
    for query in [WARM_UP, *queries]:
        start = time.perf_counter()
        choices = router(query, limit=TOP_K)
        seconds = time.perf_counter() - start
        answers.append(Answer(choices[0].name, {choice.name: choice.confidence for choice in choices}, seconds))
    return answers[1:]


def as_silent_as(ours: list[Answer], answers: list[Answer], requests: list[dict]) -> list[Answer]:
    """`answers`, with a threshold that leaves as many requests that need no skill without an offer as `ours` does."""
    out_of_scope = [number for number, request in enumerate(requests) if not request["relevant"]]
    silent = sum(not ours[number].offered for number in out_of_scope)
    best_scores = sorted(max(answers[number].offered.values()) for number in out_of_scope)
    threshold = best_scores[silent - 1] if silent else -math.inf
    return [
        answer._replace(offered={name: score for name, score in answer.offered.items() if score > threshold})
        for answer in answers
    ]


def figures(answers: list[Answer], requests: list[dict]) -> dict[str, float]:
    pairs = [(answer, request["relevant"]) for answer, request in zip(answers, requests, strict=True)]
    return {
        "hit@1, %": 100 * mean(answer.first in relevant for answer, relevant in pairs if relevant),
        "offered, %": 100 * mean(relevant[0] in answer.offered for answer, relevant in pairs if relevant),
        "silent, %": 100 * mean(not answer.offered for answer, relevant in pairs if not relevant),
        "median request, ms": 1000 * median(answer.seconds for answer in answers),
    }


def compare(project: Path, work: Path) -> dict[str, dict]:
    requests = read_rows(project / "requests.jsonl")
    queries = [request["query"] for request in requests]
    ours = in_fresh_process(ask_skillsearch, project, work, queries)
    tries = [in_fresh_process(ask_semantic_router, project, *aggregation, queries) for aggregation in AGGREGATIONS]
    tried = [figures(as_silent_as(ours, answers, requests), requests) for answers in tries]
    best = {name: (min if name.endswith("ms") else max)(each[name] for each in tried) for name in tried[0]}
    return {f"{project.name}: skillsearch": figures(ours, requests), f"{project.name}: semantic-router": best}


def main() -> None:
    arguments = argument_parser(__doc__, "--work", runs_on_fixtures=False).parse_args()
    with work_folder(arguments.work) as work:
        for project in sorted(arguments.data.glob("intents/*/")):
            print_table(compare(project, work))


if __name__ == "__main__":
    main()
