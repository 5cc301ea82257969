"""Makes the arrays of the next snapshot from the rows kept from the last one and the skills read anew."""

import json
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skillsearch._util.arrays import Array, Pieces
from skillsearch.index.documents import document_text, searchable_parts, vector_key
from skillsearch.index.snapshot import CARD_SEPARATOR, TEXT_COLUMNS, Snapshot, TextColumn
from skillsearch.ranking.analyzer import encode, squash, term_id, text_terms
from skillsearch.ranking.passages import MAX_PASSAGES, passage_bounds
from skillsearch.ranking.postings import Segment, SegmentBuilder, merge
from skillsearch.skill import Skill

BATCH_SKILLS = 512  # bounds the memory that counting takes
DETAILS = ("scope", "version", "digest", "when_to_use", "hidden", "fork", "requires_tools", "session_id")


class ParsedSkill(NamedTuple):
    skill: Skill
    origin: tuple[int, str, str]
    version: int  # stands for the location and the revision


def build_arrays(rows: Sequence[int | ParsedSkill], previous: Snapshot | None) -> dict[str, Pieces]:
    """Each of `rows`, in order of name, is a row of `previous` or a skill to index."""
    old_rows = np.array([row if isinstance(row, int) else -1 for row in rows], np.int64)
    kept, added = np.flatnonzero(old_rows >= 0), np.flatnonzero(old_rows < 0).astype(np.int32)
    fresh = [row for row in rows if isinstance(row, ParsedSkill)]
    skills = [row.skill for row in fresh]
    texts = [_texts(row) for row in fresh]
    bounds = [passage_bounds(row["body"]) for row in texts]

    arrays: dict[str, Pieces] = {}
    for name, values in _fixed_columns(fresh, bounds).items():
        arrays[name] = column = np.empty((len(rows), *values.shape[1:]), values.dtype)
        column[added] = values
        if previous:
            column[kept] = previous.file.arrays[name][old_rows[kept]]
    for name in TEXT_COLUMNS:
        arrays |= _text_column(name, old_rows, previous.columns[name] if previous else None, [t[name] for t in texts])

    segments = []
    if previous:
        new_rows = np.full(len(previous), -1, np.int32)
        new_rows[old_rows[kept]] = kept
        old = previous.lexicon.postings
        segments.append(Segment(old.terms, old.starts, new_rows.take(old.rows), old.evidence))
    builder = SegmentBuilder()
    for start in range(0, len(fresh), BATCH_SKILLS):
        batch = slice(start, start + BATCH_SKILLS)
        searchable = map(searchable_parts, skills[batch], (row["body"] for row in texts[batch]), bounds[batch])
        segments += builder.build(searchable, added[batch])
    return arrays | merge(segments)._asdict()


def _texts(row: ParsedSkill) -> dict[str, bytes]:
    skill = row.skill
    details = {name: getattr(skill, name) for name in DETAILS} | {"frontmatter": dict(skill.frontmatter)}
    card = [str(skill.path or ""), *(keyword.replace(CARD_SEPARATOR, " ") for keyword in skill.keywords)]
    return {
        "name": encode(skill.name),
        "origin": json.dumps(row.origin).encode(),
        "description": encode(skill.description),
        "card": CARD_SEPARATOR.join(card).encode("utf-8", "surrogatepass"),  # a path may not be valid Unicode
        "details": json.dumps(details, default=str).encode(),
        "body": encode(skill.body),
    }


def _fixed_columns(fresh: list[ParsedSkill], bounds: list[list[int]]) -> dict[str, Array]:
    skills = [row.skill for row in fresh]
    padded = [offsets + offsets[-1:] * (MAX_PASSAGES + 1 - len(offsets)) for offsets in bounds]
    return {
        "versions": np.array([row.version for row in fresh], np.uint64),
        "name_ids": np.array([term_id(squash(skill.name)) for skill in skills], np.uint64),
        "name_terms": np.array([min(len(set(text_terms(skill.name))), 255) for skill in skills], np.uint8),
        "restricted": np.array([skill.hidden or skill.session_id is not None for skill in skills], np.bool_),
        "fork": np.array([skill.fork for skill in skills], np.bool_),
        "vector_keys": np.array([vector_key(document_text(skill)) for skill in skills], "S32"),
        "passage_bounds": np.array(padded, np.uint32).reshape(-1, MAX_PASSAGES + 1),
    }


def _text_column(name: str, old_rows: Array, old: TextColumn | None, new: list[bytes]) -> dict[str, Pieces]:
    """Runs of kept rows are passed on as slices of the old file, so nothing is copied before it is written."""
    sizes = np.zeros(len(old_rows), np.int64)
    sizes[old_rows < 0] = [len(text) for text in new]
    if old:
        sizes[old_rows >= 0] = np.diff(old.offsets)[old_rows[old_rows >= 0]]
    continues = np.where(old_rows[:-1] < 0, old_rows[1:] < 0, np.diff(old_rows) == 1)
    cuts = [0, *(np.flatnonzero(~continues) + 1).tolist(), len(old_rows)]
    pieces, taken = [], 0
    for start, end in pairwise(cuts):
        if old and start < end and old_rows[start] >= 0:
            pieces.append(old.data[old.offsets[old_rows[start]] : old.offsets[old_rows[end - 1] + 1]])
        else:
            pieces.append(np.frombuffer(b"".join(new[taken : taken + end - start]), np.uint8))
            taken += end - start
    return {name: pieces, f"{name}_offsets": np.append(0, sizes.cumsum())}
