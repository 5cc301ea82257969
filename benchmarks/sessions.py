"""Offers in real sessions, beside peers that offer what passes a threshold. Writes sessions.png.

Our figures are those that `benchmarks.fit --check` left in the same --work folder, with each project left out of the
fit. A peer's threshold, and whether it offers one skill or three, are chosen with hindsight on these very sessions.
"""

import json
from collections import defaultdict
from itertools import product

import numpy as np

from benchmarks.data import read_sessions, unpack_project
from benchmarks.harness import argument_parser, loaded_service, work_folder
from benchmarks.offers import TOP_K, judge_session
from benchmarks.peers import ENGINES
from benchmarks.reports import percentages, plot_needs_against_wrong_turns, print_table

PEERS = {"MiniLM": "minilm-onnx", "bm25s": "bm25s"}
OURS = {"skillsearch": "learn=False, examples=False", "skillsearch, learning": "learn=True, examples=False"}
FIGURES = ("needs met", "wrong turns", "hints that fit", "loads found")
THRESHOLDS = 200


class Thresholded:
    """Stands in for a service. `hits` has a peer's best results for each message."""

    def __init__(self, hits, threshold, count):
        self.offer = lambda message, *_: {"results": [hit for hit in hits[message][:count] if hit["score"] > threshold]}


def best_hits(engine, project, work):
    folder = unpack_project(project, work)
    with loaded_service(folder, None) as service:
        name_of = {skill.path.parent.name: name for name, skill in service.visible.items()}
    peer = ENGINES[engine](folder, work / "peers" / engine / project.name)
    peer.index()
    peer.open()
    hits = {}
    for message in {turn["query"] for session in read_sessions(project) for turn in session}:
        ranked = sorted(zip(peer.scores(message).tolist(), peer.names, strict=True), reverse=True)
        hits[message] = [{"name": name_of[name], "score": score} for score, name in ranked if name in name_of][:TOP_K]
    return hits


def sweep(engine, data, work):
    """The figures at each threshold and number of offers."""
    projects = [(best_hits(engine, path, work), list(read_sessions(path))) for path in data.glob("sessions/*/")]
    best_scores = [found[0]["score"] for hits, _ in projects for found in hits.values()]
    for threshold, count in product(np.quantile(best_scores, np.arange(THRESHOLDS) / THRESHOLDS), (1, TOP_K)):
        outcomes = defaultdict(list)
        for hits, sessions in projects:
            for session in sessions:
                for figure, holds in judge_session(Thresholded(hits, threshold, count), session):
                    outcomes[figure].append(holds)
        yield percentages({figure: outcomes[figure] for figure in FIGURES})


def main():
    options = argument_parser(__doc__, "--work", "--out", runs_on_fixtures=False).parse_args()
    with work_folder(options.work) as work:
        left_out = json.loads((work / "left-out-default.json").read_text())
        ours = {name: {figure: left_out[run][figure] for figure in FIGURES} for name, run in OURS.items()}
        sweeps = {name: list(sweep(engine, options.data, work)) for name, engine in PEERS.items()}
    as_careful = {
        name: [point for point in points if point["wrong turns"] <= ours["skillsearch"]["wrong turns"]]
        for name, points in sweeps.items()
    }
    print_table(ours | {name: max(points, key=lambda point: point["needs met"]) for name, points in as_careful.items()})
    plot_needs_against_wrong_turns(ours, sweeps, options.out / "sessions.png")


if __name__ == "__main__":
    main()
