"""How often an offer helps or misleads: in real sessions, on people's short requests, and on look-alike wordings."""

import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.data import read_examples, read_rows, read_sessions, unpack_project, write_rows
from benchmarks.harness import argument_parser, loaded_service, work_folder
from benchmarks.reports import percentages, print_row
from skillsearch.view import remember

TOP_K = 3  # as in the prompt hook
BANDS = (0.9, 0.7, 0.5, 0.4, 0)  # where each begins


# Each judge yields a figure's name and whether it holds, each time that a turn counts for that figure.
def judge_sessions(service, project):
    for session in read_sessions(project):
        yield from judge_session(service, session)
        learn_session(service, session)


def learn_session(service, turns):
    """It does nothing unless the service learns."""
    remember(service, [(turn["query"], [*turn["loaded"], turn["command"] or ""]) for turn in turns])


def judge_session(service, turns):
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
        band = next(start for start in BANDS if hit["score"] >= start)
        yield f"hints that fit, in the band from {band}", hit["name"] in fitting


def judge_requests(service, file, group):
    for row in read_rows(file):
        offered = _folders(service.offer(row["query"], top_k=TOP_K))
        if row["relevant"]:
            found = _folders(service.skill_search(row["query"], 1, min_score=0))
            yield f"{group}: hit@1", found <= set(row["relevant"]) and bool(found)
            yield f"{group}: offered", set(row["relevant"]) <= offered
        else:
            yield f"{group}: silent", not offered


def judge_wordings(service, file):
    for row in read_rows(file):
        offered = _folders(service.offer(row["query"], row.get("history"), TOP_K))
        wanted = set(row["relevant"])
        if not wanted:
            is_right = bool(row.get("not")) or not offered
        else:
            is_right = wanted <= offered if row["kind"] == "two tasks" else not wanted.isdisjoint(offered)
        is_right = is_right and offered.isdisjoint(row.get("not", ()))
        yield "wording", is_right
        yield f"wording: {row['kind']}", is_right


def judge_project(service, project, data):
    if project.parent.name == "sessions":
        yield from judge_sessions(service, project)
    elif project.parent.name == "intents":
        yield from judge_requests(service, project / "requests.jsonl", project.name)
    else:
        for file in sorted(project.glob("*.jsonl")):
            yield from judge_requests(service, file, f"{project.name} {file.stem}")
    if project.name == "general":
        yield from judge_wordings(service, data / "wording.jsonl")


def _folders(result):
    return {Path(hit["path"]).parent.name for hit in result["results"]}


def print_offers(data, work, embedder, learn=False, examples=False, before_project=lambda name: None):
    """With `learn`, only the sessions are judged, and with `examples` only the projects that have some."""
    outcomes = defaultdict(list)
    for project in sorted(file.parent for file in data.glob("*/*/skills.jsonl.gz")):
        rows = read_examples(project) if examples else []
        if (examples and not rows) or (learn and project.parent.name != "sessions"):
            continue
        before_project(project.name)
        with tempfile.TemporaryDirectory() as scratch:
            file = write_rows(rows, Path(scratch, "examples.jsonl"))
            with loaded_service(unpack_project(project, work), embedder, file, learn) as service:
                for figure, holds in judge_project(service, project, data):
                    outcomes[figure].append(holds)
    for figure, marks in sorted(outcomes.items()):
        print_row(figure, f"{100 * sum(marks) / len(marks):.1f}% of {len(marks)}")
    return percentages(outcomes)


def main():
    parser = argument_parser(__doc__, "--work", "--keyword", runs_on_fixtures=False)
    parser.add_argument("--learn", action="store_true", help="after each session, show the service what was loaded")
    parser.add_argument("--examples", action="store_true", help="give it the projects' example requests")
    options = parser.parse_args()
    with work_folder(options.work) as work:
        print_offers(options.data, work, options.embedder, options.learn, options.examples)


if __name__ == "__main__":
    main()
