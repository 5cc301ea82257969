"""Counts the terms of a batch of skills into posting lists and term vectors, in the formats of `ranking.postings`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count, islice

import numpy as np
from numpy.typing import NDArray

from skillsearch._util.arrays import Array
from skillsearch.ranking import bm25
from skillsearch.ranking.analyzer import pair_id, split_words, term_id, word_terms
from skillsearch.ranking.postings import EVIDENCE, FULL, ID_BITS, ID_MASK, IN_HEAD, SLOT_SHIFT, Ids

HEAD_FIELDS = (bm25.NAME, bm25.DESCRIPTION, bm25.KEYWORDS)
PART_BITS = 6  # a part of a skill is a head field or a passage
PART_MASK = (1 << PART_BITS) - 1
MAX_CACHED_WORDS = 300_000
MIN_STOPWORD_RATIO = 0.12  # in a passage that reads as sentences; a list of keywords has next to none
# Real text of n terms has about 10 √n distinct ones. A body counts as repeated text if it has under
# MIN_VARIETY √n, and uses each more than MAX_REPEATS times on average.
MIN_VARIETY = 4
MAX_REPEATS = 4
BUCKET_BITS = 18

_WORD_BYTES = bytes(bool(split_words(bytes([byte]))) for byte in range(256))
_FIRST_BYTES = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)  # masks
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


class TermCounter:
    """Counts batch after batch, and remembers each distinct word's terms so that it is analysed once."""

    def __init__(self) -> None:
        self._forget_words()

    def count(self, skills: Iterable[Sequence[bytes]]) -> dict[str, Array]:
        """The term arrays of a segment of up to 8,192 skills. Each skill is its head fields, then its passages."""
        if len(self._is_stopword) > MAX_CACHED_WORDS:
            self._forget_words()
        texts: list[bytes] = []
        parts: list[int] = []
        size = 0
        for skill in skills:
            texts += skill
            parts += range(size << PART_BITS, (size << PART_BITS) + len(skill))
            size += 1
        words, places, word_counts = _distinct_words(texts)
        numbers = np.fromiter(map(self._numbers.__getitem__, words), np.intp, len(words))
        self._analyse_new_words()

        word_parts = np.array(parts, np.intp).repeat(word_counts)
        stopwords = np.bincount(word_parts, self._is_stopword[numbers].take(places), size << PART_BITS)
        is_prose = stopwords >= MIN_STOPWORD_RATIO * np.bincount(parts, word_counts, len(stopwords))

        ids, owners = self._terms_of(numbers, places)
        term_parts = word_parts.take(owners).astype(np.uint64)
        # In the head fields, each two neighbours are a term too.
        in_head = (term_parts[1:] & PART_MASK) < len(HEAD_FIELDS)
        left = np.flatnonzero((term_parts[:-1] == term_parts[1:]) & in_head)
        entries = [np.empty((0, 2), np.uint64)]
        if len(ids):
            entries.append(_term_vectors(ids, term_parts, is_prose))
        if len(left):
            entries.append(_term_vectors(pair_id(ids[left], ids[left + 1]), term_parts[left], is_prose))
        return _term_arrays(np.concatenate(entries), size)

    def _terms_of(self, numbers: Array, places: Array) -> tuple[Ids, Array]:
        """The terms of a text whose words are `numbers[places]`, and for each term which of the words it came from."""
        starts = self._word_starts[numbers]
        sizes = (self._word_starts[1:][numbers] - starts).take(places)
        owners = np.arange(len(sizes)).repeat(sizes)
        shifts = starts.take(places) - (sizes.cumsum() - sizes)  # from a word's terms in the text to those stored
        return self._term_ids.take(shifts.take(owners) + np.arange(len(owners))), owners

    def _forget_words(self) -> None:
        self._numbers: dict[bytes, int] = defaultdict(count().__next__)
        self._is_stopword = np.empty(0, np.bool_)  # by a word's number
        self._word_starts = np.zeros(1, np.int64)  # where its terms are in `_term_ids`
        self._term_ids = np.empty(0, np.uint64)

    def _analyse_new_words(self) -> None:
        words = list(islice(self._numbers, len(self._is_stopword), None))
        analysed = [word_terms(word) for word in words]
        # Only English stop words are known, so text in another script always passes for prose.
        is_stopword = [not terms or not word.isascii() for word, terms in zip(words, analysed, strict=True)]
        self._is_stopword = np.append(self._is_stopword, np.array(is_stopword, np.bool_))
        ids = np.fromiter(map(term_id, chain.from_iterable(analysed)), np.uint64)
        ends = self._word_starts[-1] + np.cumsum(np.fromiter(map(len, analysed), np.int64))
        self._term_ids = np.concatenate([self._term_ids, ids])
        self._word_starts = np.concatenate([self._word_starts, ends])


def run_starts(values: NDArray[np.integer]) -> NDArray[np.intp]:
    """Where each run of equal values begins."""
    differs = np.ones(len(values), np.bool_)
    differs[1:] = values[1:] != values[:-1]
    return np.flatnonzero(differs)


