"""The inverted index: for each term, the skills that hold it and how strongly."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skillsearch.ranking import bm25
from skillsearch.ranking.analyzer import pair_id, split_words, term_id, word_terms

HEAD_FIELDS = (bm25.NAME, bm25.DESCRIPTION, bm25.KEYWORDS)
PART_BITS = 6  # a part is a head field or a passage
PART_MASK = (1 << PART_BITS) - 1
FULL = 255
PROSE_GLUE = 0.12  # the least share of function words in sentences; a list of keywords has next to none
REPEATS, VARIETY = 4, 4  # real text of n terms has some 10 √n distinct ones; text pasted over and over has far fewer
# What a posting says of one term in one skill: saturated frequencies out of FULL, whether it is in the
# name, whether it is in a head field or a passage that reads as sentences, and a bit for each passage.
EVIDENCE = np.dtype([("tf", "u1"), ("head_tf", "u1"), ("in_name", "u1"), ("in_prose", "u1"), ("passages", "<u4")])

Ids = NDArray[np.uint64]
Numbers = NDArray[np.int64]


class TermStatistics(NamedTuple):
    """One entry for each term asked for. All are zero for a term that no skill holds."""

    df: NDArray[np.integer]  # the skills that hold it
    head_df: NDArray[np.integer]  # those that hold it in a head field
    max_tf: NDArray[np.integer]  # its highest `tf` in any skill


class Postings(NamedTuple):
    """A term is a stem, or two stems side by side in a head field."""

    terms: Ids  # ascending
    starts: Numbers  # where each term's postings begin, and the end
    rows: NDArray[np.int32]  # ascending within a term
    evidence: Ids  # EVIDENCE records, which numpy moves faster as integers
    wholes: NDArray[np.uint8]  # that field again, packed, since picking candidates reads nothing else
    headed: NDArray[np.int32]  # for each term, the skills that have it in a head field
    peaks: NDArray[np.uint8]  # for each term, its greatest strength in any skill

    def find(self, ids: list[int]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """A slot in `terms` for each id, and whether the id is really there."""
        wanted = np.array(ids, np.uint64)
        slots = self.terms[:-1].searchsorted(wanted)
        return slots, self.terms[slots] == wanted if len(self.terms) else np.zeros(len(ids), np.bool_)

    def statistics(self, ids: list[int]) -> TermStatistics:
        """How common each term is."""
        if not len(self.terms):
            return TermStatistics(*np.zeros((3, len(ids)), np.int64))
        slots, found = self.find(ids)
        df = self.starts[1:].take(slots) - self.starts.take(slots)
        return TermStatistics(df * found, self.headed.take(slots) * found, self.peaks.take(slots) * found)

    def scores(self, ids: list[int], weights: Sequence[float], size: int) -> NDArray[np.float64]:
        """For each of the index's `size` rows, the sum of weight times `tf` over the terms, which must be known."""
        spans = self._spans(ids)
        rows = np.concatenate([np.empty(0, np.intp), *(self.rows[start:end] for start, end in spans)])
        parts = (self.wholes[start:end] * float(weight) for (start, end), weight in zip(spans, weights, strict=True))
        return np.bincount(rows, np.concatenate([np.empty(0), *parts]), size).astype(np.float64, copy=False)

    def examine(self, ids: list[int], rows: NDArray[np.intp]) -> NDArray[np.void]:
        """An EVIDENCE record for each known term (first axis) in each row; all zero where the row lacks the term."""
        spans, wanted = self._spans(ids), rows.astype(np.int32)
        offsets = [self.rows[start : end - 1].searchsorted(wanted) for start, end in spans]
        starts = np.array([start for start, _ in spans], np.intp)
        places = np.array(offsets, np.intp).reshape(len(ids), len(rows)) + starts[:, None]
        evidence: NDArray[np.void] = (self.evidence.take(places) * (self.rows.take(places) == wanted)).view(EVIDENCE)
        return evidence

    def _spans(self, ids: list[int]) -> list[tuple[int, int]]:
        slots, _ = self.find(ids)
        return [*zip(self.starts.take(slots).tolist(), self.starts[1:].take(slots).tolist(), strict=True)]


class Segment(NamedTuple):
    """The postings of some skills, on their way into an index."""

    terms: Ids
    starts: Numbers
    rows: NDArray[np.int32]  # -1 for a posting to leave out
    evidence: Ids


