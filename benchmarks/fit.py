"""Fits the ranker's weights, and checks them on projects, turns and kinds of request that were left out of the fit.

`--check` searches and offers through the service, first with the fitted weights, then with weights fitted without the
request's publisher and without its half of the turns. `--ablate` drops each feature and each kind of request in turn.
The `tasks`, `languages` and `pasted` sets are never fitted on.
"""

import json
import pickle
import zlib
from collections import defaultdict
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

from benchmarks.data import write_skills
from benchmarks.harness import argument_parser, loaded_service, work_folder
from benchmarks.projects import LABELLED, NEGATIVES, make_projects
from benchmarks.reports import print_row, save
from skillsearch.embedding.factory import open_embedder
from skillsearch.ranking import ranker, tables
from skillsearch.ranking.request import as_request, read_request
from skillsearch.ranking.search import floor_divisor

EMBEDDERS = {
    "keyword": None,
    "default": "default",
    "other": "sentence-transformers:sentence-transformers/all-MiniLM-L6-v2",
}
# The share of real turns that get no offer, and of small talk that gets an empty search, in whole projects.
SILENT = {"keyword": 0.85, "default": 0.968, "other": 0.88}
EMPTY = {"keyword": 0.82, "default": 0.92, "other": 0.90}
SURE = 0.9
SURE_TURNS = 0.007  # at most this share of real turns may score so high
RANKED_KINDS = (*LABELLED, "everyday")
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
MENU = 3
FOLDS = 4
NOT_FOUND = -30.0  # the log-odds of a case that has no candidates
ALL = slice(None)


class Row(NamedTuple):
    """One case in one project, as ranked by the weights that stood. It has no arrays if nothing was found."""

    shape: str
    fold: int  # of the project, or of the request's publisher in the large one
    kind: str
    half: int
    features: np.ndarray | None = None  # candidates by features
    hits: np.ndarray | None = None  # whether each candidate is relevant, best first
    evidence: np.ndarray | None = None
    floor_divisor: float = 1

    @property
    def weight(self):
        return KIND_WEIGHTS.get(f"{self.shape} {self.kind}", KIND_WEIGHTS.get(self.kind, 1))


