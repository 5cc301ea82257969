"""Looking terms up in the index, whichever segments hold them. A term is a stem, or two adjacent stems of a head field.

Each segment stores its terms twice. The posting lists (term to skills) pick candidates. The term vectors (skill to
terms) hold the full evidence, so scoring a candidate is one small read however large the index is.

Callers count skills by row, in order of name. Segments store them by slot, in the order in which they were added.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skillsearch._util.arrays import Array, ArrayFile

FULL = 255
# One term in one skill: its saturated BM25F frequency out of FULL in all fields and in the head fields (name,
# description, keywords); whether it is in the name; whether it is in a head field or in a passage that reads as
# sentences; and a bit for each passage that holds it.
EVIDENCE = np.dtype([("tf", "u1"), ("head_tf", "u1"), ("in_name", "u1"), ("in_prose", "u1"), ("passages", "<u4")])

# An entry of a term vector is two 64-bit numbers: `slot << ID_BITS | id`, then the evidence.
ID_BITS = 42
ID_MASK = (1 << ID_BITS) - 1
ENTRY_BYTES = 16
MAX_RESIDENT_BYTES = 4 << 20  # the term vectors of about 400 skills
# A posting is one 32-bit number: `slot within the segment << SLOT_SHIFT | IN_HEAD | tf`.
IN_HEAD = 1 << 8
SLOT_SHIFT = 9
POSTING_BYTES = 4

Ids = NDArray[np.uint64]


class TermStatistics(NamedTuple):
    """One entry for each term asked for. All are zero for a term that no skill holds."""

    df: NDArray[np.integer]  # the skills that hold it
    head_df: NDArray[np.integer]  # those that hold it in a head field
    max_tf: NDArray[np.integer]  # its highest `tf` in any skill


class Corrections(NamedTuple):
    """The statistics of the terms for which the first segment's are out of date."""

    terms: Ids  # ascending
    statistics: NDArray[np.int32]  # the fields of `TermStatistics` for each


NO_CORRECTIONS = Corrections(np.empty(0, np.uint64), np.empty((0, 3), np.int32))


class _SegmentTerms:
    """Reads the terms of one segment. A search asks for few, so plain memory views are quicker than numpy."""

    def __init__(self, file: ArrayFile, first_slot: int) -> None:
        self._file = file
        self._terms = file.arrays["terms"].data
        self._starts = file.arrays["starts"].data
        self._offsets = file.arrays["term_vectors_offsets"].data
        self.slots = range(first_slot, first_slot + len(self._offsets) - 1)
        self.term_vector_bytes = self._offsets[-1] * ENTRY_BYTES

    def posting_lists(self, terms: list[int]) -> list[bytes]:
        ranges = []
        for term in terms:
            place = bisect_left(self._terms, term)
            is_held = place < len(self._terms) and self._terms[place] == term
            end = place + 1 if is_held else place
            ranges.append((self._starts[place] * POSTING_BYTES, self._starts[end] * POSTING_BYTES))
        return self._file.read_many("postings", ranges)

    def term_vectors(self, slots: list[int]) -> list[bytes]:
        places = [slot - self.slots.start for slot in slots if slot in self.slots]
        ranges = [(self._offsets[place] * ENTRY_BYTES, self._offsets[place + 1] * ENTRY_BYTES) for place in places]
        return self._file.read_many("term_vectors", ranges)


