"""Fits the ranker's weights, and checks them on publishers left out of the fit.

    python -m benchmarks.fit --data DIR --work SCRATCH [--write]

It prints hit@1 in the fit and out of it, an ablation row for each feature, what the score floor keeps, and what
skipping the encoder costs. `--write` saves the weights. The `tasks` set is never used.
"""

import argparse
import json
import re
import zlib
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax

from benchmarks.data import read_skills, write_skills
from benchmarks.projects import LABELLED, Case, make_projects
from skillsearch import SkillsService
from skillsearch.ranking import ranker, weights
from skillsearch.ranking.query import prose
from skillsearch.ranking.semantic import SemanticQuery

SILENCED = {"keyword": 0.80, "hybrid": 0.955}  # of small talk in small projects; keywords alone can tell less
LOST = 0.005  # of right answers, to the judge of the subject. Losing one is a worse fault than a near miss
FLOOR_WEIGHTS = {
    "paraphrase": 3,  # few, and the hardest to keep
    "large small talk": 0.3,  # thousands of skills do cover some of it
}
STRICT_FLOOR = 0.5


class Judged(NamedTuple):
    case: Case
    candidates: dict[str, ranker.Candidates]  # by mode
    hits: dict[str, np.ndarray]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    projects = make_projects(read_skills(options.data), options.data)
    embed = {}

    def judge_all():
        """Candidates are ordered and judged by the weights as they stand, so each step needs them anew."""
        return [row for project in projects for row in judge(*project, options.work, embed)]

    judged = judge_all()
    for mode in weights.RANKING:
        weights.RANKING[mode] = fit_order(judged, mode)
        report_order(judged, mode)
    judged = judge_all()
    for mode in weights.RANKING:
        weights.CONFIDENCE[mode] = fit_floor(judged, mode)
    judged = judge_all()
    for mode in weights.RANKING:
        report_floor(judged, mode)
    report_skipping(judged)
    if options.write:
        tables = [
            f"RANKING: dict[str, dict[str, float]] = {_literal(weights.RANKING)}",
            f"CONFIDENCE: dict[str, dict[str, dict[str, float]]] = {_literal(weights.CONFIDENCE)}",
        ]
        Path(weights.__file__).write_text(f'"""{weights.__doc__}"""\n\n' + "\n".join(tables) + "\n")


def judge(skills, cases, work, embed):
    root = work / ("catalog" if len(skills) > 1000 else f"projects/{zlib.crc32(json.dumps(skills).encode())}")
    with SkillsService(write_skills(skills, root), cache_dir=work / "cache") as service:
        service.load()
        snapshot = service._index.current()
        semantic = service._index.meanings(snapshot)
        if not embed:
            embed["query"] = cache(semantic.embed_query)
        semantic.embed_query = embed["query"]
        dirs = np.array([skill.path.parent.name for skill in service.skills.values()])
        for case in cases:
            words, _ = ranker.look_up(case.query, snapshot.lexicon)
            meaning = SemanticQuery(prose(case.query), semantic)
            rows = words.shortlist(ranker.LEXICAL_CANDIDATES, None)
            both = np.union1d(rows, meaning.shortlist(ranker.SEMANTIC_CANDIDATES, None))
            found = {"hybrid": ranker.Candidates(both, words, meaning)}
            found |= {"keyword": ranker.Candidates(rows, words)} if len(rows) else {}
            yield Judged(case, found, {mode: np.isin(dirs[found[mode].rows], case.relevant) for mode in found})


def _ordering_data(judged, mode):
    rows = [
        row
        for row in judged
        if row.case.group.split()[-1] in LABELLED and row.case.group.split()[0] in ("large", "small")
    ]
    names = list(weights.RANKING[mode])
    features = np.zeros((len(rows), ranker.LEXICAL_CANDIDATES + ranker.SEMANTIC_CANDIDATES, len(names)))
    hits, padding = np.zeros(features.shape[:2], bool), np.full(features.shape[:2], -1e9)
    for number, row in enumerate(rows):
        if found := row.candidates.get(mode):
            size = len(found.rows)
            features[number, :size] = np.transpose([found.features[name] for name in names])
            hits[number, :size], padding[number, :size] = row.hits[mode], 0
    return rows, names, features, hits, padding


def _conditional_logit(features, hits, padding):
    features, hits, padding = (array[hits.any(axis=1)] for array in (features, hits, padding))

    def loss(vector):
        chances = softmax(features @ vector + padding, axis=1)
        right = (chances * hits).sum(axis=1, keepdims=True) + 1e-30
        gradient = np.tensordot(chances - chances * hits / right, features, 2)
        return -np.log(right).sum() + 0.05 * vector @ vector, gradient + 0.1 * vector

    return minimize(loss, np.zeros(features.shape[2]), jac=True, method="L-BFGS-B").x


def fit_order(judged, mode):
    _, names, *data = _ordering_data(judged, mode)
    return dict(zip(names, _conditional_logit(*data).round(3).tolist(), strict=True))


