"""Fits the ranker's weights, and checks them on projects, turns and kinds of request that were left out of the fit.

    python -m benchmarks.fit --data DIR --work SCRATCH [--models keyword default other] [--write] [--check] [--ablate]

`--check` searches and offers through the service, first with the fitted weights, then with weights fitted without the
request's publisher and without its part of the turns. `--ablate` drops each feature and each kind of request in turn.
The `tasks`, `languages` and `pasted` sets are never fitted on.
"""

import argparse
import json
import pickle
import zlib
from collections import defaultdict
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

from benchmarks.data import write_skills
from benchmarks.projects import LABELLED, NEGATIVES, make_projects
from skillsearch import SkillsService
from skillsearch.embedding.factory import open_embedder
from skillsearch.ranking import ranker, tables
from skillsearch.ranking.request import as_request, read_request
from skillsearch.ranking.search import floor_divisor
from skillsearch.skill import no_progress

OTHER_EMBEDDER = "sentence-transformers:sentence-transformers/all-MiniLM-L6-v2"
# The share of real turns that get no offer, and of small talk that gets an empty search, in whole projects.
SILENT = {"keyword": 0.85, "default": 0.968, "other": 0.88}
EMPTY = {"keyword": 0.82, "default": 0.92, "other": 0.90}
SURE, SURE_TURNS = 0.9, 0.007  # at most this share of real turns may score so high
KIND_WEIGHTS = {
    "paraphrase": 2,  # few, and the hardest to keep
    "everyday": 3,
    "traffic": 1.5,
    "words": 0.3,  # only a search is worded like this
    "off topic": 0.15,  # another publisher's request often does fit a whole project
    "tiny off topic": 1,
    "brief off topic": 0.5,
}
SMALL_PROJECTS = ("coreyhaines31/marketingskills", "samber/cc-skills-golang")  # reported together
MENU, FOLDS = 3, 4


class Row(NamedTuple):
    """One case in one project, as ranked by the weights that stood."""

    shape: str
    fold: int  # of the project, or of the request's publisher in the large one
    kind: str
    part: int  # which half of the turns; -1 for a labelled request
    features: np.ndarray | None  # candidates by features
    hits: np.ndarray | None  # whether each candidate is relevant, best first
    evidence: np.ndarray | None
    floor_divisor: float


