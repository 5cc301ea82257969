"""How offers follow a conversation, and the fit of the weights that decide it.

The later turns are in benchmarks/turns/, and are model-written and model-labelled. The fit uses the sample skills and
the data's small projects. The figures are for its `general` project, which is never fitted on. With `--fit`, each half
of the later turns is judged by weights fitted on the other half.
"""

import random
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.data import (
    FIXTURES,
    OWN_DATA,
    read_queries,
    read_rows,
    read_skills,
    sample,
    unpack_project,
    write_skills,
)
from benchmarks.fitting import EMBEDDERS, logistic, named, ranker_of, use_weights, write_weights
from benchmarks.harness import argument_parser, loaded_service, work_folder
from benchmarks.projects import OPENINGS
from benchmarks.reports import percentages, print_table
from skillsearch.ranking import tables
from skillsearch.ranking.conversation import Conversation, TurnCache

SAMPLE_SKILLS = FIXTURES / "skills"
# Follow-ups weigh most: a skill that is dropped too early costs the work, and one kept too long only some context.
KIND_WEIGHTS = {
    "follow_ups": 2.0,
    "answers": 1.0,
    "on_subject": 0.8,
    "new_subjects": 1.5,
    "requests": 0.8,
    "thanks": 1.0,
}
TURNS = {kind: read_rows(OWN_DATA / "turns" / f"{kind}.jsonl") for kind in KIND_WEIGHTS if kind != "requests"}
PENALTY = 0.004
CHECKED_PROMPTS = 280


class Example(NamedTuple):
    """A later turn, after a request that was offered a skill."""

    kind: str
    half: int
    features: dict[str, float]


def fitting_projects(data, work):
    """Each project's folder, and its labelled requests."""
    yield SAMPLE_SKILLS, [row for rows in read_queries(FIXTURES).values() for row in rows if row["relevant"]]
    skills = read_skills(data)
    sets = read_queries(data)
    requests = [row for name in ("prompts", "short", "paraphrase", "crosslingual") for row in sets[name]]
    for source in sorted({row["source"] for row in sets["paraphrase"] if "source" in row}):
        own = [skill for skill in skills if skill["source"] == source]
        folders = {skill["dir"] for skill in own}
        root = write_skills(own, work / source.replace("/", "-"))
        yield root, [row for row in requests if row["relevant"][0] in folders]


def make_examples(embedder, data, work):
    chance = random.Random(0)
    for root, requests in fitting_projects(data, work):
        requests = sample(requests, 150, chance)
        later = TURNS | {"requests": [row | {"query": chance.choice(OPENINGS) + row["query"]} for row in requests]}
        if root != SAMPLE_SKILLS:
            del later["on_subject"]  # they are about the sample skills
        with loaded_service(root, embedder) as service:
            yield from examples_in_project(ranker_of(service, top_k=5), requests[:60], later, chance)


def examples_in_project(ranker, first_requests, later, chance):
    """A later turn that names no request of its own follows one for another skill."""
    for kind, rows in later.items():
        for number, row in enumerate(rows):
            unrelated = [first["query"] for first in first_requests if first["relevant"] != row.get("relevant")]
            messages = [row.get("after") or chance.choice(unrelated), row["query"]]
            turn = Conversation(messages, ranker, TurnCache(), None, False).turn
            if turn:
                yield Example(kind, number % 2, turn.features)


def fit_table(examples, names, positive_kinds):
    """Each kind of turn weighs as `KIND_WEIGHTS` says, however many there are."""
    kinds = [example.kind for example in examples]
    features = np.array([[example.features[name] for name in names] for example in examples], float)
    shares = np.array([KIND_WEIGHTS[kind] / kinds.count(kind) for kind in kinds])
    return named(logistic(features, np.isin(kinds, positive_kinds), shares, PENALTY), names, digits=2)


def fit_weights(model, examples):
    others = [example for example in examples if example.kind != "thanks"]
    return {
        "thanks": fit_table(examples, tables.THANKS[model], ["thanks"]),
        "follow_up": fit_table(others, tables.FOLLOW_UP[model], ["follow_ups", "answers", "on_subject"]),
    }


def offered(service, query, *history):
    return [Path(hit["path"]).parent.name for hit in service.offer(query, history)["results"]]


def judge_conversations(service, prompts, half):
    """Yield a figure's name, and whether a conversation got it right."""
    chance = random.Random(half)
    turns = {kind: [row["query"] for row in rows[half::2]] for kind, rows in TURNS.items()}
    for row in random.Random(0).sample(prompts, CHECKED_PROMPTS)[half::2]:
        first = row["query"]
        wanted = row["relevant"][0]
        unrelated = chance.choice([other["query"] for other in prompts[::8] if wanted not in other["relevant"]])
        follow_up, *between = chance.sample(turns["follow_ups"], 3)
        thanks = chance.choice(turns["thanks"])
        new_subject = chance.choice(turns["new_subjects"])
        alone = offered(service, first)
        after_thanks = offered(service, thanks, first)
        yield "first turn: offered", wanted in alone
        yield "after a follow-up: offered", wanted in offered(service, follow_up, first)
        yield "after an answer: offered", wanted in offered(service, chance.choice(turns["answers"]), first)
        yield "after three: offered", wanted in offered(service, follow_up, first, *between)
        yield "no history: offered first", wanted in alone[:1]
        yield "after an unrelated request: offered first", wanted in offered(service, first, unrelated)[:1]
        yield "thanks: silent", not after_thanks
        yield "thanks: nothing new", set(after_thanks) <= set(alone)
        yield "a new subject that needs no skill: dropped", wanted not in offered(service, new_subject, first)


def judge_half(embedder, data, work, half):
    """See `judge_conversations`."""
    project = data / "projects" / "general"
    with loaded_service(unpack_project(project, work), embedder) as service:
        yield from judge_conversations(service, read_rows(project / "prompts.jsonl"), half)
    with loaded_service(SAMPLE_SKILLS, embedder) as service:
        for row in TURNS["on_subject"][half::2]:
            wanted = row["relevant"][0]
            if wanted in offered(service, row["after"]):
                is_kept = wanted in offered(service, row["query"], row["after"])
                yield "sample skills, a detail of the same work: kept", is_kept


def measure(model, options, work):
    embedder = EMBEDDERS[model]
    examples = list(make_examples(embedder, options.data, work)) if options.fit or options.write else []
    outcomes = defaultdict(list)
    for half in (0, 1):
        if examples:
            use_weights(model, fit_weights(model, [example for example in examples if example.half != half]))
        for name, is_right in judge_half(embedder, options.data, work, half):
            outcomes[name].append(is_right)
    if options.write:
        use_weights(model, fit_weights(model, examples))
        write_weights()
    return percentages(outcomes)


def main():
    parser = argument_parser(__doc__, "--work", runs_on_fixtures=False)
    parser.add_argument("--models", nargs="+", choices=EMBEDDERS, default=list(EMBEDDERS))
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--write", action="store_true", help="fit on both halves, and write the weights")
    options = parser.parse_args()
    with work_folder(options.work) as work:
        print_table({model: measure(model, options, work) for model in options.models})


if __name__ == "__main__":
    main()