class Fit:
    """The rows of one model, and the weights that some of them give. `used` is a mask over the rows."""

    def __init__(self, model, rows):
        self.model = model
        self.rows = rows
        self.shape = np.array([row.shape for row in rows])
        self.fold = np.array([row.fold for row in rows])
        self.kind = np.array([row.kind for row in rows])
        self.half = np.array([row.half for row in rows])
        self.found = np.array([row.hits is not None for row in rows])
        self.in_menu = np.array([row.hits is not None and row.hits[:MENU].any() for row in rows])
        self.wanted = ~np.isin(self.kind, NEGATIVES)
        self.everything = self.kind != "pasted"
        no_evidence = np.zeros(len(tables.CONFIDENCE[model]))
        self.evidence = np.array([no_evidence if row.hits is None else row.evidence for row in rows])

        # The candidates of the rows whose order is fitted, padded to one length.
        self.ranked = np.flatnonzero(self.found & np.isin(self.kind, RANKED_KINDS) & (self.shape != "tiny"))
        size = (len(self.ranked), ranker.LEXICAL_CANDIDATES + ranker.SEMANTIC_CANDIDATES)
        self.features = np.zeros((*size, len(tables.RANKING[model])), np.float32)
        self.hits = np.zeros(size, bool)
        self.padding = np.full(size, -1e9, np.float32)
        for number, row in enumerate(rows[index] for index in self.ranked):
            count = len(row.hits)
            self.features[number, :count] = row.features - row.features[0]
            self.hits[number, :count] = row.hits
            self.padding[number, :count] = 0

    def without(self, fold, half):
        return self.everything & (self.fold != fold) & (self.half != half)

    def turns(self, used):
        """The real turns of whole projects, or the model-written ones if there are none."""
        whole = used & (self.shape == "whole")
        real = whole & (self.kind == "traffic")
        return real if real.any() else whole & (self.kind == "turns")

    def ranking(self, used, columns=ALL):
        """A conditional logit over each request's candidates."""
        kept = used[self.ranked] & self.hits.any(axis=1)
        features = self.features[kept][:, :, columns]
        hits = self.hits[kept]
        flat = features.reshape(-1, features.shape[2])
        vector = np.zeros(features.shape[2], np.float32)
        for step in (0.6, 0.6, 0.6, 1, 1, 1, 1, 1):  # Newton's method
            chances = softmax((flat @ vector).reshape(hits.shape) + self.padding[kept], axis=1)
            right = np.where(hits, chances + 1e-30, 0)
            gradient = (chances - right / right.sum(axis=1, keepdims=True)).ravel() @ flat + 0.2 * vector
            means = np.einsum("nc,ncf->nf", chances, features)
            curvature = (flat * chances.reshape(-1, 1)).T @ flat - means.T @ means + 0.2 * np.eye(len(vector))
            vector -= step * np.linalg.solve(curvature, gradient).astype(np.float32)
        return vector.astype(float)

    def confidence(self, used, columns=ALL):
        """A logistic model of a request whose skill is in the menu against one that needs none."""
        counted = used & self.found & (self.in_menu | ~self.wanted)
        weights = np.where(counted, [row.weight for row in self.rows], 0)
        evidence = self.evidence[:, columns]
        vector = np.zeros(evidence.shape[1])
        for _ in range(9):  # Newton's method
            chances = expit(evidence @ vector)
            curvature = (evidence.T * (weights * chances * (1 - chances))) @ evidence + np.eye(len(vector))
            vector -= np.linalg.solve(curvature, evidence.T @ (weights * (chances - self.wanted)) + vector)

        # The data's mix of requests is arbitrary, so the bias is set by how silent real turns should be.
        turns = self.turns(used)
        vector[0] -= np.quantile(np.where(self.found, evidence @ vector, NOT_FOUND)[turns], SILENT[self.model])
        # A sure score must be rare among them too. Scaling changes no decision.
        highest = np.quantile(np.where(self.found, evidence @ vector, 0)[turns], 1 - SURE_TURNS)
        return vector / max(highest / logit(SURE), 1)

    def search_floor(self, used, confidence):
        scores = np.where(self.found, expit(self.evidence @ confidence), 0)
        reach = scores * [row.floor_divisor for row in self.rows]
        small_talk = used & (self.shape == "whole") & (self.kind == "small talk")
        return float(np.quantile(reach[small_talk], EMPTY[self.model]))

    def weights(self, used):
        """This model's entry in each table, fitted on the `used` rows."""
        confidence = self.confidence(used)
        return {
            "ranking": named(self.ranking(used), tables.RANKING[self.model]),
            "confidence": named(confidence, tables.CONFIDENCE[self.model]),
            "search_floor": round(self.search_floor(used, confidence), 3),
        }


def named(vector, names, digits=3):
    return dict(zip(names, vector.round(digits).tolist(), strict=True))


def use_weights(model, weights):
    for table, entry in weights.items():
        tables.WEIGHTS[table][model] = entry


def write_weights():
    save(tables.WEIGHTS, tables.DATA / "weights.json")


def ranker_of(service, top_k=1):
    snapshot = service._index.current()
    return ranker.Ranker(snapshot.lexicon, service._index.semantic(snapshot), None, top_k)


class RememberingEmbedder:
    """Keeps the queries' vectors on disk, since they take most of the time."""

    def __init__(self, spec, work):
        self._embedder = open_embedder(spec, work / "cache")
        self.fingerprint = self._embedder.fingerprint
        self.embed_documents = self._embedder.embed_documents
        self._file = work / f"queries-{zlib.crc32(self.fingerprint.encode())}.pickle"
        self._vectors = pickle.loads(self._file.read_bytes()) if self._file.exists() else {}

    def embed_query(self, text):
        if text not in self._vectors:
            self._vectors[text] = self._embedder.embed_query(text)
        return self._vectors[text]

    def save(self):
        self._file.write_bytes(pickle.dumps(self._vectors))


