"""Quality, speed and memory beside the peers, each in fresh processes. Writes compare.json and a plot.

An index that is in --work already is not timed.
"""

import compileall
import json
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import skillsearch
from benchmarks.data import read_queries, read_rows, read_skills, unpack_project, write_skills
from benchmarks.harness import argument_parser, run, take_turns, work_folder
from benchmarks.peers import ENGINES
from benchmarks.reports import percentages, plot_quality_against_latency, print_table, save

OURS = ("skillsearch", "skillsearch-keyword")
LARGE_SETS = ("prompts", "short", "crosslingual", "tasks")
SMALL_SETS = ("prompts", "paraphrase", "languages", "nomatch")
TIMED_SETS = ("short", "prompts")
STARTS = 7
QUERY_ROUNDS = 3
ROUND_MS = 10_000  # an engine that needs longer for one round of queries is not asked again


class Round(NamedTuple):
    """One process's answers to some sets of queries."""

    milliseconds: dict[str, list[float]]  # by set, then by query
    hits: dict[str, list[list[bool]]]  # likewise: whether each result is relevant
    peak_megabytes: float


def index_of(engine, folder):
    """Ours share one cache for all folders, as on a user's machine."""
    indexes = folder.parent / "indexes" / engine
    return indexes if engine in OURS else indexes / folder.name


def run_engine(engine, action, folder, *arguments, **options):
    command = [sys.executable, "-m", "benchmarks.peers", engine, action, folder, index_of(engine, folder)]
    return run(*command, *arguments, **options)


def index(engine, folder):
    """The seconds that a cold index took, or None if an earlier run with the same --work made it."""
    done = index_of(engine, folder) / f"{folder.name}.done"
    if done.exists():
        return None
    seconds = run_engine(engine, "index", folder).milliseconds / 1000
    done.touch()
    return seconds


def ask(engine, action, folder, sets):
    rows = [(name, row) for name in sets for row in sets[name]]
    queries = json.dumps([row["query"] for _, row in rows])
    measured = json.loads(run_engine(engine, action, folder, input=queries).output)
    answers = Round(defaultdict(list), defaultdict(list), measured["peak"])
    for (name, row), (seconds, folders) in zip(rows, measured["answers"], strict=True):
        answers.milliseconds[name].append(1000 * seconds)
        answers.hits[name].append([found in row["relevant"] for found in folders])
    return answers


def projects(data, work):
    """Each project's folder and its sets of requests. The answers to sets of one name are pooled."""
    skills = read_skills(data)
    sets = read_queries(data)
    sources = {row.get("source", "") for row in sets.get("paraphrase", [])}
    for number, source in enumerate(sorted(sources)):
        own_skills = [skill for skill in skills if source in ("", skill["source"])]
        own_sets = {
            f"small {name}": [row for row in sets[name] if row.get("source", source) == source]
            for name in SMALL_SETS
            if name in sets
        }
        yield write_skills(own_skills, work / f"small{number}"), own_sets
    for project in sorted(data.glob("projects/*")):
        own_sets = {f"{project.name} {path.stem}": read_rows(path) for path in sorted(project.glob("*.jsonl"))}
        yield unpack_project(project, work), own_sets
    yield write_skills(skills, work / "catalog"), {name: sets[name] for name in LARGE_SETS if name in sets}


def measure_quality(engine, data, work):
    """In %: what a search ranks first, and what a turn is offered. A peer offers its five results."""
    searches = defaultdict(list)
    turns = defaultdict(list)
    for folder, sets in projects(data, work):
        index(engine, folder)
        found = ask(engine, "search", folder, sets).hits
        offered = ask(engine, "offer", folder, sets).hits if engine in OURS else found
        for name, rows in sets.items():
            if any(row["relevant"] for row in rows):
                searches[f"{name}, hit@1"] += [any(hits[:1]) for hits in found[name]]
                turns[f"{name}, offered"] += [any(hits) for hits in offered[name]]
            else:
                turns[f"{name}, silent"] += [not hits for hits in offered[name]]
        searches["prompts, hit@5"] += [any(hits) for hits in found["prompts"]]
    return {"searches": percentages(searches), "turns": percentages(turns)}


def queries_that_run_the_encoder(folder, sets):
    with skillsearch.SkillsService(folder, cache_dir=index_of("skillsearch", folder)) as service:

        def runs_it(query):
            best = service.skill_search(query, 1, 0, explain=True)["results"][0]
            return best["explain"]["ranked_by"] == "words and meaning"

        return {name: [row["query"] for row in rows if runs_it(row["query"])] for name, rows in sets.items()}


def ask_in_turns(engines, folder, sets):
    """The rounds of each engine and action."""
    rounds = {(engine, "search"): [] for engine in engines}
    rounds |= {(engine, "offer"): [] for engine in engines if engine in OURS}
    for _ in range(QUERY_ROUNDS):
        for (engine, action), done in rounds.items():
            if not done or sum(map(sum, done[0].milliseconds.values())) < ROUND_MS:
                done.append(ask(engine, action, folder, sets))
    return rounds


def measure_speed(engines, data, work):
    skills = read_skills(data)
    all_sets = read_queries(data)
    sets = {name: all_sets[name] for name in TIMED_SETS}
    folder = write_skills(skills, work / "catalog")
    one = write_skills(skills[:1], work / "one")
    for engine in engines:  # so that no download or model build is timed
        index(engine, one)
    results = {engine: {"cold index, s": index(engine, folder)} for engine in engines}

    encoded = queries_that_run_the_encoder(folder, sets)
    query = next(query for queries in encoded.values() for query in queries)
    starts = take_turns({engine: partial(run_engine, engine, "answer", folder, query) for engine in engines}, STARTS)
    rounds = ask_in_turns(engines, folder, sets)
    for engine in engines:
        results[engine]["first answer, s"] = median(start.milliseconds for start in starts[engine]) / 1000
        results[engine]["peak memory, MB"] = rounds[engine, "search"][0].peak_megabytes
    for (engine, action), done in rounds.items():
        for name in sets:
            times = [sorted(answers.milliseconds[name]) for answers in done]
            results[engine][f"{action}, p50 {name}, ms"] = median(map(median, times))
            results[engine][f"{action}, p95 {name}, ms"] = median(row[int(0.95 * len(row))] for row in times)
    for name, queries in encoded.items():
        results["skillsearch"][f"search, {name} that skip the encoder, %"] = 100 - 100 * len(queries) / len(sets[name])
    return results


def main():
    parser = argument_parser(__doc__, "--work", "--out")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--only", choices=["quality", "speed"])
    options = parser.parse_args()
    for folder in (Path(skillsearch.__file__).parent, Path(__file__).parent):
        compileall.compile_dir(folder, quiet=1)  # as pip did for the peers
    tables = defaultdict(dict)
    with work_folder(options.work) as work:
        if options.only != "quality":
            engines = list(dict.fromkeys(["skillsearch", *options.engines]))
            tables["speed"] = measure_speed(engines, options.data, work)
        if options.only != "speed":
            for engine in options.engines:
                for part, figures in measure_quality(engine, options.data, work).items():
                    tables[part][engine] = figures
    for table in tables.values():
        print_table(table)
    save(tables, options.out / "compare.json")
    if not options.only:
        plot_quality_against_latency(tables, options.out / "quality-latency.png")


if __name__ == "__main__":
    main()
