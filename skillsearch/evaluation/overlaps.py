"""Finds the pairs of skills that are copies, or that compete for the same requests."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, TypedDict

import numpy as np

from skillsearch.ranking.analyzer import term_id, text_terms
from skillsearch.skill import Skill
from skillsearch.stores.base import Vectors

UNRELATED = 0.5  # the default model's cosine between unrelated skills
MIN_CLOSENESS = 0.6  # two skills compete from this share of the way between unrelated and identical
MIN_WORD_SIMILARITY = 0.35  # the same without a model, as a cosine of TF-IDF vectors
COPY_SIMILARITY = 0.98
NEIGHBOURS = 3  # pairs for each skill, so that a family of similar skills does not fill the report
MIN_COPIED_CHARS = 200  # shorter bodies can be equal by chance
MIN_SKILLS_FOR_MEDIAN = 8
WORD_DIMENSIONS = 1024
BLOCK_CELLS = 1 << 22  # similarities held at a time

OverlapKind = Literal["copies", "compete"]


class Overlap(TypedDict):
    """Two skills, and the cosine of their vectors."""

    skills: list[str]
    paths: list[str]
    similarity: float
    kind: OverlapKind


def find_overlaps(skills: Sequence[Skill], vectors: Vectors | None, is_default_model: bool = True) -> list[Overlap]:
    """The pairs, closest first. Without `vectors`, the words of names and descriptions are compared.

    Models differ in the cosine of unrelated skills, so for any but the default one it is estimated from these skills.
    """
    if vectors is None:
        vectors = _word_vectors(skills)
        threshold = MIN_WORD_SIMILARITY
    else:
        unrelated = UNRELATED if is_default_model or len(skills) < MIN_SKILLS_FOR_MEDIAN else _median_cosine(vectors)
        threshold = unrelated + MIN_CLOSENESS * (1 - unrelated)
    texts = (s.body if len(s.body) >= MIN_COPIED_CHARS else f"{s.description}\n{s.body}" for s in skills)
    copies = set(_equal(texts))
    pairs = {*copies, *_equal(skill.description for skill in skills), *_nearest(vectors, threshold)}
    overlaps: list[Overlap] = []
    for pair in pairs:
        similarity = round(float(vectors[pair[0]] @ vectors[pair[1]]), 3)
        kind: OverlapKind = "copies" if pair in copies or similarity >= COPY_SIMILARITY else "compete"
        names = [skills[row].name for row in pair]
        paths = [str(skills[row].path) for row in pair]
        overlaps.append(Overlap(skills=names, paths=paths, similarity=similarity, kind=kind))
    return sorted(overlaps, key=lambda overlap: (-overlap["similarity"], overlap["skills"]))


def _nearest(vectors: Vectors, threshold: float) -> Iterator[tuple[int, int]]:
    step = max(BLOCK_CELLS // max(len(vectors), 1), 1)
    for start in range(0, len(vectors), step):
        for row, cosines in enumerate(vectors[start : start + step] @ vectors.T, start):
            cosines[row] = -1
            near = np.flatnonzero(cosines >= threshold)
            for other in near[np.argsort(-cosines[near], kind="stable")[:NEIGHBOURS]].tolist():
                yield min(row, other), max(row, other)


def _equal(texts: Iterable[str]) -> Iterator[tuple[int, int]]:
    """Pair each text with the first one that equals it."""
    first: dict[int, int] = {}
    for row, text in enumerate(texts):
        earlier = first.setdefault(hash(text), row)
        if text and earlier != row:
            yield earlier, row


def _median_cosine(vectors: Vectors) -> float:
    sample = vectors[:: max(len(vectors) // 300, 1)]
    return float(np.median((sample @ sample.T)[np.triu_indices(len(sample), 1)]))


def _word_vectors(skills: Sequence[Skill]) -> Vectors:
    """TF-IDF vectors, with the terms hashed into a fixed number of dimensions."""
    texts = (" ".join([skill.name, skill.description, skill.when_to_use, *skill.keywords]) for skill in skills)
    terms = [set(text_terms(text)) for text in texts]
    counts = Counter(term for own in terms for term in own)
    vectors = np.zeros((len(skills), WORD_DIMENSIONS), np.float32)
    for vector, own in zip(vectors, terms, strict=True):
        for term in own:
            sign, dimension = divmod(term_id(term) % (2 * WORD_DIMENSIONS), WORD_DIMENSIONS)  # collisions cancel out
            vector[dimension] += (2 * sign - 1) * math.log(1 + len(skills) / counts[term])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    return vectors
