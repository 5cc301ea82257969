"""Replays real conversations with their own projects' skills, and counts how often an offer helps or misleads.

python -m benchmarks.sessions --data DIR --work SCRATCH [--keyword]
"""

import argparse
from collections import Counter
from itertools import groupby
from pathlib import Path

from benchmarks.data import read_rows, write_skills
from skillsearch import SkillsService

TOP_K = 3  # as in the prompt hook
SURE = 0.9
FIGURES = ("needs met", "wrong turns", "hints that fit", "sure hints that fit", "loads found")


def judge_session(service, turns):
    """Yield a figure's name and whether it holds, each time that a turn counts for that figure."""
    history = []
    offered = set()
    loaded = set()
    needed = set()
    for turn in turns:
        if not turn["command"]:
            hits = service.offer(turn["query"], history, TOP_K)["results"]
            hints = [hit for hit in hits if hit["name"] not in offered | loaded]
            offered.update(hit["name"] for hit in hints)
            if new_loads := set(turn["loaded_first"]) - loaded:
                yield "loads found", not offered.isdisjoint(new_loads)
            if "needed" in turn:
                yield from judge_hints(hints, {*turn["needed"], *turn["fine"], *turn["loaded"]})
                if turn["needed"] and (needed | loaded).isdisjoint(turn["needed"]):
                    yield "needs met", not offered.isdisjoint(turn["needed"])
                needed.update(turn["needed"])
        history.append(turn["query"])
        loaded.update([*turn["loaded"], turn["command"]])


def judge_hints(hints, fitting):
    yield "wrong turns", any(hit["name"] not in fitting for hit in hints)
    for hit in hints:
        yield "hints that fit", hit["name"] in fitting
        if hit["score"] >= SURE:
            yield "sure hints that fit", hit["name"] in fitting


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--keyword", action="store_true")
    options = parser.parse_args()
    counts = Counter()
    for project in sorted((options.data / "sessions").iterdir()):
        root = write_skills(read_rows(project / "skills.jsonl.gz"), options.work / project.name)
        with SkillsService(root, options.work / "cache", None if options.keyword else "default") as service:
            service.load()
            for _, turns in groupby(read_rows(project / "turns.jsonl.gz"), lambda turn: turn["session"]):
                counts.update(judge_session(service, turns))
    for figure in FIGURES:
        total = counts[figure, True] + counts[figure, False]
        print(f"| {figure} | {100 * counts[figure, True] / total:.1f}% of {total} |")


if __name__ == "__main__":
    main()
