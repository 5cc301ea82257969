"""A request as weighted terms."""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from skillsearch.ranking.analyzer import (
    encode,
    is_unspaced,
    pair_id,
    plain_punctuation,
    split_words,
    term_id,
    word_terms,
)
from skillsearch.ranking.stopwords import other_function_words

CODE_EMPHASIS = 0.2  # pasted code says what the request is about far less than the words around it
UNSPACED_EMPHASIS = 0.35  # overlapping pairs of characters count each word several times
OPENING_TERMS = 8  # the request usually comes first and its details after: emphasis fades toward a half
MAX_CACHED_BYTES = 24  # a longer "word" is mostly a whole sentence of a script without spaces, and never comes again

_FENCED = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_FOREIGN = re.compile(r"[^\W\x00-\x7f]")
_CODE = re.compile(rf"({_FENCED.pattern}|`[^`\n]*`)", re.DOTALL)


class Term(NamedTuple):
    id: int
    text: str
    word: bytes  # as typed
    emphasis: float


class Query(NamedTuple):
    terms: list[Term]  # distinct, in order
    pairs: dict[int, float]  # the id of each two terms that stand side by side, and their emphasis
    is_foreign: bool  # it is not in English, so it may share few words with the skill that fits


def parse_query(text: str, corrections: Mapping[bytes, bytes] | None = None) -> Query:
    pieces = _CODE.split(text) if "`" in text else [text]
    terms: dict[int, Term] = {}
    sequence: list[int] = []
    is_foreign = not text.isascii() and _FOREIGN.search(text) is not None
    for number, piece in enumerate(pieces):
        setting = CODE_EMPHASIS if number % 2 else 1
        words = split_words(encode(plain_punctuation(piece)))
        if not number % 2 and (idle := other_function_words(words)):
            words, is_foreign = [word for word in words if word not in idle], True
        for word in [corrections.get(word, word) for word in words] if corrections else words:
            for id_, term, emphasis in (_analyze_cached if len(word) <= MAX_CACHED_BYTES else _analyze)(word):
                emphasis *= setting * (0.5 + 0.5 / (1 + len(sequence) / OPENING_TERMS))
                if id_ not in terms or terms[id_].emphasis < emphasis:
                    terms[id_] = Term(id_, term, word, emphasis)
                sequence.append(id_)
    pairs = {pair_id(left, right): terms[left].emphasis + terms[right].emphasis for left, right in pairwise(sequence)}
    return Query(list(terms.values()), pairs, is_foreign)


def prose(text: str) -> str:
    """What the encoder should spend its short budget on."""
    return _FENCED.sub(" ", text).strip() or text


def _analyze(word: bytes) -> list[tuple[int, str, float]]:
    return [(term_id(term), term, UNSPACED_EMPHASIS if is_unspaced(term) else 1) for term in word_terms(word)]


_analyze_cached = lru_cache(8192)(_analyze)
