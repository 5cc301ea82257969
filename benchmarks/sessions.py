"""Replays real conversations with their own projects' skills, and counts how often an offer helps or misleads."""

from collections import Counter
from itertools import groupby

from benchmarks.data import read_rows, unpack_project
from benchmarks.harness import argument_parser, loaded_service, work_folder
from benchmarks.reports import print_row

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
            new_loads = set(turn["loaded_first"]) - loaded
            if new_loads:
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
    options = argument_parser(__doc__, "--work", "--keyword", runs_on_fixtures=False).parse_args()
    counts = Counter()
    with work_folder(options.work) as work:
        for project in sorted((options.data / "sessions").iterdir()):
            with loaded_service(unpack_project(project, work), options.embedder) as service:
                for _, turns in groupby(read_rows(project / "turns.jsonl.gz"), lambda turn: turn["session"]):
                    counts.update(judge_session(service, turns))
    for figure in FIGURES:
        total = counts[figure, True] + counts[figure, False]
        print_row(figure, f"{100 * counts[figure, True] / total:.1f}% of {total}")


if __name__ == "__main__":
    main()
