"""Text to terms: a quick split into words, then normalization and stemming, once for each distinct word."""

import re
import threading
import unicodedata
from functools import cache, lru_cache
from typing import Any, Literal, TypeVar

import numpy as np
import Stemmer
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from skillsearch.ranking.tables import ENGLISH

Id = TypeVar("Id", int, NDArray[np.uint64])

MAX_TERM_CHARS = 40  # longer runs are hashes and encoded data
NORMALIZE_CHARS = 1024
CACHED_WORDS = 8192
MAX_CACHED_BYTES = 24  # a longer "word" is mostly a whole sentence of a script without spaces, and never comes again

_SEPARATORS = bytes(byte if byte > 127 or chr(byte).isalnum() or byte in b"+#" else 32 for byte in range(256))
# Thai, kana, Han and Hangul: scripts that do not space their words, or that glue particles to them.
_UNSPACED = "\u0e00-\u0e7f\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0002fa1f"
_PIECE = r"[^\W_]+(?:\+\+|(?<=\b[a-zA-Z])#)?"  # keeps C++ and C# apart from C
_CAMEL_PARTS = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]?[a-z]+\d*|[A-Z]+(?![a-z])\d*|\d+")
_ACRONYM_PLURAL = re.compile(r"[A-Z]{2,5}s|[b-df-hj-np-rtv-xz]{3,4}s")
_local = threading.local()


def encode(text: str) -> bytes:
    return text.encode("utf-8", "replace")


def normalize(form: Literal["NFKC", "NFKD"], text: str) -> str:
    """Unicode normalization in slices, because it takes quadratic time on a run of combining marks."""
    starts = range(0, len(text), NORMALIZE_CHARS)
    return "".join([unicodedata.normalize(form, text[start : start + NORMALIZE_CHARS]) for start in starts])


def plain_punctuation(text: str) -> str:
    """`text` with a space for each non-ASCII punctuation mark, symbol or space, where `split_words` would not cut."""
    if text.isascii():
        return text
    text = normalize("NFKC", text)
    marks = (char for char in set(text) if not char.isascii() and unicodedata.category(char)[0] in "PSZ")
    return text.translate(dict.fromkeys(map(ord, marks), " "))


def split_words(text: bytes) -> list[bytes]:
    return text.translate(_SEPARATORS).split()


def word_terms(word: bytes) -> list[str]:
    """Stems for a word and for the parts of a camelCase one; overlapping pairs for scripts without spaces."""
    text = word.decode("utf-8", "ignore")
    if word.isalnum():
        return _spaced_terms(text)
    if word.isascii():
        return [term for piece in re.findall(_PIECE, text) for term in _spaced_terms(piece)]
    terms = []
    for position, run in enumerate(_unspaced_runs().split(normalize("NFKC", text))):
        if position % 2:
            terms += [run[start : start + 2] for start in range(max(len(run) - 1, 1))]
        else:
            terms += [term for piece in re.findall(_PIECE, _without_accents(run)) for term in _spaced_terms(piece)]
    return terms


def text_terms(text: str) -> list[str]:
    words = split_words(encode(text))
    return [term for word in words for term in (_cached_terms if len(word) <= MAX_CACHED_BYTES else word_terms)(word)]


_cached_terms = lru_cache(CACHED_WORDS)(word_terms)


def stem(word: str) -> str:
    stemmed: str = _stemmer().stemWord(word)
    return stemmed


def stem_ids(words: list[str]) -> list[int]:
    """The `term_id` of each word's stem."""
    return list(map(xxh3_64_intdigest, _stemmer().stemWords(list(map(str.encode, words)))))


def _stemmer() -> Any:
    if not hasattr(_local, "stemmer"):
        _local.stemmer = Stemmer.Stemmer("english", 0)  # it is not thread-safe
    return _local.stemmer


def term_id(term: str) -> int:
    """A term's hash, the same in every index, so that indexes merge without a shared vocabulary."""
    return xxh3_64_intdigest(term.encode())


def pair_id(left: Id, right: Id) -> Id:
    """The hash of two terms that stand side by side."""
    return (left * 0x9E3779B97F4A7C15 + right) & 0xFFFFFFFFFFFFFFFF  # type: ignore[return-value]


def is_unspaced(term: str) -> bool:
    return not term.isascii() and _unspaced_runs().match(term) is not None


def squash(name: str) -> str:
    """A name without case, accents or separators: `pullRequest` and `pull-request` both give `pullrequest`."""
    return re.sub(r"[^\w+#]|_", "", _without_accents(name).casefold())


def name_id(name: str) -> int:
    """The hash of a name or a keyword, in any spelling that `squash` joins."""
    return xxh3_64_intdigest(encode(squash(name) or name.strip()))


def _spaced_terms(word: str) -> list[str]:
    if len(word) > MAX_TERM_CHARS:
        return []
    folded = word.casefold()
    if folded[-1] == "s" and _ACRONYM_PLURAL.fullmatch(word):  # the stemmer keeps an s that follows no vowel
        return [stem(folded[:-1])]
    terms = [] if folded in ENGLISH else [stem(folded)]
    if (
        word[1:] != folded[1:]
        and not word.isupper()
        and word.isascii()
        and len(parts := _CAMEL_PARTS.findall(word)) > 1
    ):
        terms += [stem(part) for cased in parts if len(part := cased.lower()) > 1 and part not in ENGLISH]
    return terms


def _without_accents(text: str) -> str:
    if text.isascii():
        return text
    return "".join(char for char in normalize("NFKD", text) if unicodedata.category(char)[0] != "M")


@cache
def _unspaced_runs() -> re.Pattern[str]:
    return re.compile(f"([{_UNSPACED}]+)")  # takes milliseconds, and most processes never need it
