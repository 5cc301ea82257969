"""The fits of the offer's weights, then of the votes': logistic models over pairs of a turn and a skill."""

import random
from collections import Counter

import numpy as np

from benchmarks.data import read_examples, read_sessions, unpack_project, write_rows
from benchmarks.fitting import logistic, named, ranker_of, use_weights
from benchmarks.harness import loaded_service
from benchmarks.offers import learn_session
from benchmarks.projects import intent_project, session_cases
from skillsearch.ranking import tables
from skillsearch.ranking.conversation import said, wording
from skillsearch.ranking.names import rows_asked_for
from skillsearch.ranking.offer import products, readings, voting_features, weigh
from skillsearch.ranking.request import read_request

CANDIDATES = 10  # of each reading; the rest are never offered
# What a case weighs beside a turn of a real session. These were chosen with the left-out figures in view.
KIND_WEIGHTS = {"session": 1, "traffic": 4.5, "look-alike": 1.2, "off topic": 0.06}
KIND_WEIGHTS |= dict.fromkeys(("short", "later request"), 0.15)
OTHER_KINDS = 0.25
INTENT_WEIGHTS = {True: 650, False: 1400}  # of all a project's requests that need a skill, and all that need none
TINY_REQUEST = 0.5  # with a few skills there is little to confuse, and a miss looks like a product that does not work
SHAPE_WEIGHTS = {"large": 0.3, "brief": 0.7}
# Only sessions say which further skills would do no harm. Elsewhere a rival of the right skill may fit too, so it
# counts little. A rival has some share of the ranking.
RIVAL = 0.08
RIVAL_SHARE = 0.02
WRONG_IN_A_SESSION = 1.85  # without this, high scores are right less often than they say
FINE = 0.05  # a skill that does no harm counts as needed, but barely
# With votes to go by, a wrong skill weighs less: they are there to find what the descriptions miss.
WRONG_WITH_VOTES = 1.05
INTENTS_WITH_VOTES = 0.12
PARTLY_TAUGHT = 0.5  # the weight of a project that has only some of its examples


class Pairs:
    """Cases with each of their leading candidates, except those that they name. `table` is "offer" or "votes"."""

    def __init__(self, bench, table):
        self._bench = bench
        self._table = table
        self._names = list(tables.WEIGHTS[table][bench.model])
        self._blocks = []

    def add(self, service, project, cases, weights, wrong_in_a_session):
        """`project` is the publisher's name, if all the cases have one."""
        ranker = ranker_of(service)
        skills = service.skills
        folders = [skill.path.parent.name for skill in skills.values()]
        for case, weight in zip(cases, weights, strict=True):
            ids = list(skills) if case.kind == "session" else folders
            fold = self._bench.fold(project or case.publisher, case.half)
            for values, rows, shares in self._candidates(case, ranker):
                labels = np.array(
                    [_label(case, ids[row], share, wrong_in_a_session) for row, share in zip(rows, shares, strict=True)]
                )
                self._blocks.append(np.c_[values, labels * (1, weight), np.full((len(rows), 2), (fold, case.half))])

    def weights(self, fold=None, half=None):
        """Fitted without one fold, and without one half of the turns that need no skill."""
        self._blocks = [table := np.concatenate(self._blocks)]
        table = table[(table[:, -2] != fold) & (table[:, -1] != half)]
        offsets, labels, weights = table[:, -5:-2].T
        return {self._table: named(logistic(table[:, :-5], labels, weights, offsets=offsets), self._names)}

    def _candidates(self, case, ranker):
        """For each reading: the candidates' features and starting log-odds, their rows and their shares."""
        request = read_request(case.query)
        if request is None:
            return
        context = wording(request, said(case.history[-1], ranker) if case.history else None, ranker)
        names = rows_asked_for(case.query, request, ranker.lexicon, ranker.visible)
        for scored, features in readings(request, context, names, ranker):
            leading = set(scored.order[:CANDIDATES])
            offsets = 0
            if self._table == "votes":
                offsets, features = voting_features(weigh(tables.OFFER[scored.model], features), features)
                for kind in ("example", "use"):
                    leading.update(np.flatnonzero(features.get(f"{kind}_vote", 0)).tolist())
            values = [
                products((name,), features)[0] if name.partition("*")[0] in features else 0 for name in self._names
            ]
            columns = [column for column in sorted(leading) if scored.rows[column] not in names]
            if columns:
                table = np.array([np.broadcast_to(value, len(scored.rows)) for value in [*values, offsets]])
                yield table.T[columns], scored.rows[columns], features["share"][columns]


def offer_pairs(bench, projects):
    pairs = Pairs(bench, "offer")
    for project, service in bench.services(projects):
        pairs.add(service, project.publisher, project.cases, _case_weights(project), WRONG_IN_A_SESSION)
    return pairs


def vote_pairs(bench, data, offers):
    """Each project with all of its examples and with some; its sessions also while it learns from the earlier ones.

    The votes correct the offers of a project that those were not fitted on, so each is left out of `offers`.
    """
    pairs = Pairs(bench, "votes")
    for folder in sorted([*data.glob("sessions/*/"), *data.glob("intents/*/")]):
        use_weights(bench.model, offers.weights(bench.fold(folder.name)))
        has_sessions = folder.parent.name == "sessions"
        for rows, learn, weight in _teachings(read_examples(folder), has_sessions):
            file = write_rows(rows, bench.work / "examples.jsonl")
            with loaded_service(unpack_project(folder, bench.work), bench.embedder, file, learn) as service:
                for turns in read_sessions(folder) if has_sessions else []:
                    cases = list(session_cases(folder.name, turns))
                    pairs.add(service, folder.name, cases, [weight] * len(cases), WRONG_WITH_VOTES)
                    learn_session(service, turns)
                if not has_sessions:
                    project = intent_project(folder)
                    weights = weight * INTENTS_WITH_VOTES * np.array(_case_weights(project))
                    pairs.add(service, folder.name, project.cases, weights, WRONG_WITH_VOTES)
    if bench.embedder:
        bench.embedder.save()
    return pairs


def _teachings(examples, can_learn):
    """Yield the examples to give, whether to learn, and what that weighs."""
    if can_learn:
        yield [], True, 1
    if not examples:
        return
    yield examples, False, 1
    if can_learn:
        yield examples, True, PARTLY_TAUGHT
    chance = random.Random(0)
    skills = sorted({row["relevant"][0] for row in examples})
    half = chance.sample(skills, len(skills) // 2)
    yield [row for row in examples if row["relevant"][0] in half], False, PARTLY_TAUGHT
    yield chance.sample(examples, len(examples) // 10), False, PARTLY_TAUGHT


def _case_weights(project):
    if project.shape == "intent":
        counts = Counter(bool(case.relevant) for case in project.cases)
        return [INTENT_WEIGHTS[bool(case.relevant)] / counts[bool(case.relevant)] for case in project.cases]
    if project.shape == "tiny":
        return [
            TINY_REQUEST if case.relevant else KIND_WEIGHTS.get(case.kind, OTHER_KINDS) / 2 for case in project.cases
        ]
    return [KIND_WEIGHTS.get(case.kind, OTHER_KINDS) * SHAPE_WEIGHTS.get(project.shape, 1) for case in project.cases]


def _label(case, skill, share, wrong_in_a_session):
    """Whether the skill fits, and what that weighs within its case."""
    if skill in case.in_context:
        return False, 0
    if skill in case.relevant:
        return True, 1
    if skill in case.fine:
        return True, FINE
    if case.kind == "session":
        return False, wrong_in_a_session
    return False, RIVAL if case.relevant and share > RIVAL_SHARE else 1