class Fit:
    """The rows of one model, and the weights that some of them give."""

    def __init__(self, model, rows):
        self.model, self.rows = model, rows
        self.shape, self.fold, self.kind, self.part = (np.array(column) for column in [*zip(*rows, strict=True)][:4])
        self.found = np.array([row.hits is not None for row in rows])
        self.wanted = ~np.isin(self.kind, NEGATIVES)
        self.everything = self.kind != "pasted"
        names = tables.CONFIDENCE[model]
        self.evidence = np.array([row.evidence if row.hits is not None else np.zeros(len(names)) for row in rows])
        self.in_menu = np.array([row.hits is not None and row.hits[:MENU].any() for row in rows])
        self.ranked = np.flatnonzero(self.found & np.isin(self.kind, (*LABELLED, "everyday")) & (self.shape != "tiny"))
        size = (len(self.ranked), ranker.LEXICAL_CANDIDATES + ranker.SEMANTIC_CANDIDATES)
        self.features = np.zeros((*size, len(tables.RANKING[model])), np.float32)
        self.hits, self.padding = np.zeros(size, bool), np.full(size, -1e9, np.float32)
        for number, row in enumerate(rows[index] for index in self.ranked):
            count = len(row.hits)
            self.features[number, :count] = row.features - row.features[0]
            self.hits[number, :count], self.padding[number, :count] = row.hits, 0

    def ranking(self, used, columns=slice(None)):
        """A conditional logit over each request's candidates."""
        kept = used[self.ranked] & self.hits.any(axis=1)
        features, hits, padding = self.features[kept][:, :, columns], self.hits[kept], self.padding[kept]
        flat, vector = features.reshape(-1, features.shape[2]), np.zeros(features.shape[2], np.float32)
        for step in (0.6, 0.6, 0.6, 1, 1, 1, 1, 1):  # Newton's method
            chances = softmax((flat @ vector).reshape(hits.shape) + padding, axis=1)
            right = chances * hits + np.float32(1e-30) * hits
            gradient = (chances - right / right.sum(axis=1, keepdims=True)).ravel() @ flat + 0.2 * vector
            means = np.einsum("nc,ncf->nf", chances, features)
            curvature = (flat * chances.reshape(-1, 1)).T @ flat - means.T @ means + 0.2 * np.eye(len(vector))
            vector -= step * np.linalg.solve(curvature, gradient).astype(np.float32)
        return vector.astype(float)

    def confidence(self, used, columns=slice(None)):
        """A logistic model of a request whose skill is in the menu against one that needs none; the search floor."""
        counted = used * self.found * (self.in_menu | ~self.wanted)
        counted = counted * [_weight(row) for row in self.rows]
        evidence = self.evidence[:, columns]
        vector = np.zeros(evidence.shape[1])
        for _ in range(9):  # Newton's method
            chances = expit(evidence @ vector)
            curvature = (evidence.T * (counted * chances * (1 - chances))) @ evidence + np.eye(len(vector))
            vector -= np.linalg.solve(curvature, evidence.T @ (counted * (chances - self.wanted)) + vector)

        # The data's mix of requests is arbitrary, so the bias is set by how silent real turns should be.
        whole = used & (self.shape == "whole")
        turns = whole & (self.kind == ("traffic" if (whole & (self.kind == "traffic")).any() else "turns"))
        vector[0] -= np.quantile(np.where(self.found, evidence @ vector, -30)[turns], SILENT[self.model])
        # A sure score must be rare among them too. Scaling changes no decision.
        vector /= max(np.quantile((self.found * (evidence @ vector))[turns], 1 - SURE_TURNS) / logit(SURE), 1)
        reach = self.found * expit(evidence @ vector) * [row.floor_divisor for row in self.rows]
        return vector, float(np.quantile(reach[whole & (self.kind == "small talk")], EMPTY[self.model]))

    def install(self, used):
        """Put weights fitted on the `used` rows in place."""
        confidence, floor = self.confidence(used)
        tables.SEARCH_FLOOR[self.model] = round(floor, 3)
        for table, vector in ((tables.RANKING, self.ranking(used)), (tables.CONFIDENCE, confidence)):
            table[self.model] = dict(zip(table[self.model], vector.round(3).tolist(), strict=True))

    def without(self, fold, part):
        return self.everything & (self.fold != fold) & (self.part != part)


def _weight(row):
    return KIND_WEIGHTS.get(f"{row.shape} {row.kind}", KIND_WEIGHTS.get(row.kind, 1))


