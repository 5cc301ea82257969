"""What to offer for a message, given the user's earlier ones.

A follow-up keeps the skills in hand, a new subject drops them, and thanks get nothing. Two logistic models tell these
apart. The skills in hand are worked out from the history, with a cache, so that each message is ranked once.
"""

import math
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from skillsearch.ranking.analyzer import encode, text_terms
from skillsearch.ranking.matches import VOTERS, Match
from skillsearch.ranking.memory import Label
from skillsearch.ranking.names import is_everyday_word, rows_asked_for
from skillsearch.ranking.offer import offer
from skillsearch.ranking.query import parse_query
from skillsearch.ranking.ranker import PROBABLE, Ranker, log_odds
from skillsearch.ranking.request import Request, read_request
from skillsearch.ranking.sentences import complains_about, has_word, split_sentences
from skillsearch.ranking.tables import FOLLOW_UP, THANKS, TURN_CUES
from skillsearch.results import Silence
from skillsearch.stores.base import Vectors

OFFER_FLOOR = 0.22
MAX_HISTORY = 12  # earlier messages that are read
TELLING_VOTE = 0.25
CACHED_TURNS = 1024
NEAREST_SAMPLES = 3
SHORT_TERMS = 2.7  # by their emphasis


class Said(NamedTuple):
    """What the next message is compared with."""

    typed: str
    vector: Vectors | None


class Turn(NamedTuple):
    """What a message brings by itself."""

    said: Said
    matches: list[Match]  # those that score enough
    nearest: Match | None
    features: dict[str, float]
    is_thanks: bool
    is_follow_up: bool
    taught: Label | None  # if the message is an example


TurnCache = OrderedDict[Hashable, Turn | None]  # of one snapshot, since a match holds a row


class Conversation:
    """A user's messages, oldest first. The last is the one to answer."""

    def __init__(
        self, messages: Sequence[str], ranker: Ranker, cache: TurnCache, min_score: float | None, explain: bool
    ) -> None:
        self._messages = messages[-MAX_HISTORY - 2 :]  # one more, which only precedes the oldest that is read
        self._ranker = ranker
        self._cache = cache
        self._floor = OFFER_FLOOR if min_score is None else min_score
        self._explain = explain
        self._last = len(self._messages) - 1
        self.turn = self._read(self._last)

    def offer(self) -> list[Match]:
        """The skills for the last message, best first."""
        if self.turn is None or self.turn.is_thanks:
            return []
        return sorted(self._in_hand(self._last, self.turn)[: self._ranker.top_k], key=lambda match: -match.score)

    def silence(self) -> Silence:
        """Why `offer` gave nothing."""
        turn = self.turn
        why: Silence = {"reason": "no request", "nearest": None, "score": None, "min_score": self._floor}
        if turn is None:
            return why
        why["reason"] = "no shared words"
        if turn.nearest:
            name = self._ranker.lexicon.name(turn.nearest.row)
            why |= {"reason": "low score", "nearest": name, "score": round(turn.nearest.score, 4)}
            if turn.matches:
                why["reason"] = "complaint" if complains_about(name, turn.said.typed) else "answer"
            elif turn.nearest.reason in VOTERS:
                why["reason"] = "earlier use" if turn.nearest.reason == "earlier use" else "like an example"
        if turn.taught and (not turn.taught.unwanted or (turn.nearest and turn.nearest.row in turn.taught.unwanted)):
            why["reason"] = "example"
        if turn.is_thanks:
            why["reason"] = "thanks"
        return why

    def _in_hand(self, position: int, turn: Turn | None) -> list[Match]:
        """The skills in hand after a message: its own, then those that it keeps at their first scores."""
        if turn is None or turn.is_thanks:
            return self._before(position)
        matches = turn.matches
        if turn.taught and (turn.taught.wanted or not turn.taught.unwanted):
            return [match for match in matches if match.row in turn.taught.wanted]
        may_answer = is_everyday_word(self._messages[position])
        earlier = self._before(position) if turn.is_follow_up or may_answer else []
        if may_answer and earlier:
            matches = [match for match in matches if not _is_only_named(match) or match.row in _rows(earlier)]
            earlier = earlier if turn.is_follow_up or matches != turn.matches else []
        kept = [match for match in earlier if match.score >= PROBABLE]
        matches = [match for match in matches if match.is_named or match.row not in _rows(kept)]
        new_needs = sum([match.score >= OFFER_FLOOR for match in matches])  # these come first, whatever their scores
        matches[new_needs:new_needs] = [match for match in kept if match.row not in _rows(matches)]
        matches = [match for match in matches if not (turn.taught and match.row in turn.taught.unwanted)]
        return [
            match for match in matches if not complains_about(self._ranker.lexicon.name(match.row), turn.said.typed)
        ]

    def _before(self, position: int) -> list[Match]:
        if position == 0 or self._last - position == MAX_HISTORY:
            return []
        try:
            turn = self._cache[self._key(position - 1)]
        except KeyError:
            turn = self._read(position - 1)
        return self._in_hand(position - 1, turn)

    def _said(self, position: int) -> Said:
        turn = self._cache.get(self._key(position))
        return turn.said if turn else said(self._messages[position], self._ranker)

    def _key(self, position: int) -> Hashable:
        """All that a turn depends on, within one snapshot."""
        ranker = self._ranker
        messages = [xxh3_64_intdigest(encode(text)) for text in self._messages[max(position - 1, 0) : position + 1]]
        visible = None if ranker.visible is None else xxh3_64_intdigest(ranker.visible.data)
        examples = ranker.examples and ranker.examples.version
        return *messages, visible, examples, ranker.model, ranker.top_k, self._floor, self._explain

    def _read(self, position: int) -> Turn | None:
        """Rank a message, and cache the result for the next call. None if it is empty or a host's."""
        ranker = self._ranker
        message = self._messages[position]
        request = read_request(message)
        turn = None
        if request:
            features = wording(request, self._said(position - 1) if position else None, ranker)
            taught = ranker.taught(message, request)
            names = rows_asked_for(message, request, ranker.lexicon, ranker.visible)
            if taught and taught.wanted:
                names = dict.fromkeys(taught.wanted, "example")
            best = offer(request, features, names, ranker, self._floor, self._explain)
            matches = [match for match in best if match.score >= self._floor]
            features["own_score"] = best[0].score if best else 0
            is_thanks = (
                not (names or taught)
                and features["own_score"] < PROBABLE
                and log_odds(THANKS[ranker.model], features) > 0
            )
            is_follow_up = log_odds(FOLLOW_UP[ranker.model], features) > 0
            nearest = best[0] if best else None
            turn = Turn(_said_in(request, ranker), matches, nearest, features, is_thanks, is_follow_up, taught)
        self._cache[self._key(position)] = turn
        if len(self._cache) > CACHED_TURNS:
            self._cache.popitem(last=False)
        return turn