class Bench:
    """The projects, as one model sees them."""

    def __init__(self, model, spec, projects, work):
        self.model = model
        self._embedder = RememberingEmbedder(spec, work) if spec else None
        self._projects = [project for project in projects if model != "other" or project.shape != "large"]
        self._work = work
        # The publishers with the most requests go into different folds.
        sizes = {project.publisher: len(project.cases) for project in reversed(projects) if project.publisher}
        self._folds = {name: number % FOLDS for number, name in enumerate(sorted(sizes, key=sizes.get, reverse=True))}

    def services(self):
        """Each project, with a service of its skills."""
        for project in self._projects:
            if project.shape == "large":
                root = self._work / "catalog"
            else:
                root = self._work / "projects" / str(zlib.crc32(json.dumps(project.skills).encode()))
            with loaded_service(write_skills(project.skills, root), self._embedder) as service:
                yield project, service
        if self._embedder:
            self._embedder.save()

    def fold(self, project, case):
        """In the large project, a case that has no publisher goes by its half."""
        return self._folds.get(project.publisher or case.publisher, FOLDS - 1 - case.half)

    def rows(self, kinds=None):
        rows = []
        for project, service in self.services():
            finder = ranker_of(service)
            folders = np.array([skill.path.parent.name for skill in service.skills.values()])
            for case in project.cases:
                if kinds is None or case.kind in kinds:
                    found = ranker.rank(finder.retrieve(read_request(case.query) or as_request(case.query)))
                    arrays = self._arrays(found, folders, case) if found else ()
                    rows.append(Row(project.shape, self.fold(project, case), case.kind, case.half, *arrays))
        return rows

    def _arrays(self, found, folders, case):
        scored = found.scored
        features = np.array([scored.features[name] for name in tables.RANKING[self.model]]).T[scored.order]
        hits = np.isin(folders[scored.rows[scored.order]], case.relevant)
        evidence = np.array([found.evidence[name] for name in tables.CONFIDENCE[self.model]], float)
        return features, hits, evidence, floor_divisor(scored.lexical.words)


def check(bench, fit):
    """Print what the service answers, in the fit and left out of it."""
    in_the_fit = fit.weights(fit.everything)
    left_out = {(fold, half): fit.weights(fit.without(fold, half)) for fold, half in product(range(FOLDS), (0, 1))}
    answers = defaultdict(list)  # by group: for each case, its figures in the fit and left out
    for project, service in bench.services():
        for case in project.cases:
            if case.kind == "words":
                continue
            use_weights(fit.model, in_the_fit)
            fitted = judge(service, case)
            use_weights(fit.model, left_out[bench.fold(project, case), max(case.half, 0)])
            unseen = judge(service, case)
            for group in groups_of(project, case):
                answers[group].append((fitted, unseen))
    print(f"\n{fit.model}: in the fit / left out")
    for group, pairs in sorted(answers.items()):
        cells = []
        for name in pairs[0][0]:
            means = np.mean([(fitted[name], unseen[name]) for fitted, unseen in pairs], axis=0)
            cells.append(f"{name} {means[0]:.1f} / {means[1]:.1f}")
        print_row(group, len(pairs), *cells)


def groups_of(project, case):
    group = f"{project.shape} {case.kind}"
    if project.shape not in ("whole", "large") or not case.origin:
        return [group]
    if project.publisher in SMALL_PROJECTS and case.origin == "data":
        return [group, f"{group}, small projects"]
    return [group, f"{group}, {case.origin}"]


def judge(service, case):
    def is_relevant(hit):
        return service.skills[hit["name"]].path.parent.name in case.relevant

    def percent(holds):
        return 100 if holds else 0

    found = service.skill_search(case.query, 1, explain=True)["results"]
    offered = service.offer(case.query)["results"]
    if not case.relevant:
        return {
            "silent": percent(not offered),
            "search empty": percent(not found),
            "scores 0.9": percent(any(hit["score"] >= SURE for hit in found)),
        }
    return {
        "hit@1": percent(any(map(is_relevant, found))),
        "offered": percent(any(map(is_relevant, offered))),
        "menu": len(offered),
        "by words alone": percent(any(hit["explain"]["ranked_by"] == "words" for hit in found)),
    }