def _distinct_words(texts: list[bytes]) -> tuple[list[bytes], NDArray[np.intp], NDArray[np.intp]]:
    """What `split_words` gives for each text, but faster, since most repeats of a word become no Python object.

    Returns a list of words, each occurrence's place in it, and how many words each text has.
    """
    text = b" ".join([b"", *texts, b" " * 16])
    edges = np.flatnonzero(np.diff(np.frombuffer(text.translate(_WORD_BYTES), np.bool_))) + 1
    starts = edges[::2].copy()
    ends = edges[1::2].copy()
    sizes = ends - starts
    # Words hold no zero byte, so one of up to 16 bytes is known by two numbers: those bytes, padded with zeros.
    octets = np.ndarray(len(text) - 7, "<u8", text, strides=1)
    heads = octets[starts] & _FIRST_BYTES.take(sizes, mode="clip")
    tails = np.zeros(len(sizes), np.uint64)
    long = np.flatnonzero(sizes > 8)
    tails[long] = octets[starts[long] + 8] & _FIRST_BYTES.take(sizes[long] - 8, mode="clip")
    longest = long[sizes[long] > 16]
    heads[longest] = 0
    tails[longest] = longest  # equal to no other
    # Each bucket of a hash table keeps one occurrence, which stands for the others of the same word.
    buckets = (((heads ^ (tails * _SCRAMBLE)) * _SCRAMBLE) >> (64 - BUCKET_BITS)).view(np.int64)
    own = np.arange(len(sizes))
    table = np.empty(1 << BUCKET_BITS, np.intp)
    table[buckets] = own
    standing = table.take(buckets)
    np.copyto(standing, own, where=(heads.take(standing) != heads) | (tails.take(standing) != tails))
    chosen = np.flatnonzero(standing == own)
    own[chosen] = np.arange(len(chosen))
    words = [text[start:end] for start, end in zip(starts[chosen].tolist(), ends[chosen].tolist(), strict=True)]
    text_starts = np.cumsum([1, *(len(part) + 1 for part in texts)])
    return words, own.take(standing), np.diff(starts.searchsorted(text_starts))


def _term_vectors(ids: Ids, skill_parts: Ids, is_prose: NDArray[np.bool_]) -> Array:
    """From every occurrence of a term, with its `skill << PART_BITS | part`, to one entry for each skill and term."""
    # Each occurrence becomes one number that sorts by skill, then term, then part.
    packed = (skill_parts >> PART_BITS << ID_BITS) | (ids & ID_MASK)
    packed <<= PART_BITS
    packed |= skill_parts & PART_MASK
    occurrences = np.sort(packed).view(np.int64)
    firsts = run_starts(occurrences >> PART_BITS)
    keys = occurrences[firsts] >> PART_BITS
    skills = keys >> ID_BITS
    parts = occurrences & PART_MASK

    def frequency(field: bm25.Field, counts: bm25.Floats, among: Array) -> bm25.Floats:
        return field.frequency(counts, np.bincount(among, counts)[among])

    # Few entries touch the head fields, so those are counted apart.
    in_head = np.flatnonzero(parts < len(HEAD_FIELDS))
    heads, owner = np.unique(np.searchsorted(firsts, in_head, "right") - 1, return_inverse=True)
    counts = np.zeros((len(HEAD_FIELDS), len(heads)))
    np.add.at(counts, (parts[in_head], owner), 1)
    head_tf = np.sum([frequency(field, n, skills[heads]) for field, n in zip(HEAD_FIELDS, counts, strict=True)], axis=0)
    body_counts = np.diff(firsts, append=len(occurrences)).astype(np.float64)
    body_counts[heads] -= counts.sum(axis=0)
    tf = bm25.BODY_CEILING * bm25.saturate(frequency(bm25.BODY, body_counts, skills), bm25.BODY_CEILING)
    tf[heads] += head_tf

    evidence = np.zeros(len(firsts), EVIDENCE)
    evidence["tf"] = np.ceil(FULL * bm25.saturate(tf))
    evidence["head_tf"][heads] = np.ceil(FULL * bm25.saturate(head_tf))
    evidence["in_name"][heads] = counts[0] > 0
    in_prose = is_prose[(occurrences >> (ID_BITS + PART_BITS) << PART_BITS) | parts]
    distinct = np.bincount(skills)
    total = np.bincount(skills, body_counts)
    is_varied = total <= np.maximum(MAX_REPEATS * distinct, (distinct / MIN_VARIETY) ** 2)
    evidence["in_prose"] = np.logical_or.reduceat(in_prose, firsts) & is_varied[skills]
    evidence["in_prose"][heads] = True
    evidence["passages"] = np.bitwise_or.reduceat(1 << parts, firsts) >> len(HEAD_FIELDS)
    return np.stack([keys.view(np.uint64), evidence.view(np.uint64)], axis=1)


def _term_arrays(entries: Array, size: int) -> dict[str, Array]:
    entries = entries.take(entries[:, 0].argsort(kind="stable"), axis=0)
    slots = entries[:, 0] >> ID_BITS
    evidence = entries[:, 1].copy().view(EVIDENCE)
    head_flags = np.where(evidence["head_tf"] > 0, np.uint64(IN_HEAD), np.uint64(0))
    postings = (slots << SLOT_SHIFT) | head_flags | evidence["tf"]
    posting_bits = 64 - ID_BITS
    by_term = np.sort((entries[:, 0] << posting_bits) | postings)
    starts = run_starts(by_term >> posting_bits)
    return {
        "term_vectors": entries,
        "term_vectors_offsets": slots.searchsorted(np.arange(size + 1, dtype=np.uint64)).astype(np.int64),
        "terms": by_term[starts] >> posting_bits,
        "starts": np.append(starts, len(by_term)),
        "postings": (by_term & ((1 << posting_bits) - 1)).astype(np.uint32),
    }
