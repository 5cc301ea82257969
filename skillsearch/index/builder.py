"""Makes the arrays of segments: a run from one batch of parsed skills, and a segment by merging runs and segments."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from skillsearch._util.arrays import Array, ArrayFile, Pieces, UnmappedFile
from skillsearch.frontmatter.fields import metadata_flag
from skillsearch.index.documents import description_length, document_text, searchable_parts, vector_key
from skillsearch.index.segment import CARD_SEPARATOR, FIXED_COLUMNS, RAGGED_COLUMNS, TEXT_COLUMNS
from skillsearch.index.terms import TermCounter, run_starts
from skillsearch.loading.examples import skill_examples
from skillsearch.ranking.analyzer import encode, name_id, text_terms
from skillsearch.ranking.passages import MAX_PASSAGES, passage_bounds
from skillsearch.ranking.postings import FULL, ID_BITS, IN_HEAD, SLOT_SHIFT
from skillsearch.skill import Reading

DETAILS = ("scope", "version", "digest", "when_to_use", "hidden", "fork", "requires_tools", "session_id")
MERGE_STEP = 400_000  # the values that a merge holds in memory at a time


class MergeSource(NamedTuple):
    """A run or segment to merge."""

    file: ArrayFile | UnmappedFile
    first_slot: int  # the slot that its term vectors give its first skill
    live: NDArray[np.bool_]  # for each of its skills, whether to keep it


def build_run(readings: Sequence[Reading], counter: TermCounter) -> dict[str, Array]:
    """The arrays of a run, which is a small segment that is only ever merged."""
    skills = [reading.skill for reading in readings]
    texts = [_texts(reading) for reading in readings]
    bodies = [text["body"] for text in texts]
    bounds = [passage_bounds(body) for body in bodies]
    padded = [offsets + offsets[-1:] * (MAX_PASSAGES + 1 - len(offsets)) for offsets in bounds]
    arrays: dict[str, Array] = {
        "name_ids": np.array([name_id(skill.name) for skill in skills], np.uint64),
        "keyword_ids": np.array([name_id(keyword) for skill in skills for keyword in skill.keywords], np.uint64),
        "keyword_ids_offsets": np.cumsum([0, *(len(skill.keywords) for skill in skills)], dtype=np.int64),
        "name_terms": np.array([min(len(set(text_terms(skill.name))), 255) for skill in skills], np.uint8),
        "description_lengths": np.array([description_length(skill) for skill in skills], np.uint16),
        "restricted": np.array([skill.hidden or skill.session_id is not None for skill in skills], np.bool_),
        "fork": np.array([skill.fork for skill in skills], np.bool_),
        "pinned": np.array([metadata_flag(skill.frontmatter, "pinned") for skill in skills], np.bool_),
        "text_ids": np.array([_text_id(text) for text in texts], np.uint64),
        "digest_ids": np.array([xxh3_64_intdigest(encode(skill.digest or skill.name)) for skill in skills], np.uint64),
        "vector_keys": np.array([vector_key(document_text(skill)) for skill in skills], "S32"),
        "passage_bounds": np.array(padded, np.uint32).reshape(-1, MAX_PASSAGES + 1),
    }
    for name in TEXT_COLUMNS:
        arrays[name] = np.frombuffer(b"".join(text[name] for text in texts), np.uint8)
        arrays[f"{name}_offsets"] = np.cumsum([0, *(len(text[name]) for text in texts)], dtype=np.int64)
    return arrays | counter.count(map(searchable_parts, skills, bodies, bounds))


def merge(sources: Sequence[MergeSource], first_slot: int) -> dict[str, Pieces]:
    """The arrays of a segment with the sources' live skills. The large ones are made as they are written."""
    arrays: dict[str, Pieces] = {name: [file.slice(name)[live] for file, _, live in sources] for name in FIXED_COLUMNS}
    for name in RAGGED_COLUMNS:
        sizes = [np.diff(file.slice(f"{name}_offsets"))[live] for file, _, live in sources]
        arrays[f"{name}_offsets"] = np.concatenate([[0], *sizes]).cumsum(dtype=np.int64)
    for name in RAGGED_COLUMNS:
        arrays[name] = partial(_copy_ragged, name, sources, first_slot)
    terms: list[Array] = []
    statistics: list[Array] = []
    return arrays | {
        "postings": partial(_merge_postings, sources, terms, statistics),  # first, since it fills the two lists
        "terms": terms,
        "statistics": statistics,
        "starts": partial(_posting_starts, statistics),
    }


