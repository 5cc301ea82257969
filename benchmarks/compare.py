"""Quality, speed and memory beside the peers, each in fresh processes. Writes compare.json and a plot.

An index that is in --work already is not timed.
"""

import compileall
import json
import os
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import skillsearch
from benchmarks.data import read_queries, read_rows, read_sessions, read_skills, unpack_project, write_skills
from benchmarks.harness import argument_parser, run, take_turns, work_folder
from benchmarks.peers import EARLIER, ENGINES
from benchmarks.reports import percentages, plot_quality_against_latency, print_table, save

OURS = ("skillsearch", "skillsearch-keyword", "earlier")
TIMED_PROJECT = "lightfast"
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


def real_turns(project):
    """Each message that was no skill's command, after the earlier ones of its session."""
    return [
        {"query": [earlier["query"] for earlier in session[: number + 1]], "relevant": []}
        for session in read_sessions(project)
        for number, turn in enumerate(session)
        if not turn["command"]
    ]


def time_queries(engines, action, folder, sets, results):
    """Add each set's p50 and p95 to `results`. The engines take turns. Returns each one's rounds."""
    rounds = {engine: [] for engine in engines}
    for _ in range(QUERY_ROUNDS):
        for engine, done in rounds.items():
            if not done or sum(map(sum, done[0].milliseconds.values())) < ROUND_MS:
                done.append(ask(engine, action, folder, sets))
    for engine, done in rounds.items():
        for name in sets:
            times = [sorted(answers.milliseconds[name]) for answers in done]
            results[engine][f"{action}, p50 {name}, ms"] = median(map(median, times))
            results[engine][f"{action}, p95 {name}, ms"] = median(row[int(0.95 * len(row))] for row in times)
    return rounds


def measure_turns(engines, projects, work):
    results = {engine: {} for engine in engines}
    for project in filter(Path.is_dir, projects):
        folder = unpack_project(project, work)
        for engine in engines:
            index(engine, folder)
        time_queries(engines, "turn", folder, {project.name: real_turns(project)}, results)
    return results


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
    rounds = time_queries(engines, "search", folder, sets, results)
    time_queries([engine for engine in engines if engine in OURS], "offer", folder, sets, results)
    for engine in engines:
        results[engine]["first answer, s"] = median(start.milliseconds for start in starts[engine]) / 1000
        results[engine]["peak memory, MB"] = rounds[engine][0].peak_megabytes
    for name, queries in encoded.items():
        results["skillsearch"][f"search, {name} that skip the encoder, %"] = 100 - 100 * len(queries) / len(sets[name])
    return results


def main():
    parser = argument_parser(__doc__, "--work", "--out")
    parser.add_argument(
        "--engines", nargs="+", choices=ENGINES, default=[name for name in ENGINES if name != "earlier"]
    )
    parser.add_argument("--earlier", type=Path, metavar="CHECKOUT", help="measure this version of skillsearch too")
    parser.add_argument("--only", choices=["quality", "speed", "turns"])
    parser.add_argument("--projects", nargs="+", default=[TIMED_PROJECT], help="whose real turns to time")
    options = parser.parse_args()
    sources = [Path(skillsearch.__file__).parent, Path(__file__).parent]
    if options.earlier:
        os.environ[EARLIER] = str(options.earlier.absolute())
        options.engines.append("earlier")
        sources.append(options.earlier / "skillsearch")
    for folder in sources:
        compileall.compile_dir(folder, quiet=1)  # as pip did for the peers
    tables = defaultdict(dict)
    with work_folder(options.work) as work:
        engines = list(dict.fromkeys(["skillsearch", *options.engines]))
        if options.only in (None, "speed"):
            tables["speed"] = measure_speed(engines, options.data, work)
        if options.only != "quality":
            real_projects = [options.data / "sessions" / name for name in options.projects]
            tables["real turns"] = measure_turns(engines, real_projects, work)
        if options.only in (None, "quality"):
            for engine in options.engines:
                for part, figures in measure_quality(engine, options.data, work).items():
                    tables[part][engine] = figures
    for table in tables.values():
        print_table(table)
    save(tables, options.out / "compare.json")
    if not options.only:
        tables["searches"].pop("earlier", None)  # the picture is of the peers
        plot_quality_against_latency(tables, options.out / "quality-latency.png")


if __name__ == "__main__":
    main()
