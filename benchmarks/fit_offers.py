"""The fit of the offer's weights: one logistic model over pairs of a turn and a skill."""

from collections import Counter

import numpy as np

from benchmarks.fitting import logistic, named, ranker_of
from skillsearch.ranking import tables
from skillsearch.ranking.conversation import wording
from skillsearch.ranking.names import rows_asked_for
from skillsearch.ranking.offer import product, readings
from skillsearch.ranking.request import read_request

CANDIDATES = 10  # of each reading; the rest are never offered
# What a case weighs beside a turn of a real session. These were chosen with the left-out figures in view.
KIND_WEIGHTS = {"session": 1, "traffic": 4.5, "look-alike": 1.2, "off topic": 0.06}
KIND_WEIGHTS |= dict.fromkeys(("prompts", "short", "later request"), 0.15)
OTHER_KINDS = 0.25
INTENT_HALF = 500  # a project's requests that need a skill weigh this together, and so do those that need none
SHAPE_WEIGHTS = {"large": 0.3, "brief": 0.7}
# Only sessions say which further skills would do no harm. Elsewhere a rival of the right skill may fit too, so it
# counts little. A rival has some share of the ranking.
RIVAL = 0.05
RIVAL_SHARE = 0.02
WRONG_IN_A_SESSION = 1.7  # without this, high scores are right less often than they say
FINE = 0.05  # a skill that does no harm counts as needed, but barely


class Pairs:
    """Each case with each of its leading candidates, except those that it names or has loaded."""

    def __init__(self, bench, projects):
        self._names = list(tables.OFFER[bench.model])
        blocks = []
        for project, service in bench.services(projects):
            ranker = ranker_of(service)
            ids = [
                name if project.shape == "session" else skill.path.parent.name for name, skill in service.skills.items()
            ]
            for case, weight in zip(project.cases, _case_weights(project), strict=True):
                fold = bench.fold(project.publisher or case.publisher, case.half)
                for features, rows, shares in self._candidates(case, ranker):
                    labels = [_label(case, weight, ids[row], share) for row, share in zip(rows, shares, strict=True)]
                    blocks.append(np.c_[features, labels, np.full((len(rows), 2), (fold, case.half))])
        table = np.concatenate(blocks)
        self._features = table[:, :-4]
        self._labels, self._weights, self._folds, self._halves = table[:, -4:].T

    def weights(self, fold=None, half=None):
        """Fitted without one fold, and without one half of the turns that need no skill."""
        used = (self._folds != fold) & (self._halves != half)
        return {"offer": named(logistic(self._features[used], self._labels[used], self._weights[used]), self._names)}

    def _candidates(self, case, ranker):
        request = read_request(case.query)
        if request is None:
            return
        context = wording(request, case.history[-1] if case.history else None, ranker)
        names = rows_asked_for(case.query, request, ranker.lexicon, ranker.visible)
        for scored, features in readings(request, context, names, ranker):
            columns = [column for column in scored.order[:CANDIDATES] if scored.rows[column] not in names]
            values = np.array([np.broadcast_to(product(name, features), len(scored.rows)) for name in self._names])
            if columns:
                yield values.T[columns], scored.rows[columns], features["share"][columns]


def _case_weights(project):
    if project.shape == "intent":
        counts = Counter(bool(case.relevant) for case in project.cases)
        return [INTENT_HALF / counts[bool(case.relevant)] for case in project.cases]
    return [KIND_WEIGHTS.get(case.kind, OTHER_KINDS) * SHAPE_WEIGHTS.get(project.shape, 1) for case in project.cases]


def _label(case, weight, skill, share):
    """Whether the skill fits, and what that weighs."""
    if skill in case.in_context:
        return False, 0
    if skill in case.relevant:
        return True, weight
    if skill in case.fine:
        return True, FINE * weight
    if case.kind == "session":
        return False, WRONG_IN_A_SESSION * weight
    if case.relevant and share > RIVAL_SHARE:
        return False, RIVAL * weight
    return False, weight
