"""A request as weighted terms."""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from skillsearch.ranking.analyzer import (
    CACHED_WORDS,
    MAX_CACHED_BYTES,
    encode,
    is_unspaced,
    pair_id,
    plain_punctuation,
    split_words,
    term_id,
    word_terms,
)
from skillsearch.ranking.request import Request
from skillsearch.ranking.tables import ENGLISH, OTHER_STOP_WORDS, RARE, TERMS


class _Part(NamedTuple):
    emphasis: float  # of a word
    limit: float  # the most that all of its words may add up to


ASK = _Part(1.0, 1000)
BACKGROUND = _Part(0.7, 60)
MENTIONS = _Part(0.6, 8)
PASTED = _Part(0.2, 1.5)
MIN_OTHER_STOP_WORDS = 2
UNSPACED_EMPHASIS = 0.35  # overlapping pairs of characters count each word several times
RECALL_POWER = 0.3  # how far a word counts less for seldom being in the description of the skill that is wanted
FADE_TERMS = 8  # the subject usually comes first and its details after: emphasis fades toward a half

_NON_ASCII_LETTER = re.compile(r"[^\W\x00-\x7f]")
_OTHER_STOP_WORDS = frozenset(
    form.encode() for words in OTHER_STOP_WORDS.values() for word in words for form in (word, word.capitalize())
)


class Term(NamedTuple):
    id: int
    text: str
    word: bytes  # as typed
    emphasis: float
    general_idf: int  # among skills in general, whatever this catalog holds


class Query(NamedTuple):
    terms: list[Term]  # distinct, in order
    pairs: dict[int, float]  # the id of each two terms that stand side by side, and their emphasis
    is_foreign: bool  # it is not in English, so it may share few words with the skill that fits


def parse_query(request: Request, corrections: Mapping[bytes, bytes] | None = None) -> Query:
    """The terms of a request, each with the emphasis of the part that it is in. `corrections` replaces whole words."""
    terms: dict[int, Term] = {}
    sequences: list[list[int]] = []
    is_foreign = not request.text.isascii() and _NON_ASCII_LETTER.search(request.text) is not None
    parts = (
        (request.ask, ASK),
        (request.background, BACKGROUND),
        (request.mentions, MENTIONS),
        (request.pasted, PASTED),
    )
    for text, part in parts:
        if not text:
            continue
        words = split_words(encode(plain_punctuation(text)))
        if part in (ASK, BACKGROUND) and _is_another_language(words):
            words = [word for word in words if word not in _OTHER_STOP_WORDS]
            is_foreign = True
        if corrections:
            words = [corrections.get(word, word) for word in words]
        found = [term for word in words for term in (_cached_terms if len(word) <= MAX_CACHED_BYTES else _terms)(word)]
        scale = min(part.emphasis, part.limit / (len(found) or 1))
        for position, (id_, stem, word, emphasis, idf) in enumerate(found):
            emphasis *= scale * (0.5 + 0.5 / (1 + position / FADE_TERMS))
            if id_ not in terms or terms[id_].emphasis < emphasis:
                terms[id_] = Term(id_, stem, word, emphasis, idf)
        if part is not PASTED:
            sequences.append([term.id for term in found])
    pairs = {
        pair_id(left, right): terms[left].emphasis + terms[right].emphasis
        for sequence in sequences
        for left, right in pairwise(sequence)
    }
    return Query([*terms.values()], pairs, is_foreign)


def _is_another_language(words: list[bytes]) -> bool:
    count = len(_OTHER_STOP_WORDS.intersection(words))
    return count >= MIN_OTHER_STOP_WORDS and count >= len(ENGLISH.intersection(map(bytes.decode, words)))


def _terms(word: bytes) -> list[Term]:
    terms = []
    for stem in word_terms(word):
        recall, idf = TERMS.get(stem, RARE)
        emphasis = UNSPACED_EMPHASIS if is_unspaced(stem) else (recall / RARE[0]) ** RECALL_POWER
        terms.append(Term(term_id(stem), stem, word, emphasis, idf))
    return terms


_cached_terms = lru_cache(CACHED_WORDS)(_terms)
