"""How probably each skill is needed for a message that nobody searched with. One logistic model judges every pair.

A message is ranked in each of its readings: as it is, in full, and task by task. A skill gets its best probability.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from skillsearch.ranking.bm25 import Floats
from skillsearch.ranking.matches import Features, Match, make_matches, voter
from skillsearch.ranking.names import NAME_SCORES, Names
from skillsearch.ranking.ranker import Ranker, Ranking, Scored, logistic, rank
from skillsearch.ranking.request import Request, read_request
from skillsearch.ranking.sentences import split_tasks
from skillsearch.ranking.tables import OFFER, VOTES
from skillsearch.stores.base import Rows

MAX_PROBABILITY = 0.98  # under the score of a name
LEAST_PRIOR = -5  # in log-odds. A team's own word may have nothing in common with its skill's description
MAX_FALL_BY_USE = 2.0  # in log-odds
AGAINST_LIKENESS = (0.6, 0.85)  # where a row against a skill begins to outweigh its description, and where it has
# A task is worth a run of the encoder only if its words alone give it this confidence. In a later turn, which needs
# more evidence, they must also give some skill these log-odds.
MIN_TASK_CONFIDENCE = 0.2
MIN_TASK_LOG_ODDS = -3


class Reading(NamedTuple):
    scored: Scored
    features: Features


class Evidence(NamedTuple):
    """Each feature's part in the log-odds: a row for each name, and a column for each candidate."""

    names: tuple[str, ...]
    parts: Floats

    @property
    def log_odds(self) -> Floats:
        total: Floats = self.parts.sum(axis=0)
        return total


def offer(
    request: Request, context: Mapping[str, float], names: Names, ranker: Ranker, floor: float, explain: bool
) -> list[Match]:
    """The best skills that score `floor`. Failing that, one that only the votes hold back, or else the best.

    `context` holds the features of the conversation.
    """
    best: dict[int, Match] = {}
    for scored, features in readings(request, context, names, ranker):
        rows = scored.rows.tolist()
        evidence = weigh(OFFER[scored.model], features)
        unvoted = _probabilities(rows, evidence)
        scores = unvoted
        reasons = dict(names)
        if scored.votes:
            evidence = with_votes(evidence, features, VOTES[scored.model])
            scores = _probabilities(rows, evidence)
            decided = [row for row in rows if (scores[row] >= floor) != (unvoted[row] >= floor)]
            reasons = {row: voter(scored, row) for row in decided} | reasons
        scores |= {row: NAME_SCORES[how] for row, how in names.items() if row in scores}
        rows.sort(key=lambda row: (scores[row] < floor and row not in reasons, -scores[row]))
        kept = {row: scores[row] for row in rows[: ranker.top_k] if scores[row] >= floor or row == rows[0]}
        for match in make_matches(scored, kept, reasons, dict(zip(*evidence, strict=True)) if explain else None):
            if match.row not in best or best[match.row].score < match.score:
                best[match.row] = match
    return sorted(best.values(), key=lambda match: -match.score)[: ranker.top_k]


def weigh(weights: Mapping[str, float], features: Features) -> Evidence:
    names = tuple(weights)
    return Evidence(names, np.array([*weights.values()])[:, None] * products(names, features))


def products(names: tuple[str, ...], features: Features) -> Floats:
    """A row for each name, which is that of a feature or of several that are joined by `*`."""
    factors, places = _factors(names)
    values = np.ones((len(factors) + 1, np.size(features["share"])))
    for row, factor in enumerate(factors):
        values[row] = features[factor]
    rows: Floats = values[places].prod(axis=0)
    return rows


@cache
def _factors(names: tuple[str, ...]) -> tuple[list[str], Rows]:
    """The features in `names`, and a column of places among them for each name. The place after the last holds 1."""
    parts = [name.split("*") for name in names]
    factors = sorted(set(chain(*parts)))
    places = [map(factors.index, factors_of_name) for factors_of_name in parts]
    return factors, np.array([*zip_longest(*places, fillvalue=len(factors))])


