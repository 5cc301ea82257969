"""Corrects one typo in a word by looking every neighbouring spelling up. It needs nothing extra in the index."""

from string import ascii_lowercase

from skillsearch.ranking.analyzer import stem_ids
from skillsearch.ranking.lexical import LexicalQuery
from skillsearch.ranking.postings import Postings
from skillsearch.ranking.tables import TERMS

SHORTEST_WORD = 5  # a shorter word has too many real neighbours
LONGEST_WORD = 64
MAX_TERMS = 6  # in a longer query, unknown words are rarely typos and rarely matter
MAX_TYPOS = 2


def suspect_words(query: LexicalQuery) -> set[bytes]:
    """The words of a short query that may be typos: no skill has them, and they are no common words."""
    unknown = {term.word for term in query.unknown if term.text not in TERMS}
    return unknown if len(unknown) <= MAX_TYPOS and len(query.query.terms) <= MAX_TERMS else set()


def correct_words(words: set[bytes], postings: Postings) -> dict[bytes, bytes]:
    """The word that was probably meant, for each of `words` that has one."""
    return {word: meant.encode() for word in words if (meant := _correct(word, postings))}


def _correct(word: bytes, postings: Postings) -> str | None:
    """The word one edit away that most names, descriptions and keywords hold, if any does."""
    if not (word.isalpha() and SHORTEST_WORD <= len(word) <= LONGEST_WORD):
        return None
    # One other letter in the shortest words mostly makes another real word: tides, times.
    spellings = edits(word.decode().lower(), ascii_lowercase, replace=len(word) > SHORTEST_WORD)
    head_df = postings.statistics(stem_ids(spellings)).head_df
    return spellings[head_df.argmax()] if head_df.any() else None


def edits(word: str, alphabet: str, replace: bool = True) -> list[str]:
    """Every spelling that is one swap, deletion, insertion or replacement away."""
    cuts = [(word[:cut], word[cut:]) for cut in range(len(word) + 1)]
    return [
        *(left + right[1] + right[0] + right[2:] for left, right in cuts[:-2]),
        *(left + right[1:] for left, right in cuts[:-1]),
        *(left + letter + right for left, right in cuts for letter in alphabet),
        *(left + letter + right[1:] for left, right in cuts[:-1] for letter in alphabet if replace),
    ]