class SegmentBuilder:
    """Indexes batches of skills, analysing each distinct word once."""

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = defaultdict(count().__next__)
        self._term_ids = np.empty(0, np.uint64)
        self._word_starts = np.zeros(1, np.int64)
        self._is_glue = np.empty(0, np.bool_)

    def build(self, skills: Iterable[Sequence[bytes]], rows: NDArray[np.int32]) -> list[Segment]:
        """Each skill is its head fields, then its passages."""
        words = array("i")
        ends, places = [0], []
        number = self._numbers.__getitem__
        for position, parts in enumerate(skills):
            for place, part in enumerate(parts, position << PART_BITS):
                words.fromlist([*map(number, split_words(part))])
                ends.append(len(words))
                places.append(place)
        self._analyse_new_words()

        numbers = np.asarray(words, np.intp)
        sizes = np.diff(self._word_starts)[numbers]
        analysed = _spans(self._word_starts[numbers], sizes)
        word_places = np.repeat(np.array(places, np.int64), np.diff(ends))
        glue = np.bincount(word_places, self._is_glue[numbers], len(rows) << PART_BITS)
        is_prose = glue >= PROSE_GLUE * np.bincount(word_places, minlength=len(glue))
        where = np.repeat(word_places, sizes)
        slots = np.bincount(analysed)
        used = slots.nonzero()[0]  # this batch's part of a vocabulary that keeps growing
        terms, slots[used] = np.unique(self._term_ids[used], return_inverse=True)
        left = np.flatnonzero((where[:-1] == where[1:]) & (where[1:] & PART_MASK < len(HEAD_FIELDS)))
        pair_ids = pair_id(self._term_ids[analysed[left]], self._term_ids[analysed[left + 1]])
        pairs, pair_slots = np.unique(pair_ids, return_inverse=True)
        occurrences = ((terms, slots[analysed] << 32 | where), (pairs, pair_slots << 32 | where[left]))
        return [_count(ids, np.sort(found), rows, is_prose) for ids, found in occurrences if len(found)]

    def _analyse_new_words(self) -> None:
        words = [*islice(self._numbers, len(self._is_glue), None)]
        analysed = [*map(word_terms, words)]
        # Only English function words are known, so text in another script always passes for prose.
        is_glue = [not terms or not word.isascii() for word, terms in zip(words, analysed, strict=True)]
        self._is_glue = np.append(self._is_glue, np.array(is_glue, np.bool_))
        ids = np.fromiter(map(term_id, chain.from_iterable(analysed)), np.uint64)
        ends = self._word_starts[-1] + np.cumsum(np.fromiter(map(len, analysed), np.int64))
        self._term_ids = np.concatenate([self._term_ids, ids])
        self._word_starts = np.concatenate([self._word_starts, ends])


def merge(segments: Sequence[Segment]) -> Postings:
    """Each segment is in order already, which the stable sort makes use of."""
    terms = np.concatenate([np.empty(0, np.uint64), *(segment.terms for segment in segments)])
    terms.sort(kind="stable")
    terms = terms[_run_starts(terms)]
    keys = [np.repeat(terms.searchsorted(part.terms) << 32, np.diff(part.starts)) | part.rows for part in segments]
    key = np.concatenate([np.empty(0, np.int64), *keys])
    order = key.argsort(kind="stable")[np.count_nonzero(key < 0) :]
    key = key[order]
    evidence = np.concatenate([np.empty(0, np.uint64), *(segment.evidence for segment in segments)])[order]
    starts = _run_starts(key >> 32)
    fields = evidence.view(EVIDENCE)
    headed = np.add.reduceat(fields["head_tf"] > 0, starts, dtype=np.int32)
    wholes = fields["tf"].copy()
    peaks = np.maximum.reduceat(wholes, starts)
    return Postings(
        terms[key[starts] >> 32], np.append(starts, len(key)), key.astype(np.int32), evidence, wholes, headed, peaks
    )


def _spans(starts: Numbers, sizes: Numbers) -> Numbers:
    """The ranges from each start, of each size, end to end."""
    positions = np.repeat(starts - sizes.cumsum() + sizes, sizes)
    positions += np.arange(len(positions))
    return positions


def _run_starts(values: NDArray[np.integer]) -> NDArray[np.intp]:
    differs = np.ones(len(values), np.bool_)
    differs[1:] = values[1:] != values[:-1]
    return np.flatnonzero(differs)


def _count(terms: Ids, occurrences: Numbers, rows: NDArray[np.int32], is_prose: NDArray[np.bool_]) -> Segment:
    """From sorted (term, skill, part) numbers to one posting for each term and skill."""
    firsts = _run_starts(occurrences >> PART_BITS)
    postings = occurrences[firsts]
    skills = (postings & 0xFFFFFFFF) >> PART_BITS
    parts = occurrences & PART_MASK

    def frequency(field: bm25.Field, counts: bm25.Floats, among: Numbers) -> bm25.Floats:
        return field.frequency(counts, np.bincount(among, counts)[among])

    # Few postings touch the head fields, so those are counted apart.
    in_head = np.flatnonzero(parts < len(HEAD_FIELDS))
    headed, owner = np.unique(np.searchsorted(firsts, in_head, "right") - 1, return_inverse=True)
    counts = np.zeros((len(HEAD_FIELDS), len(headed)))
    np.add.at(counts, (parts[in_head], owner), 1)
    head = np.sum([frequency(field, n, skills[headed]) for field, n in zip(HEAD_FIELDS, counts, strict=True)], axis=0)
    body_counts = np.diff(firsts, append=len(occurrences)).astype(np.float64)
    body_counts[headed] -= counts.sum(axis=0)
    whole = bm25.BODY_CEILING * bm25.saturate(frequency(bm25.BODY, body_counts, skills), bm25.BODY_CEILING)
    whole[headed] += head

    evidence = np.zeros(len(firsts), EVIDENCE)
    evidence["tf"] = np.ceil(FULL * bm25.saturate(whole))
    evidence["head_tf"][headed] = np.ceil(FULL * bm25.saturate(head))
    evidence["in_name"][headed] = counts[0] > 0
    evidence["in_prose"] = np.logical_or.reduceat(is_prose[occurrences & 0xFFFFFFFF], firsts)
    distinct, total = np.bincount(skills), np.bincount(skills, body_counts)
    evidence["in_prose"] &= (total <= np.maximum(REPEATS * distinct, (distinct / VARIETY) ** 2))[skills]
    evidence["in_prose"][headed] = True
    evidence["passages"] = np.bitwise_or.reduceat(1 << parts, firsts) >> len(HEAD_FIELDS)
    starts = _run_starts(postings >> 32)
    return Segment(
        terms[postings[starts] >> 32], np.append(starts, len(firsts)), rows[skills], evidence.view(np.uint64)
    )