def report_order(judged, mode):
    rows, names, features, hits, padding = _ordering_data(judged, mode)
    groups, publishers = (np.array([getattr(row.case, key) for row in rows]) for key in ("group", "publisher"))

    def show(title, rank_scores):
        first = hits[np.arange(len(hits)), (rank_scores + padding).argmax(axis=1)]
        shares = [first.mean(), *(first[groups == group].mean() for group in sorted(set(groups)))]
        print(f"| {title} |", " | ".join(f"{100 * share:.1f}" for share in shares), "|")

    def left_out(features):
        rank_scores = np.zeros(hits.shape)
        for out in (publishers == publisher for publisher in set(publishers)):
            rank_scores[out] = features[out] @ _conditional_logit(features[~out], hits[~out], padding[~out])
        return rank_scores

    print(f"\n| hit@1, {mode} | all |", " | ".join(sorted(set(groups))), "|")
    show("fitted on all", features @ list(weights.RANKING[mode].values()))
    show("each publisher left out", left_out(features))
    for column, name in enumerate(names):
        show(f"... without {name}", left_out(np.delete(features, column, axis=2)))


def _floor_data(judged, mode):
    rows = [row for row in judged if mode in row.candidates]
    groups = np.array([row.case.group for row in rows])
    right = np.array([row.hits[mode][row.candidates[mode].order[0]] for row in rows])
    return rows, groups, right


def fit_floor(judged, mode):
    """Logistic models of a request with a skill against small talk, and against another publisher's request.

    Each is shifted so that the default floor silences enough small talk, and loses few right answers.
    """
    rows, groups, right = _floor_data(judged, mode)
    names = list(rows[0].candidates[mode].evidence)
    evidence = np.array([list(row.candidates[mode].evidence.values()) for row in rows])
    wanted = np.array([bool(row.case.relevant) for row in rows])
    counted = np.where(wanted & ~right, 0.25, 1)
    for ending, weight in FLOOR_WEIGHTS.items():
        counted[np.char.endswith(groups, ending)] *= weight
    task, subject = (
        _logistic(evidence, wanted, counted * (wanted | np.char.endswith(groups, against)))
        for against in ("small talk", "off topic")
    )
    floor = logit(ranker.DEFAULT_FLOOR)
    asked = sum(row.case.group == "small small talk" for row in judged)
    task[0] += floor - np.sort((evidence @ task)[groups == "small small talk"])[-int(asked * (1 - SILENCED[mode]))]
    subject[0] += floor - np.quantile((evidence @ subject)[right & (evidence @ task >= floor)], LOST)
    judges = {"is a task": task, "is on the subject": subject}
    return {judge: dict(zip(names, vector.round(3).tolist(), strict=True)) for judge, vector in judges.items()}


def _logistic(evidence, wanted, counted):
    def loss(vector):
        logits = evidence @ vector
        error = counted @ (np.logaddexp(0, logits) - wanted * logits)
        return error + 0.25 * vector @ vector, (counted * (expit(logits) - wanted)) @ evidence + 0.5 * vector

    return minimize(loss, np.zeros(evidence.shape[1]), jac=True, method="L-BFGS-B").x


def report_floor(judged, mode):
    rows, groups, right = _floor_data(judged, mode)
    scores = np.array([row.candidates[mode].confidence for row in rows])
    answered, sure = scores >= ranker.DEFAULT_FLOOR, scores >= STRICT_FLOOR
    print(f"\n| floor, {mode} | answered, % | right answers lost, % | the same two with min_score={STRICT_FLOOR} |")
    for group in sorted(set(groups)):
        total, inside = sum(row.case.group == group for row in judged), groups == group
        tallies = (answered, right & ~answered, sure, right & ~sure)
        print(f"| {group} |", " | ".join(f"{100 * flags[inside].sum() / total:.1f}" for flags in tallies), "|")


def report_skipping(judged):
    print("\n| lead | for each group: encoder skipped, % / change in hit@1 |")
    for lead in sorted({0.6, 2.0, *ranker.DECISIVE_MARGINS.values()}):
        tallies = defaultdict(list)
        for row in judged:
            if row.case.group.split()[-1] in LABELLED and row.case.group.split()[0] in ("large", "small"):
                found = row.candidates.get("keyword")
                skips = bool(found) and found.is_decisive(lead)
                first = {mode: int(row.hits[mode][found.order[0]]) for mode, found in row.candidates.items()}
                tallies[row.case.group].append((skips, first["keyword"] - first["hybrid"] if skips else 0))
        shares = {group: 100 * np.mean(rows, axis=0) for group, rows in sorted(tallies.items())}
        print(f"| {lead} |", " | ".join(f"{group} {a:.0f} / {b:+.1f}" for group, (a, b) in shares.items()), "|")


def _literal(table):
    return re.sub(r"(?<=[\d}])\n", ",\n", json.dumps(table, indent=4))


if __name__ == "__main__":
    main()