def first_is_right(fit, splits, columns=ALL):
    """For each ranked row. A split is a mask of the rows that are tested, and one of those that are fitted on."""
    scores = np.zeros(fit.hits.shape)
    for tested, used in splits:
        ranked = tested[fit.ranked]
        scores[ranked] = fit.features[ranked][:, :, columns] @ fit.ranking(used, columns)
    return fit.hits[np.arange(len(scores)), (scores + fit.padding).argmax(axis=1)]


def log_odds(fit, splits, columns=ALL):
    """For each row. See `first_is_right`."""
    odds = np.full(len(fit.rows), NOT_FOUND)
    for tested, used in splits:
        odds[tested & fit.found] = fit.evidence[tested & fit.found][:, columns] @ fit.confidence(used, columns)
    return odds


def share(outcomes):
    return f"{100 * outcomes.mean():.1f}" if len(outcomes) else ""


def ablate_features(fit):
    """Print what each feature adds on left-out publishers."""
    folds = [(fit.fold == fold, fit.everything & (fit.fold != fold)) for fold in range(FOLDS)]
    halves = [
        ((fit.fold == fold) & (np.maximum(fit.half, 0) == half), fit.without(fold, half))
        for fold, half in product(range(FOLDS), (0, 1))
    ]

    def offered(columns):
        """The right answers that are offered, at the threshold that silences the usual share of turns."""
        odds = log_odds(fit, halves, columns)
        threshold = np.quantile(odds[fit.turns(fit.everything)], SILENT[fit.model])
        return odds[fit.in_menu & (fit.kind != "words")] > threshold

    def show(title, names, measure):
        print()
        print_row(f"{fit.model}, left out", title)
        print_row("all features", share(measure(ALL)))
        for dropped in names:
            if dropped != "bias":
                columns = [number for number, name in enumerate(names) if name != dropped]
                print_row(f"without {dropped}", share(measure(columns)))

    show("hit@1", tables.RANKING[fit.model], lambda columns: first_is_right(fit, folds, columns))
    show("right answers offered", tables.CONFIDENCE[fit.model], offered)


def ablate_kinds(fit):
    """Print how each kind of request fares when it is left out."""
    print()
    print_row(fit.model, "hit@1 in the fit", "with the kind left out", "offered or silent in the fit", "left out")
    for kind in sorted(set(fit.kind) - {"words"}):
        tested = fit.kind == kind
        splits = [(tested, fit.everything), (tested, fit.everything & ~tested)]
        cells = [share(first_is_right(fit, [split])[tested[fit.ranked]]) for split in splits]
        if kind != "small talk":  # the floor is set on it
            judged = tested & (fit.in_menu | ~fit.wanted)
            for split in splits:
                is_offered = log_odds(fit, [split]) > 0
                cells.append(share((is_offered == fit.wanted)[judged]))
        print_row(kind, *cells)


def main():
    parser = argument_parser(__doc__, "--work", runs_on_fixtures=False)
    parser.add_argument("--models", nargs="+", choices=EMBEDDERS, default=list(EMBEDDERS))
    parser.add_argument("--other-embedder", default=EMBEDDERS["other"])
    for flag in ("--write", "--check", "--ablate"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    specs = EMBEDDERS | {"other": options.other_embedder}
    projects = make_projects(options.data)
    with work_folder(options.work) as work:
        for model in options.models:
            bench = Bench(model, specs[model], projects, work)
            # Evidence is about the best candidate, so the order is fitted first.
            first = Fit(model, bench.rows(RANKED_KINDS))
            tables.RANKING[model] = named(first.ranking(first.everything), tables.RANKING[model])
            fit = Fit(model, bench.rows())
            if options.ablate:
                ablate_features(fit)
                ablate_kinds(fit)
            if options.check:
                check(bench, fit)
            use_weights(model, fit.weights(fit.everything))
            if options.write:
                write_weights()


if __name__ == "__main__":
    main()
