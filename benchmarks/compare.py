"""Quality, speed and memory beside the peers, each in fresh processes. Writes compare.json and a plot.

python -m benchmarks.compare [--data DIR] [--out DIR] [--work DIR] [--engines NAME ...] [--only quality|speed]
"""

import argparse
import compileall
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import mean, median

import skillsearch
from benchmarks.data import FIXTURES, read_queries, read_rows, read_skills, write_skills
from benchmarks.peers import ENGINES
from benchmarks.plots import plot_quality_against_latency
from benchmarks.timing import RESULTS, markdown_table, save
from skillsearch import SkillsService

LARGE_SETS = ("prompts", "short", "crosslingual", "tasks")
SMALL_SETS = ("prompts", "paraphrase", "languages", "nomatch")
TIMED_SETS = ("short", "prompts")
STARTS, QUERY_ROUNDS = 7, 3
ROUND_S = 10  # an engine that needs longer for one round of queries is not asked again


def run(engine, action, folder, *arguments, stdin=None):
    """The seconds that a whole process took, and what it printed."""
    command = [sys.executable, "-m", "benchmarks.peers", engine, action, folder, index_of(engine, folder), *arguments]
    start = time.perf_counter()
    process = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    if process.returncode:
        raise SystemExit(f"{engine} failed:\n{process.stderr}")
    return time.perf_counter() - start, process.stdout


def index_of(engine, folder):
    """Ours share one cache for all folders, as on a user's machine."""
    return folder.parent / "indexes" / engine / ("" if engine.startswith("skillsearch") else folder.name)


def index(engine, folder):
    """The seconds that a cold index took, or None if an earlier run with the same --work made it."""
    done = index_of(engine, folder) / f"{folder.name}.done"
    if done.exists():
        return None
    seconds = run(engine, "index", folder)[0]
    done.touch()
    return seconds


def ask(engine, action, folder, sets):
    """For each set, every row's seconds and which results are relevant; and the process's peak memory."""
    queries = [row["query"] for rows in sets.values() for row in rows]
    measured = json.loads(run(engine, action, folder, stdin=json.dumps(queries))[1])
    answers = iter(measured["answers"])
    judged = {
        name: [
            (seconds, [found in row["relevant"] for found in names])
            for row, (seconds, names) in zip(rows, answers, strict=False)
        ]
        for name, rows in sets.items()
    }
    return judged, measured["peak"]


def projects(data, work):
    """Each project's folder and its sets of requests. The answers to sets of one name are pooled."""
    skills, sets = read_skills(data), read_queries(data)
    for number, source in enumerate(sorted({row.get("source", "") for row in sets.get("paraphrase", [])})):
        folder = write_skills([skill for skill in skills if source in ("", skill["source"])], work / f"small{number}")
        own = {f"small {n}": [r for r in sets[n] if r.get("source", source) == source] for n in SMALL_SETS if n in sets}
        yield folder, own
    for project in sorted(data.glob("projects/*")):
        folder = write_skills(read_rows(project / "skills.jsonl.gz"), work / project.name)
        yield folder, {f"{project.name} {path.stem}": read_rows(path) for path in sorted(project.glob("*.jsonl"))}
    yield write_skills(skills, work / "catalog"), {name: sets[name] for name in LARGE_SETS if name in sets}


def quality(engine, data, work):
    """In %: what a search ranks first, and what a turn is offered. A peer offers its five results."""
    searches, turns = defaultdict(list), defaultdict(list)
    for folder, sets in projects(data, work):
        index(engine, folder)
        found = ask(engine, "search", folder, sets)[0]
        offered = ask(engine, "offer", folder, sets)[0] if engine.startswith("skillsearch") else found
        for name, rows in sets.items():
            if any(row["relevant"] for row in rows):
                searches[f"{name}, hit@1"] += [any(hits[:1]) for _, hits in found[name]]
                turns[f"{name}, offered"] += [any(hits) for _, hits in offered[name]]
            else:
                turns[f"{name}, silent"] += [not hits for _, hits in offered[name]]
        searches["prompts, hit@5"] += [any(hits) for _, hits in found.get("prompts", [])]
    tables = {"searches": searches, "turns": turns}
    return {part: {name: 100 * mean(rows) for name, rows in table.items() if rows} for part, table in tables.items()}


def queries_that_run_the_encoder(folder, sets):
    with SkillsService(folder, cache_dir=index_of("skillsearch", folder)) as service:

        def runs_it(query):
            best = service.skill_search(query, 1, 0, explain=True)["results"][0]
            return best["explain"]["ranked_by"] == "words and meaning"

        return {name: [row["query"] for row in rows if runs_it(row["query"])] for name, rows in sets.items()}


def speed(engines, data, work):
    skills, all_sets = read_skills(data), read_queries(data)
    sets = {name: all_sets[name] for name in TIMED_SETS}
    folder, one = write_skills(skills, work / "catalog"), write_skills(skills[:1], work / "one")
    for engine in engines:  # so that no download or model build is timed
        index(engine, one)
    results = {engine: {"cold index, s": index(engine, folder)} for engine in engines}
    encoded = queries_that_run_the_encoder(folder, sets)
    query = next(query for queries in encoded.values() for query in queries)
    # The engines take turns, so that a slow minute falls on all of them.
    starts = [{engine: run(engine, "answer", folder, query)[0] for engine in engines} for _ in range(STARTS)]
    cases = [(engine, "search") for engine in engines] + [(e, "offer") for e in engines if e.startswith("skillsearch")]
    rounds = defaultdict(list)
    for _ in range(QUERY_ROUNDS):
        for case in cases:
            if (
                not rounds[case]
                or sum(seconds for rows in rounds[case][0][0].values() for seconds, _ in rows) < ROUND_S
            ):
                rounds[case].append(ask(*case, folder, sets))
    for engine in engines:
        results[engine]["first answer, s"] = median(start[engine] for start in starts)
        results[engine]["peak memory, MB"] = rounds[engine, "search"][0][1]
    for (engine, action), answers in rounds.items():
        for name in sets:
            times = [sorted(1000 * seconds for seconds, _ in judged[name]) for judged, _ in answers]
            results[engine][f"{action}, p50 {name}, ms"] = median(map(median, times))
            results[engine][f"{action}, p95 {name}, ms"] = median(row[int(0.95 * len(row))] for row in times)
    for name, queries in encoded.items():
        results["skillsearch"][f"search, {name} that skip the encoder, %"] = 100 - 100 * len(queries) / len(sets[name])
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=FIXTURES)
    parser.add_argument("--out", type=Path, default=RESULTS)
    parser.add_argument("--work", type=Path, help="keep the indexes here; one that is there already is not timed")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--only", choices=["quality", "speed"])
    options = parser.parse_args()
    for folder in (Path(skillsearch.__file__).parent, Path(__file__).parent):
        compileall.compile_dir(folder, quiet=1)  # as pip did for the peers
    tables = defaultdict(dict)
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).absolute()
        if options.only != "quality":
            tables["speed"] = speed(list(dict.fromkeys(["skillsearch", *options.engines])), options.data, work)
        for engine in options.engines if options.only != "speed" else ():
            for part, figures in quality(engine, options.data, work).items():
                tables[part][engine] = figures
    print(*map(markdown_table, tables.values()), sep="\n")
    save(options.out, "compare", tables)
    if not options.only:
        plot_quality_against_latency(tables, options.out / "quality-latency.png")


if __name__ == "__main__":
    main()
