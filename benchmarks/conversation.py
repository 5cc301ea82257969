"""How offers follow a conversation, and the fit of the weights that decide it.

    python -m benchmarks.conversation --data DIR --work SCRATCH [--models keyword default other] [--fit] [--write]

The later turns are in benchmarks/turns/, and are model-written and model-labelled. The fit uses the sample skills and
the data's small projects. The figures are for its `general` project, which is never fitted on. With `--fit`, each half
of the later turns is judged by weights fitted on the other half.
"""

import argparse
import random
from collections import defaultdict
from pathlib import Path
from statistics import mean

import numpy as np
from scipy.optimize import minimize

from benchmarks.data import FIXTURES, read_queries, read_rows, read_skills, write_skills
from benchmarks.fit import OTHER_EMBEDDER, write_weights
from benchmarks.timing import markdown_table
from skillsearch import SkillsService
from skillsearch.ranking import tables
from skillsearch.ranking.conversation import Turn
from skillsearch.ranking.ranker import Ranker

EMBEDDERS = {"keyword": None, "default": "default", "other": OTHER_EMBEDDER}
TURNS = {path.stem: read_rows(path) for path in (Path(__file__).parent / "turns").glob("*.jsonl")}
OPENINGS = ("", "", "", "ok, now ", "thanks. next: ", "great! also, ", "no, something else: ")
# Follow-ups weigh most: a skill that is dropped too early costs the work, and one kept too long only some context.
KIND_WEIGHTS = {"follow_ups": 2.5, "on_subject": 0.8, "new_subjects": 0.8, "requests": 0.8, "thanks": 1.0}
PENALTY = 0.003
CHECKED_PROMPTS = 280


def fitting_projects(data, work):
    """Each project's folder, and its labelled requests."""
    yield FIXTURES / "skills", [row for rows in read_queries(FIXTURES).values() for row in rows if row["relevant"]]
    skills, sets = read_skills(data), read_queries(data)
    for source in sorted({row["source"] for row in sets["paraphrase"] if "source" in row}):
        own = [skill for skill in skills if skill["source"] == source]
        dirs = {skill["dir"] for skill in own}
        rows = [row for name in ("prompts", "short", "paraphrase", "crosslingual") for row in sets[name]]
        yield write_skills(own, work / source.replace("/", "-")), [row for row in rows if row["relevant"][0] in dirs]


def examples(embedder, data, work):
    """For each later turn: its kind, its half, and its features after a request that was offered the right skill."""
    chance, found = random.Random(0), []
    for folder, requests in fitting_projects(data, work):
        with SkillsService(folder, work / "cache", embedder) as service:
            service.load()
            snapshot = service._index.current()
            ranker = Ranker(snapshot.lexicon, service._index.semantic(snapshot), None, 5)
            requests = chance.sample(requests, min(len(requests), 150))
            starts = [(Turn(row["query"], ranker, None), row["relevant"]) for row in requests[:60]]
            starts = [(turn, relevant) for turn, relevant in starts if turn.matches]
            later = TURNS | {"requests": [row | {"query": chance.choice(OPENINGS) + row["query"]} for row in requests]}
            for kind, rows in later.items():
                for number, row in enumerate(rows if kind != "on_subject" or folder.parent == FIXTURES else ()):
                    unrelated = [turn for turn, relevant in starts if relevant != row.get("relevant")]
                    start = Turn(row["after"], ranker, None) if "after" in row else chance.choice(unrelated)
                    turn = Turn(row["query"], ranker, None)
                    if start.matches and turn.request and not turn.stands_alone:
                        found.append((kind, number % 2, turn.relation(start), [*turn.wording]))
    return found


def logistic(rows, names, positive, kind_weights):
    """Each kind of turn weighs as `kind_weights` says, however many there are."""
    kinds = [kind for kind, *_ in rows]
    features = np.array([[row[2][name] for name in names] for row in rows])
    signs = np.array([1 if kind in positive else -1 for kind in kinds])
    shares = np.array([kind_weights[kind] / kinds.count(kind) for kind in kinds])

    def loss(weights):
        return shares @ np.logaddexp(0, -signs * (features @ weights)) + PENALTY * weights[1:] @ weights[1:]

    return dict(zip(names, minimize(loss, np.zeros(len(names))).x.round(2).tolist(), strict=True))


def use_fit(model, rows):
    wording, relation = rows[0][3], [*rows[0][2]]
    tables.THANKS[model] = logistic(rows, wording, {"thanks"}, KIND_WEIGHTS)
    rows = [row for row in rows if row[0] != "thanks"]
    tables.FOLLOW_UP[model] = logistic(rows, relation, {"follow_ups", "on_subject"}, KIND_WEIGHTS)


def check(embedder, data, work, half):
    """For each figure, whether each conversation got it right."""
    project, chance, right = data / "projects" / "general", random.Random(half), defaultdict(list)
    prompts = read_rows(project / "prompts.jsonl")
    turns = {kind: [row["query"] for row in rows[half::2]] for kind, rows in TURNS.items()}
    folder = write_skills(read_rows(project / "skills.jsonl.gz"), work / "general")

    def offered(query, *history):
        return [Path(hit["path"]).parent.name for hit in service.offer(query, history)["results"]]

    with SkillsService(folder, work / "cache", embedder) as service:
        service.load()
        for row in random.Random(0).sample(prompts, CHECKED_PROMPTS)[half::2]:
            first, wanted = row["query"], row["relevant"][0]
            other = chance.choice([other["query"] for other in prompts[::8] if wanted not in other["relevant"]])
            follow_ups, alone = chance.sample(turns["follow_ups"], 3), offered(first)
            thanks, new_subject = chance.choice(turns["thanks"]), chance.choice(turns["new_subjects"])
            right["first turn: offered"].append(wanted in alone)
            right["after a follow-up: offered"].append(wanted in offered(follow_ups[0], first))
            right["after three: offered"].append(wanted in offered(follow_ups[0], first, *follow_ups[1:]))
            right["no history: offered first"].append(wanted in alone[:1])
            right["after an unrelated request: offered first"].append(wanted in offered(first, other)[:1])
            right["thanks: silent"].append(not offered(thanks, first))
            right["thanks: nothing new"].append({*offered(thanks, first)} <= {*alone})
            right["a new subject that needs no skill: dropped"].append(wanted not in offered(new_subject, first))
    with SkillsService(FIXTURES / "skills", work / "cache", embedder) as service:
        service.load()
        for row in TURNS["on_subject"][half::2]:
            if row["relevant"][0] in offered(row["after"]):
                right["sample skills, a detail of the same work: kept"].append(
                    row["relevant"][0] in offered(row["query"], row["after"])
                )
    return right


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--models", nargs="+", choices=EMBEDDERS, default=list(EMBEDDERS))
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--write", action="store_true", help="fit on both halves, and write the weights")
    options, figures = parser.parse_args(), {}
    for model in options.models:
        place, right = (EMBEDDERS[model], options.data, options.work), defaultdict(list)
        rows = examples(*place) if options.fit or options.write else []
        for half in (0, 1):
            if rows:
                use_fit(model, [row for row in rows if row[1] != half])
            for name, results in check(*place, half).items():
                right[name] += results
        figures[model] = {name: 100 * mean(results) for name, results in right.items()}
        if options.write:
            use_fit(model, rows)
            write_weights()
    print(markdown_table(figures))


if __name__ == "__main__":
    main()