def said(message: str, ranker: Ranker) -> Said:
    request = read_request(message)
    return _said_in(request, ranker) if request else Said("", None)


def _said_in(request: Request, ranker: Ranker) -> Said:
    return Said(request.typed, ranker.semantic.embed_query(request.text) if ranker.semantic else None)


def wording(request: Request, previous: Said | None, ranker: Ranker) -> dict[str, float]:
    """Features of how a message is worded, and of what it has in common with the one before it."""
    text = request.typed.lower()
    terms = parse_query(request).terms
    length = sum([term.emphasis for term in terms])
    earlier_terms = set(text_terms(previous.typed)) if previous else set()
    features = {
        "bias": 1.0,
        "later": previous is not None,
        "length": math.log1p(length),
        "brevity": 1 / (length + 1),
        "short_opening": min((SHORT_TERMS + 1) / (length + 1), 1) ** 2 if previous is None else 0,
        **{name: has_word(cues, text) for name, cues in TURN_CUES.items()},
        "question": "?" in text or "？" in text,
        "asks": any(sentence.asks for sentence in split_sentences(request.typed)),
        "has_digit": any(map(str.isdigit, text)),
        "words": math.log1p(len(text.split())),
        "shared_words": sum([term.emphasis for term in terms if term.text in earlier_terms]) / (length + 1),
    }
    semantic = ranker.semantic
    if semantic:
        vector = semantic.embed_query(request.text)
        for kind in ("follow_up", "answer", "thanks", "new_subject"):
            likeness = sorted(semantic.standardize(np.vecdot(semantic.samples[kind], vector)).tolist())
            nearest = sum(likeness[-NEAREST_SAMPLES:]) / NEAREST_SAMPLES
            features[f"like_{kind}"] = nearest + sum(likeness) / len(likeness)
        cosine = semantic.mean if previous is None or previous.vector is None else np.vecdot(vector, previous.vector)
        features["like_previous"] = (float(cosine) - semantic.mean) / semantic.deviation
    return features


def _is_only_named(match: Match) -> bool:
    """A team that sends "release" to ask for that skill has shown that the word is no answer."""
    return match.is_named and match.vote < TELLING_VOTE


def _rows(matches: list[Match]) -> list[int]:
    return [match.row for match in matches]