class Postings:
    """The terms of the skills at `slots`, which has one entry for each row. Other slots hold deleted skills."""

    def __init__(self, files: Sequence[ArrayFile], slots: NDArray[np.int32], corrections: Corrections) -> None:
        self._segments: list[_SegmentTerms] = []
        end = 0
        for file in files:
            self._segments.append(_SegmentTerms(file, end))
            end = self._segments[-1].slots.stop
        self._slots = slots.astype(np.uint64)
        self._corrections = corrections
        self._base = Corrections(files[0].arrays["terms"], files[0].arrays["statistics"])
        self._rows = np.full(end, len(slots), np.intp)  # past the last row, if deleted
        self._rows[slots] = np.arange(len(slots))

    def statistics(self, ids: list[int]) -> TermStatistics:
        statistics = self._statistics(_shorten(ids))
        return TermStatistics(statistics[:, 0], statistics[:, 1], statistics[:, 2])

    def scores(self, ids: list[int], weights: Sequence[float], size: int) -> NDArray[np.float64]:
        """For each of the index's `size` rows, the sum of weight times `tf` over the terms."""
        terms = [id_ & ID_MASK for id_ in ids]
        totals = []
        for segment in self._segments:
            rows, frequencies, sizes = self._postings(segment, terms)
            strengths = np.array(weights, np.float64).repeat(sizes)
            strengths *= frequencies
            totals.append(np.bincount(rows, strengths, size)[:size])
        return reduce(np.add, totals).astype(np.float64, copy=False)

    def evidence(self, ids: list[int], rows: NDArray[np.intp]) -> NDArray[np.void]:
        """An EVIDENCE record for each term (first axis) in each row; all zero where the row lacks the term."""
        slots = self._slots.take(rows)
        keys, records = self._resident or self._term_vectors(sorted(set(slots.tolist()))).T
        if not len(keys):
            return np.zeros((len(ids), len(rows)), EVIDENCE)
        wanted = slots[:, None] << ID_BITS | _shorten(ids)  # skill by skill, which keeps the lookups close together
        places = keys[:-1].searchsorted(wanted)
        evidence: NDArray[np.void] = (records[places] * (keys[places] == wanted)).T.copy().view(EVIDENCE)
        return evidence

    def corrections_after(self, previous: "Postings", removed: list[int], added: list[int]) -> Corrections:
        """The corrections for this index: `previous` without its slots `removed`, and with the slots `added`."""
        lost_entries = previous._term_vectors(removed)
        gained_entries = self._term_vectors(added)
        terms = np.union1d(lost_entries[:, 0] & ID_MASK, gained_entries[:, 0] & ID_MASK)
        before = previous._statistics(terms)
        lost = _summarize(lost_entries, terms)
        gained = _summarize(gained_entries, terms)
        after = before - lost + gained
        after[:, 2] = np.where(after[:, 0] > 0, np.maximum(before[:, 2], gained[:, 2]), 0)
        # Where a removed skill had a term's highest frequency, only the term's postings tell the new highest.
        for place in np.flatnonzero((lost[:, 2] == after[:, 2]) & (lost[:, 2] > gained[:, 2])).tolist():
            found = (self._postings(segment, [terms.item(place)]) for segment in self._segments)
            after[place, 2] = max(tf[rows < len(self._slots)].max(initial=0) for rows, tf, _ in found)
        older = previous._corrections
        terms, newest = np.unique(np.concatenate([terms, older.terms]), return_index=True)
        return Corrections(terms, np.concatenate([after, older.statistics])[newest])

    @cached_property
    def _resident(self) -> tuple[Array, ...]:
        """The two columns of all term vectors, if they are few enough to keep in memory."""
        if sum(segment.term_vector_bytes for segment in self._segments) > MAX_RESIDENT_BYTES:
            return ()
        return tuple(self._term_vectors(list(range(len(self._rows)))).T.copy())

    def _statistics(self, terms: Ids) -> NDArray[np.int32]:
        statistics: NDArray[np.int32] = np.zeros((len(terms), 3), np.int32)
        for known, values in (self._base, self._corrections):
            if len(known):
                places = known[:-1].searchsorted(terms)
                np.copyto(statistics, values.take(places, axis=0), where=(known.take(places) == terms)[:, None])
        return statistics

    def _postings(self, segment: _SegmentTerms, terms: list[int]) -> tuple[Array, NDArray[np.uint8], list[int]]:
        """The rows and the frequencies of the terms' postings in one segment, and how many each term has."""
        lists = segment.posting_lists(terms)
        postings = np.frombuffer(b"".join(lists), np.uint32)
        rows = self._rows[segment.slots.start :].take(postings >> SLOT_SHIFT)
        return rows, postings.astype(np.uint8), [len(found) // POSTING_BYTES for found in lists]

    def _term_vectors(self, slots: list[int]) -> Array:
        """The entries of these slots, end to end. They are in ascending order if the slots are."""
        vectors = [vector for segment in self._segments for vector in segment.term_vectors(slots)]
        return np.frombuffer(b"".join(vectors), np.uint64).reshape(-1, 2)


def _shorten(ids: list[int]) -> Ids:
    return np.array(ids, np.uint64) & np.uint64(ID_MASK)


def _summarize(entries: Array, terms: Ids) -> NDArray[np.int32]:
    """The statistics of `terms` among these entries of term vectors."""
    places = terms.searchsorted(entries[:, 0] & ID_MASK)
    evidence = entries[:, 1].copy().view(EVIDENCE)
    statistics = np.zeros((3, len(terms)), np.int32)
    statistics[0] = np.bincount(places, minlength=len(terms))
    statistics[1] = np.bincount(places[evidence["head_tf"] > 0], minlength=len(terms))
    np.maximum.at(statistics[2], places, evidence["tf"].astype(np.int32))
    return statistics.T