def with_votes(evidence: Evidence, features: Features, weights: Mapping[str, float]) -> Evidence:
    """`evidence` with the parts of the votes, which may come from examples, from use or from both."""
    prior, features = voting_features(evidence, features)
    known = {name: weight for name, weight in weights.items() if name.partition("*")[0] in features}
    votes = dict(zip(*weigh(known, features), strict=True))
    if "example_vote" in features:
        # However well its description fits, a skill is not offered for a variant of what was taught against it.
        votes["example_against"] = -np.interp(features["example_against"], AGAINST_LIKENESS, (0, 1)) * features["prior"]
    if "use_vote" in features:
        # Models overlook skills, so turns without a load cannot silence one that clearly fits.
        by_use = sum([part for name, part in votes.items() if name.startswith("use_")])
        votes["use_limit"] = np.maximum(-MAX_FALL_BY_USE - by_use, 0)
    parts = np.vstack([evidence.parts, prior - evidence.log_odds, *votes.values()])
    return Evidence((*evidence.names, "least_prior", *votes), parts)


def voting_features(evidence: Evidence, features: Features) -> tuple[Floats, Features]:
    """The log-odds that the votes start from, and `features` with how far those are above the least."""
    prior = np.logaddexp(evidence.log_odds, LEAST_PRIOR)
    return prior, {**features, "prior": prior - LEAST_PRIOR}


def _probabilities(rows: list[int], evidence: Evidence) -> dict[int, float]:
    probabilities = np.minimum(logistic(evidence.log_odds), MAX_PROBABILITY).round(6)
    return dict(zip(rows, probabilities.tolist(), strict=True))


def readings(request: Request, context: Mapping[str, float], names: Names, ranker: Ranker) -> Iterator[Reading]:
    context = {**context, "fuller": 0, "task": 0}
    first = rank(ranker.retrieve(request, names))
    if first:
        yield _reading(first, context)
    fuller = ranker.rank_fuller(request, first, names)
    if fuller:
        yield _reading(fuller, context | {"fuller": 1})
    context = context | {"task": 1}
    for task in _rank_tasks(request, context, ranker, first.scored.best) if first else []:
        yield _reading(task, context)


def _rank_tasks(request: Request, context: Mapping[str, float], ranker: Ranker, best: int) -> Iterator[Ranking]:
    """Nothing, unless the words of some task are about another skill than the message's `best`."""
    plausible = []
    for task in filter(None, map(read_request, split_tasks(request.sentences))):
        candidates = ranker.retrieve_by_words(ranker.look_up(task)[0])
        by_words = rank(candidates)
        if by_words and by_words.probability >= MIN_TASK_CONFIDENCE:
            plausible.append((candidates, task.text, by_words))
    if all(by_words.scored.best == best for *_, by_words in plausible):
        return
    for candidates, text, by_words in plausible:
        if context["later"] and ranker.semantic:
            evidence = weigh(OFFER["keyword"], _reading(by_words, context).features)
            if evidence.log_odds.max() < MIN_TASK_LOG_ODDS:
                continue
        ranking = rank(ranker.add_by_meaning(candidates, text))
        if ranking:
            yield ranking


def _reading(ranking: Ranking, context: Mapping[str, float]) -> Reading:
    scored = ranking.scored
    best = scored.order[0]
    gaps = scored.rank_scores - scored.rank_scores[best]
    log_share = gaps - np.log(np.exp(gaps).sum())
    features = {
        **ranking.evidence,
        **context,
        **scored.features,
        **scored.votes,
        **scored.lexical.coverage(),
        "share": np.exp(log_share),
        "log_share": log_share,
        "place": np.log1p(np.argsort(scored.order)),
        "best_rank_score": scored.rank_scores[best],
        "few_skills": 1 / len(scored.lexical.words.lexicon.name_ids),
        "confidence": ranking.probability,
        "confidence_odds": min(max(ranking.log_odds, -9), 9),
    }
    if scored.semantic:
        features["lead"] = scored.semantic.lead(best)
    return Reading(scored, features)