class Bench:
    """Loads the projects for one model. Query vectors are kept on disk, since they take most of the time."""

    def __init__(self, model, projects, work, other_embedder):
        self.model, self._work, self._embedder = model, work, None
        self.projects = [project for project in projects if model != "other" or project.shape != "large"]
        # The publishers with the most requests go into different folds.
        sizes = {project.publisher: len(project.cases) for project in reversed(projects) if project.publisher}
        self._folds = {name: number % FOLDS for number, name in enumerate(sorted(sizes, key=sizes.get, reverse=True))}
        if model != "keyword":
            spec = "default" if model == "default" else other_embedder
            self._embedder = _Remembering(open_embedder(spec, work / "cache", no_progress, download=True), work)

    @contextmanager
    def service(self, project):
        key = zlib.crc32(json.dumps(project.skills).encode()) if project.shape != "large" else None
        root = write_skills(project.skills, self._work / (f"projects/{key}" if key else "catalog"))
        with SkillsService(root, self._work / "cache", self._embedder) as service:
            service.load()
            yield service, np.array([skill.path.parent.name for skill in service.skills.values()])

    def place(self, project, case):
        """The fold and the part of the turns that a case belongs to."""
        part = int(case.fold[-1]) // 2 if case.fold.startswith("part") else -1
        return self._folds.get(project.publisher or case.fold, FOLDS - 1 - part), part

    def rows(self, kinds=None):
        rows = []
        for project in self.projects:
            with self.service(project) as (service, dirs):
                snapshot = service._index.current()
                finder = ranker.Ranker(snapshot.lexicon, service._index.semantic(snapshot), None)
                for case in project.cases:
                    if kinds is None or case.kind in kinds:
                        fold, part = self.place(project, case)
                        found = ranker.rank(finder.retrieve(read_request(case.query) or as_request(case.query)))
                        rows.append(Row(project.shape, fold, case.kind, part, *self._arrays(found, dirs, case)))
        self.save()
        return rows

    def save(self):
        if self._embedder:
            self._embedder.save()

    def _arrays(self, found, dirs, case):
        if not found:
            return None, None, None, 1
        scored = found.scored
        features = np.array([scored.features[name] for name in tables.RANKING[self.model]]).T[scored.order]
        hits = np.isin(dirs[scored.rows[scored.order]], case.relevant)
        evidence = np.array([found.evidence[name] for name in tables.CONFIDENCE[self.model]], float)
        return features, hits, evidence, floor_divisor(scored.lexical.words)


