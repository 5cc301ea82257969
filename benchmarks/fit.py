"""Fits the weights for searching and offering, and checks them on projects that were left out of the fit.

`--check` searches and offers through the service: first with the fitted weights, then with weights fitted without the
request's publisher and without its half of the turns. Then it prints the figures of `benchmarks.offers`, each project
with weights fitted without it. `--ablate` drops each feature and each kind of request in turn.
The `tasks`, `languages`, `pasted` and `wording` sets are never fitted on.
"""

from collections import defaultdict
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

from benchmarks.fit_offers import offer_pairs, vote_pairs
from benchmarks.fitting import EMBEDDERS, FOLDS, Bench, logistic, named, ranker_of, use_weights, write_weights
from benchmarks.harness import argument_parser, work_folder
from benchmarks.offers import print_offers
from benchmarks.projects import LABELLED, NEGATIVES, make_offer_projects, make_projects
from benchmarks.reports import print_row, save
from skillsearch.ranking import ranker, tables
from skillsearch.ranking.request import as_request, read_request
from skillsearch.ranking.search import floor_divisor

# The share of real turns whose best skill scores under 0.5, and of small talk that gets an empty search.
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
        vector = logistic(evidence, self.wanted, weights)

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


def ranked_rows(bench, projects, kinds=None):
    rows = []
    for project, service in bench.services(projects):
        finder = ranker_of(service)
        folders = np.array([skill.path.parent.name for skill in service.skills.values()])
        for case in project.cases:
            if kinds is None or case.kind in kinds:
                found = ranker.rank(finder.retrieve(read_request(case.query) or as_request(case.query)))
                arrays = _arrays(bench.model, found, folders, case) if found else ()
                fold = bench.fold(project.publisher or case.publisher, case.half)
                rows.append(Row(project.shape, fold, case.kind, case.half, *arrays))
    return rows


def _arrays(model, found, folders, case):
    scored = found.scored
    features = np.array([scored.features[name] for name in tables.RANKING[model]]).T[scored.order]
    hits = np.isin(folders[scored.rows[scored.order]], case.relevant)
    evidence = np.array([found.evidence[name] for name in tables.CONFIDENCE[model]], float)
    return features, hits, evidence, floor_divisor(scored.lexical.words)


def check(bench, projects, fit, pairs):
    """Print what the service answers, in the fit and left out of it."""
    in_the_fit = fit.weights(fit.everything) | pairs.weights()
    left_out = {
        (fold, half): fit.weights(fit.without(fold, half)) | pairs.weights(fold, half)
        for fold, half in product(range(FOLDS), (0, 1))
    }
    answers = defaultdict(list)  # by group: for each case, its figures in the fit and left out
    for project, service in bench.services(projects):
        for case in project.cases:
            if case.kind == "words":
                continue
            use_weights(fit.model, in_the_fit)
            fitted = judge(service, case)
            fold = bench.fold(project.publisher or case.publisher, case.half)
            use_weights(fit.model, left_out[min(fold, FOLDS - 1), max(case.half, 0)])
            unseen = judge(service, case)
            for group in groups_of(project, case):
                answers[group].append((fitted, unseen))
    print(f"\n{fit.model}: in the fit / left out")
    for group, both in sorted(answers.items()):
        cells = []
        for name in both[0][0]:
            means = np.mean([(fitted[name], unseen[name]) for fitted, unseen in both], axis=0)
            cells.append(f"{name} {means[0]:.1f} / {means[1]:.1f}")
        print_row(group, len(both), *cells)


def check_offers(bench, fit, pairs, votes, data):
    def leave_out(project):
        fold = bench.fold(project)
        use_weights(fit.model, fit.weights(fit.everything & (fit.fold != fold)) | pairs.weights(fold))
        use_weights(fit.model, votes.weights(fold))

    figures = {}
    for examples, learn in product((False, True), repeat=2):
        print(f"\n{fit.model}: offers with each project left out, {learn=}, {examples=}")
        figures[f"{learn=}, {examples=}"] = print_offers(data, bench.work, bench.embedder, learn, examples, leave_out)
    save(figures, bench.work / f"left-out-{fit.model}.json")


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

    def probable(columns):
        """The right answers that count as probable, at the threshold that silences the usual share of turns."""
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
    show("right answers from 0.5", tables.CONFIDENCE[fit.model], probable)


def ablate_kinds(fit):
    """Print how each kind of request fares when it is left out."""
    print()
    print_row(
        fit.model, "hit@1 in the fit", "with the kind left out", "on the right side of 0.5 in the fit", "left out"
    )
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
    parser.add_argument("--keep-search", action="store_true", help="refit only the weights for offers")
    for flag in ("--write", "--check", "--ablate"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    specs = EMBEDDERS | {"other": options.other_embedder}
    projects = make_projects(options.data)
    with work_folder(options.work) as work:
        for model in options.models:
            bench = Bench(model, specs[model], projects, work)
            standing = {table: tables.WEIGHTS[table][model] for table in ("ranking", "confidence", "search_floor")}
            # Each model's features depend on the one before: the order, the confidence, the offers, and the votes.
            first = Fit(model, ranked_rows(bench, projects, RANKED_KINDS))
            tables.RANKING[model] = named(first.ranking(first.everything), tables.RANKING[model])
            fit = Fit(model, ranked_rows(bench, projects))
            search = standing if options.keep_search else fit.weights(fit.everything)
            use_weights(model, search)
            pairs = offer_pairs(bench, make_offer_projects(options.data))
            votes = vote_pairs(bench, options.data, pairs)
            if options.ablate:
                ablate_features(fit)
                ablate_kinds(fit)
            if options.check:
                check_offers(bench, fit, pairs, votes, options.data)
                check(bench, projects, fit, pairs)
            use_weights(model, search | pairs.weights() | votes.weights())
            if options.write:
                write_weights()


if __name__ == "__main__":
    main()
