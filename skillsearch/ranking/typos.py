"""Mends one typo in a short query, by looking every neighbouring spelling up. It needs nothing in the index."""

from string import ascii_lowercase, digits

import numpy as np
from numpy.typing import NDArray

from skillsearch.ranking.analyzer import stem, term_id
from skillsearch.ranking.postings import Postings

SHORTEST_WORD, LONGEST_WORD = 5, 64  # a shorter word has too many real neighbours


def correct_word(word: bytes, postings: Postings) -> str | None:
    """The word one edit away that most names, descriptions and keywords hold, if any does."""
    if not (word.isalpha() and SHORTEST_WORD <= len(word) <= LONGEST_WORD):
        return None
    # One other letter in the shortest words mostly makes another real word: tides, times.
    spellings = _edits(word.decode().lower(), ascii_lowercase, replace=len(word) > SHORTEST_WORD)
    head_df = postings.statistics([term_id(stem(spelling)) for spelling in spellings]).head_df
    return spellings[head_df.argmax()] if head_df.any() else None


def near_name_rows(squashed: str, name_ids: NDArray[np.uint64]) -> NDArray[np.intp]:
    """The rows whose squashed name is one edit away."""
    if not SHORTEST_WORD <= len(squashed) <= LONGEST_WORD:
        return np.empty(0, np.intp)
    ids = np.array(sorted(map(term_id, _edits(squashed, ascii_lowercase + digits))), np.uint64)
    return np.flatnonzero(ids.take(ids.searchsorted(name_ids), mode="clip") == name_ids)


def _edits(word: str, alphabet: str, replace: bool = True) -> list[str]:
    cuts = [(word[:cut], word[cut:]) for cut in range(len(word) + 1)]
    return [
        *(left + right[1] + right[0] + right[2:] for left, right in cuts[:-2]),
        *(left + right[1:] for left, right in cuts[:-1]),
        *(left + letter + right for left, right in cuts for letter in alphabet),
        *(left + letter + right[1:] for left, right in cuts[:-1] for letter in alphabet if replace),
    ]
