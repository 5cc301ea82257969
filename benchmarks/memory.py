"""What examples and remembered turns cost: the time of a real turn and of the hook, and memory for a large catalog."""

import json
import random
import resource
import time
from functools import partial
from itertools import cycle, islice
from statistics import median

from benchmarks import harness
from benchmarks.data import read_rows, read_sessions, read_skills, skills_folder, unpack_project, write_rows
from benchmarks.reports import print_figures
from skillsearch import SkillsService
from skillsearch.state.turns import MAX_TURNS
from skillsearch.view import remember

PROJECT = "lightfast"
EXAMPLES = 2000
EXAMPLES_PER_SKILL = 10
HOOK_ROUNDS = 21


def distinct(texts, count):
    """Those past the given ones are two of them joined."""
    chance = random.Random(0)
    texts = list(dict.fromkeys(texts))
    return (texts + [" ".join(chance.sample(texts, 2)) for _ in range(count)])[:count]


def make_examples(data, names, count):
    texts = [row["query"] for file in data.glob("sessions/*/examples.jsonl") for row in read_rows(file)]
    return [{"query": text, "relevant": [name]} for text, name in zip(distinct(texts, count), cycle(names))]


def real_turns(data, work):
    """The services take each turn in turn, and each has its own cache of vectors."""
    project = data / "sessions" / PROJECT
    root = unpack_project(project, work)
    folder = work / "taught"
    folder.mkdir(exist_ok=True)
    others = [file for file in data.glob("sessions/*/turns.jsonl.gz") if file.parent != project]
    with SkillsService(root, examples=()) as plain, SkillsService(root, learn=True, cwd=folder) as taught:
        names = list(plain.skills)
        write_rows(make_examples(data, names, EXAMPLES), taught.example_files[0])
        plain.warmup(None)
        taught.warmup(None)
        messages = distinct([turn["query"] for file in others for turn in read_rows(file)], 2 * MAX_TURNS)
        turns = [(text, [names[number % len(names)]] * (number % 7 == 0)) for number, text in enumerate(messages)]
        remember(taught, turns[MAX_TURNS:])
        remember(taught, turns[:MAX_TURNS])
        times = {"plain": [], "taught": []}
        for session in read_sessions(project):
            history = []
            for turn in session:
                for name, service in (("plain", plain), ("taught", taught))[:: (-1) ** len(history)]:
                    times[name].append(harness.milliseconds(service.offer, turn["query"], history))
                history.append(turn["query"])
        observe = median(harness.milliseconds(taught.observe, text) for text, _ in turns[:50])
    event = {"prompt": "can you review this pull request for bugs"}
    hooks = {
        name: partial(
            harness.run, *harness.SKILLSEARCH, "hook", f"--root={root}", input=json.dumps(event | {"cwd": str(cwd)})
        )
        for name, cwd in (("plain", work), ("taught", folder))
    }
    rounds = harness.take_turns(hooks, HOOK_ROUNDS)
    return {
        **{f"offer p50 ms, {name}": median(each) for name, each in times.items()},
        **{f"hook ms, {name}": median(run.milliseconds for run in runs[1:]) for name, runs in rounds.items()},
        "observe ms": observe,
    }


def large_catalog(data, work, per_skill):
    """Run it twice: the first makes the vectors."""
    names = [skill["dir"] for skill in read_skills(data)]
    file = work / f"examples-{per_skill}.jsonl"
    if not file.exists():
        write_rows(make_examples(data, names, per_skill * len(names)), file)
    start = time.perf_counter()
    with SkillsService(skills_folder(data, work), examples=file) as service:
        service.load()
        loading = time.perf_counter() - start
        queries = islice(read_rows(data / "queries" / "short.jsonl"), 100)
        offer = median(harness.milliseconds(service.offer, row["query"]) for row in queries)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"load s": loading, "offer p50 ms": offer, "peak MB": peak}


def main():
    parser = harness.argument_parser(__doc__, "--work", runs_on_fixtures=False)
    parser.add_argument("--per-skill", type=int, nargs="*", default=[0, 5, EXAMPLES_PER_SKILL])
    options = parser.parse_args()
    with harness.work_folder(options.work) as work:
        harness.keep_bytecode(work)
        print_figures(f"{EXAMPLES} examples and {MAX_TURNS} turns", real_turns(options.data, work))
        for count in options.per_skill:
            for run in ("first", "again"):
                figures = harness.in_fresh_process(large_catalog, options.data, work, count)
                print_figures(f"{count} examples for each skill, {run}", figures)


if __name__ == "__main__":
    main()
