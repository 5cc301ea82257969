"""Quality, speed and memory beside the peers, each in fresh processes. Writes compare.json and a plot.

python -m benchmarks.compare [--data DIR] [--out DIR] [--engines NAME ...]
"""

import argparse
import compileall
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median

import skillsearch
from benchmarks.data import FIXTURES, read_queries, read_skills, write_skills
from benchmarks.peers import ENGINES
from benchmarks.plots import plot_quality_against_latency
from benchmarks.timing import RESULTS, markdown_table, save
from skillsearch import SkillsService

LARGE_SETS = ("prompts", "short", "crosslingual", "tasks")
SMALL_SETS = ("prompts", "paraphrase", "nomatch")
STARTS, QUERY_ROUNDS = 7, 3


def run(engine, action, folder, work, *arguments, stdin=None):
    """The seconds that a whole process took, and what it printed."""
    command = [sys.executable, "-m", "benchmarks.peers", engine, action, folder, work / engine, *arguments]
    start = time.perf_counter()
    process = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    if process.returncode:
        raise SystemExit(f"{engine} failed:\n{process.stderr}")
    return time.perf_counter() - start, process.stdout


def ask(engine, folder, work, sets):
    """For each set, a row's seconds and hits; and the process's peak memory."""
    queries = [row["query"] for rows in sets.values() for row in rows]
    measured = json.loads(run(engine, "measure", folder, work, stdin=json.dumps(queries))[1])
    answers = iter(measured["answers"])
    judged = {
        name: [
            (seconds, [n in row["relevant"] for n in names])
            for row, (seconds, names) in zip(rows, answers, strict=False)
        ]
        for name, rows in sets.items()
    }
    return judged, measured["peak"]


def quality(answers):
    figures = {}
    for name, rows in answers.items():
        if name.endswith("nomatch"):
            figures[f"{name} empty"] = 100 * mean(not hits for _, hits in rows)
        else:
            figures[f"{name} hit@1"] = 100 * mean(any(hits[:1]) for _, hits in rows)
    if "prompts" in answers:
        figures["prompts hit@5"] = 100 * mean(any(hits) for _, hits in answers["prompts"])
    return figures


def small_project_answers(engine, skills, sets, work):
    """Each publisher that has paraphrases is a project of its own, and their answers are pooled."""
    answers = {f"small {name}": [] for name in SMALL_SETS if name in sets}
    for number, source in enumerate(sorted({row.get("source", "") for row in sets.get("paraphrase", [])})):
        folder = write_skills([skill for skill in skills if source in ("", skill["source"])], work / f"small{number}")
        own = {f"small {n}": [r for r in sets[n] if r.get("source", source) == source] for n in SMALL_SETS if n in sets}
        run(engine, "index", folder, work / "small")
        for name, rows in ask(engine, folder, work / "small", own)[0].items():
            answers[name] += rows
    return {name: rows for name, rows in answers.items() if rows}


def query_that_runs_the_encoder(folder, work, queries):
    with SkillsService(folder, cache_dir=work / "skillsearch") as service:
        for query in queries:
            hits = service.skill_search(query, explain=True)["results"]
            if hits and hits[0]["explain"]["ranked by"] == "words and meaning":
                return query
    raise SystemExit("words decided every query, so the encoder's start cannot be timed")


def compare(data, engines, work):
    skills, sets = read_skills(data), read_queries(data)
    folder, large = write_skills(skills, work / "catalog"), {name: sets[name] for name in LARGE_SETS if name in sets}
    results = {}
    for engine in engines:  # small projects first, so that no download is timed
        results[engine] = {"quality": quality(small_project_answers(engine, skills, sets, work))}
    run("skillsearch", "index", write_skills(skills[:1], work / "one"), work)  # builds the encoder, once for a machine
    for engine in engines:
        results[engine]["speed"] = {"cold index, s": run(engine, "index", folder, work)[0]}
    query = query_that_runs_the_encoder(folder, work, [row["query"] for rows in large.values() for row in rows])
    # The engines take turns, so that a slow minute falls on all of them.
    starts = [{engine: run(engine, "answer", folder, work, query)[0] for engine in engines} for _ in range(STARTS)]
    rounds = [{engine: ask(engine, folder, work, large) for engine in engines} for _ in range(QUERY_ROUNDS)]
    for engine, result in results.items():
        result["quality"] |= quality(rounds[0][engine][0])
        speed = result["speed"]
        speed["first answer, s"] = median(start[engine] for start in starts)
        for name in [name for name in ("short", "prompts") if name in large]:
            times = [sorted(1000 * seconds for seconds, _ in answers[engine][0][name]) for answers in rounds]
            speed[f"p50 {name}, ms"] = median(map(median, times))
            speed[f"p95 {name}, ms"] = median(row[int(0.95 * len(row))] for row in times)
        speed["peak memory, MB"] = rounds[0][engine][1]
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=FIXTURES)
    parser.add_argument("--out", type=Path, default=RESULTS)
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    options = parser.parse_args()
    for folder in (Path(skillsearch.__file__).parent, Path(__file__).parent):
        compileall.compile_dir(folder, quiet=1)  # as pip did for the peers
    with tempfile.TemporaryDirectory() as work:
        results = compare(options.data, list(dict.fromkeys(["skillsearch", *options.engines])), Path(work))
    for part in ("quality", "speed"):
        print(markdown_table({engine: result[part] for engine, result in results.items()}))
    save(options.out, "compare", results)
    plot_quality_against_latency(results, options.out / "quality-latency.png")


if __name__ == "__main__":
    main()