def _text_id(text: dict[str, bytes]) -> int:
    """Changes with what a model can read of a skill, and is the same wherever its file lies."""
    return xxh3_64_intdigest(text["body"], seed=xxh3_64_intdigest(text["name"] + b"\0" + text["description"]))


def _texts(reading: Reading) -> dict[str, bytes]:
    skill = reading.skill
    details = {name: getattr(skill, name) for name in DETAILS} | {"frontmatter": dict(skill.frontmatter)}
    card = [str(skill.path or ""), *(keyword.replace(CARD_SEPARATOR, " ") for keyword in skill.keywords)]
    return {
        "name": encode(skill.name),
        "description": encode(skill.description),
        "card": CARD_SEPARATOR.join(card).encode("utf-8", "surrogatepass"),  # a path may not be valid Unicode
        "content_hash": reading.content_hash.encode("utf-8", "surrogatepass"),
        "details": json.dumps(details, default=str).encode(),
        "examples": encode("\n".join(skill_examples(skill.frontmatter))),
        "body": encode(skill.body),
    }


def _copy_ragged(name: str, sources: Sequence[MergeSource], slot: int) -> Iterator[Array]:
    yield sources[0].file.slice(name, 0, 0)  # gives the type, should nothing follow
    for file, first_slot, live in sources:
        offsets = file.slice(f"{name}_offsets")
        edges = np.flatnonzero(np.diff(live, prepend=False, append=False))
        for first, last in edges.reshape(-1, 2).tolist():  # each stretch of live skills
            shift = slot - (first_slot + first)
            renumber = np.array([(shift << ID_BITS) % 2**64, 0], np.uint64)  # a term vector's key begins with its slot
            for start in range(offsets[first], offsets[last], MERGE_STEP):
                piece = file.slice(name, start, min(start + MERGE_STEP, offsets.item(last)))
                yield piece + renumber if name == "term_vectors" else piece
            slot += last - first


def _merge_postings(sources: Sequence[MergeSource], terms: list[Array], statistics: list[Array]) -> Iterator[Array]:
    """Merge posting lists one range of terms at a time. Term ids are hashes, so equal ranges hold about as many."""
    terms.clear()  # a write that failed is made again
    statistics.clear()
    total = sum(source.file.slice("term_vectors_offsets").item(-1) for source in sources)
    ranges = total // MERGE_STEP + 1
    limits = np.array([(number << ID_BITS) // ranges for number in range(ranges + 1)], np.uint64)
    first_slots = accumulate((int(source.live.sum()) for source in sources), initial=0)
    readers = [_read_ranges(source, slot, limits) for source, slot in zip(sources, first_slots, strict=False)]
    for parts in zip(*readers, strict=True):
        ids, sizes, postings = map(np.concatenate, zip(*parts, strict=True))
        ids, ranks = np.unique(ids, return_inverse=True)
        keys = np.repeat(ranks << 32, sizes) | postings  # the term's rank, then the posting
        keys.sort()
        keys = keys[keys.searchsorted(0) :]  # without the deleted ones
        starts = run_starts(keys >> 32)
        df = np.diff(starts, append=len(keys))
        head_df = np.add.reduceat(keys & IN_HEAD, starts) // IN_HEAD
        max_tf = np.maximum.reduceat(keys & FULL, starts)
        terms.append(ids[keys[starts] >> 32])
        statistics.append(np.stack([df, head_df, max_tf], axis=1, dtype=np.int32))
        yield keys.astype(np.uint32)


def _posting_starts(statistics: list[Array]) -> Iterator[Array]:
    ends = np.zeros(1, np.int64)
    yield ends
    for piece in filter(len, statistics):
        ends = ends[-1] + piece[:, 0].cumsum(dtype=np.int64)
        yield ends


def _read_ranges(source: MergeSource, first_slot: int, limits: Array) -> Iterator[tuple[Array, Array, Array]]:
    """For each range: the terms, their numbers of postings, and the postings renumbered, negative if deleted."""
    slots = np.where(source.live, first_slot + source.live.cumsum() - 1, -1) << SLOT_SHIFT
    for first, end in pairwise(source.file.slice("terms").searchsorted(limits).tolist()):
        starts = source.file.slice("starts", first, end + 1)
        postings = source.file.slice("postings", starts.item(0), starts.item(-1))
        renumbered = slots.take(postings >> SLOT_SHIFT) | (postings & ((1 << SLOT_SHIFT) - 1))
        yield source.file.slice("terms", first, end), starts[1:] - starts[:-1], renumbered
