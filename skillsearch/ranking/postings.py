"""The inverted index: for each term, the skills that hold it and how strongly."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skillsearch.ranking import bm25
from skillsearch.ranking.analyzer import split_words, term_id, word_terms

HEAD_FIELDS = (bm25.NAME, bm25.DESCRIPTION, bm25.KEYWORDS)
PART_BITS = 6  # a part is a head field or a passage
FULL = 255
# What a posting says of one term in one skill. The strengths are saturated frequencies, out of FULL.
EVIDENCE = np.dtype([("whole", "u1"), ("head", "u1"), ("body", "u1"), ("name", "u1"), ("passages", "<u4")])


class Postings(NamedTuple):
    terms: NDArray[np.uint64]  # ascending
    starts: NDArray[np.int64]  # where each term's postings begin, and the end
    rows: NDArray[np.int32]
    evidence: NDArray[np.uint64]  # EVIDENCE records, which numpy moves faster as integers


NO_POSTINGS = Postings(np.empty(0, np.uint64), np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0, np.uint64))


class PostingsBuilder:
    """Indexes batches of skills, analysing each distinct word once."""

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = defaultdict(count().__next__)
        self._term_ids = np.empty(0, np.uint64)
        self._word_starts = np.zeros(1, np.int64)

    def build(self, skills: Iterable[Sequence[bytes]]) -> Postings:
        """Each skill is its head fields, then its passages. Rows count from 0."""
        words: list[int] = []
        ends, places = [0], []
        number = self._numbers.__getitem__
        for row, parts in enumerate(skills):
            for place, part in enumerate(parts, row << PART_BITS):
                words += map(number, split_words(part))
                ends.append(len(words))
                places.append(place)
        self._analyse_new_words()

        numbers = np.fromiter(words, np.int64, len(words))
        terms, term_numbers = np.unique(self._term_ids, return_inverse=True)
        sizes = np.diff(self._word_starts)[numbers]
        place = np.repeat(np.repeat(np.array(places, np.int64), np.diff(ends)), sizes)
        occurrences = term_numbers[spans(self._word_starts[numbers], sizes)] << 32 | place
        occurrences.sort()
        return _count(occurrences, terms)

    def _analyse_new_words(self) -> None:
        analysed = [word_terms(word) for word in list(self._numbers)[len(self._word_starts) - 1 :]]
        ids = np.fromiter(map(term_id, chain.from_iterable(analysed)), np.uint64)
        ends = self._word_starts[-1] + np.cumsum(np.fromiter(map(len, analysed), np.int64))
        self._term_ids = np.concatenate([self._term_ids, ids])
        self._word_starts = np.concatenate([self._word_starts, ends])


def merge(parts: Sequence[tuple[Postings, NDArray[np.int32]]]) -> Postings:
    """Join indexes, each with the new number of each of its rows; -1 drops a row."""
    kept = [_renumber(postings, new_rows) for postings, new_rows in parts if len(postings.terms)]
    terms = np.concatenate([NO_POSTINGS.terms, *(part.terms for part in kept)])
    terms.sort(kind="stable")
    terms = terms[_run_starts(terms)]
    slots = [np.searchsorted(terms, part.terms) for part in kept]
    starts = np.zeros(len(terms) + 1, np.int64)
    for part, slot in zip(kept, slots, strict=True):
        starts[slot + 1] += np.diff(part.starts)
    starts = starts.cumsum()
    merged = Postings(terms, starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.uint64))
    filled = starts[:-1].copy()
    for part, slot in zip(kept, slots, strict=True):
        sizes = np.diff(part.starts)
        targets = spans(filled[slot], sizes)
        merged.rows[targets], merged.evidence[targets] = part.rows, part.evidence
        filled[slot] += sizes
    return merged


def spans(starts: NDArray[np.int64], sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    """The ranges from each start, of each size, end to end."""
    positions = np.repeat(starts - sizes.cumsum() + sizes, sizes)
    positions += np.arange(len(positions))
    return positions


def _renumber(postings: Postings, new_rows: NDArray[np.int32]) -> Postings:
    rows = new_rows[postings.rows]
    if new_rows.min() >= 0:
        return postings._replace(rows=rows)
    keep = rows >= 0
    starts = postings.starts - np.searchsorted(np.flatnonzero(~keep), postings.starts)
    alive = np.diff(starts) > 0
    return Postings(postings.terms[alive], starts[np.append(alive, True)], rows[keep], postings.evidence[keep])


def _run_starts(values: NDArray[np.integer]) -> NDArray[np.intp]:
    differs = np.ones(len(values), np.bool_)
    differs[1:] = values[1:] != values[:-1]
    return np.flatnonzero(differs)


def _count(occurrences: NDArray[np.int64], terms: NDArray[np.uint64]) -> Postings:
    """From sorted (term, row, part) numbers to one posting for each term and row."""
    if not len(occurrences):
        return NO_POSTINGS
    firsts = _run_starts(occurrences >> PART_BITS)
    pairs = occurrences[firsts]
    rows = ((pairs & 0xFFFFFFFF) >> PART_BITS).astype(np.int32)
    parts = occurrences & ((1 << PART_BITS) - 1)

    def frequency(field: bm25.Field, counts: bm25.Floats, among: NDArray[np.int32]) -> bm25.Floats:
        return field.frequency(counts, np.bincount(among, counts)[among])

    # Few postings touch the head fields, so those are counted apart.
    in_head = np.flatnonzero(parts < len(HEAD_FIELDS))
    headed, owner = np.unique(np.searchsorted(firsts, in_head, "right") - 1, return_inverse=True)
    counts = np.zeros((len(HEAD_FIELDS), len(headed)))
    np.add.at(counts, (parts[in_head], owner), 1)
    head = np.sum([frequency(field, n, rows[headed]) for field, n in zip(HEAD_FIELDS, counts, strict=True)], axis=0)
    body_counts = np.diff(firsts, append=len(occurrences)).astype(np.float64)
    body_counts[headed] -= counts.sum(axis=0)
    body = frequency(bm25.BODY, body_counts, rows)

    evidence = np.zeros(len(firsts), EVIDENCE)
    evidence["body"] = np.ceil(FULL * bm25.saturate(body, 1.2))
    evidence["head"][headed] = np.ceil(FULL * bm25.saturate(head))
    evidence["name"][headed] = counts[0] > 0
    body[headed] += head
    evidence["whole"] = np.ceil(FULL * bm25.saturate(body))
    evidence["passages"] = np.bitwise_or.reduceat(1 << parts, firsts) >> len(HEAD_FIELDS)
    term_firsts = _run_starts(pairs >> 32)
    return Postings(terms[pairs[term_firsts] >> 32], np.append(term_firsts, len(rows)), rows, evidence.view(np.uint64))