class _Remembering:
    def __init__(self, embedder, work):
        self.fingerprint, self.embed_documents, self._embedder = (
            embedder.fingerprint,
            embedder.embed_documents,
            embedder,
        )
        self._file = work / f"queries-{zlib.crc32(self.fingerprint.encode())}.pickle"
        self._vectors = pickle.loads(self._file.read_bytes()) if self._file.exists() else {}

    def embed_query(self, text):
        if text not in self._vectors:
            self._vectors[text] = self._embedder.embed_query(text)
        return self._vectors[text]

    def save(self):
        self._file.write_bytes(pickle.dumps(self._vectors))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--models", nargs="+", choices=[*tables.RANKING], default=[*tables.RANKING])
    parser.add_argument("--other-embedder", default=OTHER_EMBEDDER)
    for flag in ("--write", "--check", "--ablate"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    projects = make_projects(options.data)
    for model in options.models:
        bench = Bench(model, projects, options.work, options.other_embedder)
        # Evidence is about the best candidate, so the order is fitted first.
        first = Fit(model, bench.rows((*LABELLED, "everyday")))
        vector = first.ranking(first.everything)
        tables.RANKING[model] = dict(zip(tables.RANKING[model], vector.round(3).tolist(), strict=True))
        fit = Fit(model, bench.rows())
        if options.ablate:
            ablate(fit)
        if options.check:
            check(bench, fit)
        fit.install(fit.everything)
        if options.write:
            write_weights()


def write_weights():
    (tables.DATA / "weights.json").write_text(json.dumps(tables.WEIGHTS, indent=2) + "\n")


def check(bench, fit):
    """Print what the service answers, in the fit and left out of it."""
    in_use = (tables.RANKING, tables.CONFIDENCE, tables.SEARCH_FLOOR)
    fitted = {}
    for key in [None, *product(range(FOLDS), (0, 1))]:
        fit.install(fit.everything if key is None else fit.without(*key))
        fitted[key] = [table[fit.model] for table in in_use]
    tallies = defaultdict(lambda: defaultdict(list))
    for project in bench.projects:
        with bench.service(project) as (service, dirs):
            folders = dict(zip(service.skills, dirs.tolist(), strict=True))
            for case in (case for case in project.cases if case.kind != "words"):
                fold, part = bench.place(project, case)
                groups = [f"{project.shape} {case.kind}"]
                if project.shape in ("whole", "large") and case.origin:
                    is_small = (
                        project.shape == "whole" and project.publisher in SMALL_PROJECTS and case.origin == "data"
                    )
                    groups.append(f"{groups[0]}, {'small projects' if is_small else case.origin}")
                for column, key in enumerate((None, (fold, max(part, 0)))):
                    for table, values in zip(in_use, fitted[key], strict=True):
                        table[fit.model] = values
                    for (name, value), group in product(_answers(service, folders, case).items(), groups):
                        tallies[group][name, column].append(value)
    bench.save()
    print(f"\n{fit.model}: in the fit / left out")
    for group, figures in sorted(tallies.items()):
        names = dict.fromkeys(name for name, _ in figures)
        cells = [f"{name} {np.mean(figures[name, 0]):.1f} / {np.mean(figures[name, 1]):.1f}" for name in names]
        print(f"| {group} | {len(next(iter(figures.values())))} |", " | ".join(cells), "|")


def _answers(service, folders, case):
    found = service.skill_search(case.query, 1, explain=True)["results"]
    offered = {folders[hit["name"]] for hit in service.offer(case.query)["results"]}
    if not case.relevant:
        sure = bool(found) and found[0]["score"] >= SURE
        return {"silent": 100 * (not offered), "search empty": 100 * (not found), "scores 0.9": 100 * sure}
    return {
        "hit@1": 100 * any(folders[hit["name"]] in case.relevant for hit in found),
        "offered": 100 * (not offered.isdisjoint(case.relevant)),
        "menu": len(offered),
        "by words alone": 100 * any(hit["explain"]["ranked_by"] == "words" for hit in found),
    }


def ablate(fit):
    """Print what each feature adds on left-out publishers, and how each kind of request fares when it is left out."""

    def order(columns, splits):
        scores = np.zeros(fit.hits.shape)
        for tested, used in splits:
            scores[tested[fit.ranked]] = fit.features[tested[fit.ranked]][:, :, columns] @ fit.ranking(used, columns)
        return fit.hits[np.arange(len(scores)), (scores + fit.padding).argmax(axis=1)]

    def log_odds(columns, splits):
        odds = np.full(len(fit.rows), -30.0)
        for tested, used in splits:
            odds[tested & fit.found] = fit.evidence[tested & fit.found][:, columns] @ fit.confidence(used, columns)[0]
        return odds

    def kept(odds):
        """The right answers that are offered, at the threshold that silences the usual share of turns."""
        turns = (fit.shape == "whole") & (fit.kind == ("traffic" if "traffic" in fit.kind else "turns"))
        return (odds > np.quantile(odds[turns], SILENT[fit.model]))[fit.in_menu & (fit.kind != "words")]

    folds = [(fit.fold == fold, fit.without(fold, -2)) for fold in range(FOLDS)]
    halves = [
        ((fit.fold == fold) & (np.maximum(fit.part, 0) == part), fit.without(fold, part))
        for fold, part in product(range(FOLDS), (0, 1))
    ]
    for title, names, measure in (
        ("hit@1", [*tables.RANKING[fit.model]], lambda columns: order(columns, folds)),
        ("right answers offered", [*tables.CONFIDENCE[fit.model]], lambda columns: kept(log_odds(columns, halves))),
    ):
        print(f"\n| {fit.model}, left out | {title} |\n| all features | {100 * measure(slice(None)).mean():.1f} |")
        for dropped in (name for name in names if name != "bias"):
            columns = [number for number, name in enumerate(names) if name != dropped]
            print(f"| without {dropped} | {100 * measure(columns).mean():.1f} |")
    print(f"\n| {fit.model} | hit@1 in the fit | with the kind left out | offered or silent in the fit | left out |")
    for kind in sorted(set(fit.kind) - {"words"}):
        tested = fit.kind == kind
        splits = [[(tested, used)] for used in (fit.everything, fit.everything & ~tested)]
        ranked, judged = tested[fit.ranked], tested & (fit.in_menu | ~fit.wanted)
        cells = [f"{100 * order(slice(None), split)[ranked].mean():.1f}" if ranked.any() else "" for split in splits]
        if kind != "small talk":  # the floor is set on it
            cells += [
                f"{100 * ((log_odds(slice(None), split) > 0) == fit.wanted)[judged].mean():.1f}" for split in splits
            ]
        print(f"| {kind} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
