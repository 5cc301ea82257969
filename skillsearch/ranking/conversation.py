"""What to offer for a message, given the user's earlier ones.

A follow-up keeps the skills in hand, a new subject drops them, and thanks get nothing. Two logistic models tell these
apart. Nothing is remembered between calls: the skills in hand are worked out from the history.
"""

import math
import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from skillsearch.ranking.matches import Match
from skillsearch.ranking.offer import offer
from skillsearch.ranking.query import parse_query
from skillsearch.ranking.ranker import SCORE_DECAY, Ranker, log_odds, rank
from skillsearch.ranking.request import read_request
from skillsearch.ranking.tables import FOLLOW_UP, THANKS, TURN_CUES

MAX_HISTORY = 12  # earlier messages that are read; each may cost a run of the encoder
CLEAR_SCORE = 0.9  # a skill that fits this well is offered even for a follow-up
CLEAR_TERMS = 5  # and a message with this many words of content is then a request of its own
NEAREST_SAMPLES = 3
EARLIER_LOG_ODDS = -1  # an earlier message ends a subject only if it clearly did, or errors would add up over turns


class Turn:
    """One user message, with what it would be offered if it stood alone."""

    def __init__(self, message: str, ranker: Ranker, min_score: float | None, explain: bool = False) -> None:
        self._ranker = ranker
        self.request = read_request(message)
        self.matches = offer(message, self.request, ranker, min_score, explain)
        self.model = ranker.semantic.model if ranker.semantic else "keyword"

    @cached_property
    def terms(self) -> dict[int, float]:
        """Each term's id and emphasis."""
        return {term.id: term.emphasis for term in parse_query(self.request).terms} if self.request else {}

    @property
    def stands_alone(self) -> bool:
        """Whether it names a skill or clearly needs one, so that nothing before it matters."""
        if not self.matches or self.matches[0].score < CLEAR_SCORE:
            return False
        return self.matches[0].is_named or len(self.terms) >= CLEAR_TERMS

    @cached_property
    def wording(self) -> dict[str, float]:
        """Features of the message alone."""
        assert self.request
        text = self.request.typed.lower()
        semantic = self._ranker.semantic
        features = {
            "bias": 1.0,
            "length": math.log1p(sum(self.terms.values())),
            **{name: _has_word(words, text) for name, words in TURN_CUES.items()},
            "asks": float("?" in text or "？" in text),
        }
        if semantic:
            vector = semantic.embed_query(self.request.text)
            for kind in ("follow_up", "thanks", "new_subject"):
                likeness = sorted(semantic.standardize(np.vecdot(semantic.samples[kind], vector)).tolist())
                nearest = sum(likeness[-NEAREST_SAMPLES:]) / NEAREST_SAMPLES
                features[f"like_{kind}"] = nearest + sum(likeness) / len(likeness)
        return features

    def relation(self, start: "Turn") -> dict[str, float]:
        """`wording`, and features of how the message relates to the turn that brought the skills in hand."""
        assert self.request and start.request
        row = start.matches[0].row
        semantic = self._ranker.semantic
        ranking = rank(self._ranker.retrieve(self.request, [row]))
        assert ranking
        scored = ranking.scored
        column = scored.column(row)
        length = sum(self.terms.values()) + 1
        features = self.wording | {
            "shared_words": sum([emphasis for term, emphasis in self.terms.items() if term in start.terms]) / length,
            "words_in_skill": float(scored.features["bm25f"][column]),
            "score_of_skill": math.exp(SCORE_DECAY * (scored.rank_scores[column] - scored.rank_scores.max())),
            "another_fits": 0 if ranking.best == row else ranking.probability,
        }
        if semantic:
            cosine = np.vecdot(semantic.embed_query(self.request.text), semantic.embed_query(start.request.text))
            features["like_start"] = (float(cosine) - semantic.mean) / semantic.deviation
            features["like_skill"] = float(scored.features["similarity"][column])
        return features

    @property
    def is_thanks(self) -> bool:
        return not self.matches and log_odds(THANKS[self.model], self.wording) > 0

    def follows(self, start: "Turn", min_log_odds: float = 0) -> bool:
        """Whether it goes on with the work that `start` began."""
        return not self.stands_alone and log_odds(FOLLOW_UP[self.model], self.relation(start)) > min_log_odds


def offer_in_conversation(
    query: str, ranker: Ranker, min_score: float | None, explain: bool, history: Sequence[str]
) -> list[Match]:
    """As `offer`, but a follow-up gets the skills in hand, with the scores that they were first offered at."""
    turns = [turn := Turn(query, ranker, min_score, explain)]
    if not history or not turn.request or turn.is_thanks:
        return turn.matches
    for message in reversed(history[-MAX_HISTORY:]):
        if turns[-1].stands_alone:
            break
        turns.append(Turn(message, ranker, min_score, explain))
    start: Turn | None = None
    in_hand: dict[int, Match] = {}
    for turn in reversed(turns):
        if not turn.request or (start and turn.is_thanks):  # a host's message or thanks: the subject stays
            continue
        if start and turn.follows(start, 0 if turn is turns[0] else EARLIER_LOG_ODDS):
            in_hand |= {match.row: match for match in turn.matches if match.score >= CLEAR_SCORE}
        else:
            start, in_hand = turn if turn.matches else None, {match.row: match for match in turn.matches}
    return sorted(in_hand.values(), key=lambda match: -match.score)[: ranker.top_k]


def _has_word(words: frozenset[str], text: str) -> float:
    """Words in Asian scripts are found anywhere in the text, since `\\w+` does not set them apart."""
    if not words.isdisjoint(re.findall(r"\w+", text)):
        return 1
    return not text.isascii() and any(word in text for word in words if word >= "\u0900")
