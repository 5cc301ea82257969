"""The stage that knows a team's own words: requests whose skills are known vote on a new request.

They are examples, or remembered turns. Nothing is fitted ahead. The nearest few are found for each request, and kernel
ridge regression among those alone gives each its weight, so that many copies of one request count little more than one.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skillsearch.ranking.analyzer import encode, name_id, plain_punctuation, split_words, term_id, word_terms
from skillsearch.ranking.bm25 import Floats
from skillsearch.ranking.lexical import Visible, highest
from skillsearch.ranking.semantic import SemanticQuery
from skillsearch.ranking.tables import ENGLISH
from skillsearch.stores.base import Rows, Vectors

MAX_WORDS = 24  # of a request
MAX_CHARS = 400
MAX_WORD_BYTES = 3 * (MAX_WORDS + 1)  # that many pairs of characters, in a script without spaces
WORD_HASHES = 1 << 16  # so few that many words share each. 0 stands for no word
NUMBER = "0"  # stands for any number, so that "qa 390" is like "qa 17"
PRIOR_REQUESTS = 20  # counted as lacking every word, so that IDF means something from the first request on
UNSEEN_STOP_WORD = 0.3  # of its IDF. That a few requests all lack "please" does not make it rare
WORDS_SHARE = 1 / 3  # of the likeness of two requests; the rest is their vectors' cosine, squared
NEIGHBOURS = {"example": 40, "use": 24}
KERNEL_HASHES = 256
RIDGE = {"example": 0.2, "use": 0.4}  # models overlook skills, so one turn says less than one example
SUGGESTED = 4  # skills that the votes add to the candidates
FULL_COVER = 10  # examples of one skill
BLOCK = 4096  # vectors that are unpacked at a time


class Label(NamedTuple):
    """The rows of the skills that a request needs, and of those that it does not. With neither, it needs none."""

    wanted: tuple[int, ...]
    unwanted: tuple[int, ...] = ()


class Requests(NamedTuple):
    """Requests without their text. Each is a row of the arrays."""

    words: NDArray[np.uint16]  # from `pack_words`
    vectors: NDArray[np.int8]  # from `pack_vector`; zero for a request that has none. Without an embedder, no columns
    signs: NDArray[np.uint64]  # from `sign_bits`


class Recalled(NamedTuple):
    """What the nearest requests say about a new one."""

    memory: "Memory"
    labels: list[Label]
    weights: list[float]
    likeness: list[float]  # from 0 to 1

    def suggested(self) -> list[int]:
        votes = self._votes()
        return sorted([row for row in votes if votes[row] > 0], key=lambda row: -votes[row])[:SUGGESTED]

    def features(self, rows: Rows) -> dict[str, Floats | float]:
        """For each candidate. All are zero when no request is near."""
        kind = self.memory.kind
        votes = self._votes()
        nearest: dict[int, float] = {}
        candidates = rows.tolist()
        against = np.zeros(len(rows))
        nearest_against = np.zeros(len(rows))
        for label, weight, likeness in zip(self.labels, self.weights, self.likeness, strict=True):
            for row in label.wanted:
                nearest[row] = max(likeness, nearest.get(row, 0))
            # A turn without a load is too weak a sign to count against every skill.
            if label.unwanted or (kind == "example" and not label.wanted):
                opposed = np.isin(rows, label.unwanted) if label.unwanted else 1
                against += weight * opposed
                nearest_against = np.maximum(nearest_against, likeness * opposed)
        vote = np.array([votes.get(row, 0) for row in candidates]) - against
        return {
            f"{kind}_vote": vote,
            f"{kind}_against": nearest_against,
            f"{kind}_root": np.sqrt(vote.clip(min=0)),
            f"{kind}_nearest": np.array([nearest.get(row, 0) for row in candidates]),
            f"{kind}_density": sum(self.weights),
            f"{kind}_cover": self.memory.cover.take(rows),
        }

    def _votes(self) -> dict[int, float]:
        votes: dict[int, float] = {}
        for label, weight in zip(self.labels, self.weights, strict=True):
            for row in label.wanted:
                votes[row] = votes.get(row, 0) + weight
        return votes


class Memory:
    """Labelled requests of one `kind`: "example" or "use". Request number n has `labels[label_ids[n]]`."""

    def __init__(
        self, kind: str, requests: Requests, label_ids: NDArray[np.int32], labels: Sequence[Label], skills: int
    ) -> None:
        self.kind = kind
        self._requests = requests
        self._label_ids = label_ids
        self._labels = labels
        self._signs = np.ascontiguousarray(requests.signs.T)
        self._has_vector = requests.signs.any(axis=1).astype(np.float32)
        # The squared cosine of two vectors, by how many of their signs differ.
        self._square_of = (
            np.cos(np.linspace(0, np.pi, requests.vectors.shape[1] + 1, dtype=np.float32)).clip(min=0) ** 2
        )
        self._skill_of = np.array([(*label.wanted, *label.unwanted, -1)[0] for label in labels]).take(label_ids)
        self.cover = np.zeros(skills)  # from 0 to 1: how many requests need each skill
        for label, count in zip(labels, np.bincount(label_ids, minlength=len(labels)).tolist(), strict=True):
            for row in label.wanted:
                self.cover[row] += count / FULL_COVER
        self.cover.clip(max=1, out=self.cover)

        # Posting lists: the requests in order of their words' hashes.
        words = requests.words.ravel()
        counts = np.bincount(words, minlength=WORD_HASHES)
        self._idf = np.log((len(label_ids) + PRIOR_REQUESTS) / (counts + 1), dtype=np.float32)
        self._idf[0] = 0
        stop_words = np.array(word_hashes(ENGLISH))
        self._idf[stop_words[counts[stop_words] == 0]] *= UNSEEN_STOP_WORD
        self._ends = counts.cumsum() - counts[0]
        self._postings = words.argsort(kind="stable")[counts[0] :] // MAX_WORDS
        self._norms = np.linalg.norm(self._idf.take(requests.words), axis=1) + 1e-6

    def recall(self, hashes: list[int], query: SemanticQuery | None, visible: Visible) -> Recalled:
        """`hashes` are those of the request's words."""
        likeness = self._by_words(hashes)
        query = query if self._requests.vectors.size else None
        rough = likeness
        if query:
            vector = _unit(query.vector - query.index.request_centre)
            rough = WORDS_SHARE * likeness + (1 - WORDS_SHARE) * self._by_signs(vector)
        if visible is not None:  # a hidden skill's requests must not even take a neighbour's place
            rough = rough * np.append(visible, True).take(self._skill_of)
        near = highest(rough, NEIGHBOURS[self.kind])
        likeness = likeness.take(near)

        words = self._requests.words.take(near, axis=0)
        bags = np.zeros((len(near), KERNEL_HASHES), np.float32)
        bags[np.arange(len(near))[:, None], words % KERNEL_HASHES] = self._idf.take(words) / self._norms[near, None]
        kernel = _gram(bags)
        if query:
            vectors = _unpack(self._requests.vectors.take(near, axis=0), query.index.request_centre)
            kernel = WORDS_SHARE * kernel + (1 - WORDS_SHARE) * _gram(vectors).clip(min=0) ** 2
            likeness = WORDS_SHARE * likeness + (1 - WORDS_SHARE) * np.vecdot(vectors, vector).clip(min=0) ** 2
        np.fill_diagonal(kernel, 1 + RIDGE[self.kind])
        weights = np.linalg.solve(kernel, likeness)
        labels = [_visible_part(self._labels[number], visible) for number in self._label_ids.take(near).tolist()]
        return Recalled(self, labels, weights.tolist(), likeness.tolist())

    def _by_words(self, hashes: list[int]) -> Floats:
        """The TF-IDF cosine to each request."""
        idf = self._idf.take(hashes)
        lists = [self._postings[self._ends.item(hash_ - 1) : self._ends.item(hash_)] for hash_ in hashes]
        if not lists:
            return np.zeros(len(self._norms))
        weights = np.repeat(idf * _unit(idf), [len(postings) for postings in lists])
        cosines: Floats = np.bincount(np.concatenate(lists), weights, len(self._norms)) / self._norms
        return cosines

    def _by_signs(self, vector: Vectors) -> Floats:
        """About the squared cosine to each request, by their signs, which are an eighth of the bytes."""
        differing = np.bitwise_count(self._signs ^ _pack_signs(vector[None]).T).sum(axis=0, dtype=np.uint16)
        squares: Floats = self._square_of.take(differing) * self._has_vector
        return squares


class Examples(Memory):
    """Requests that someone chose, so that each gets exactly its own skills. `ids` has their `name_id`s, ascending."""

    def __init__(
        self,
        ids: NDArray[np.uint64],
        requests: Requests,
        label_ids: NDArray[np.int32],
        labels: Sequence[Label],
        skills: int,
        version: str,
    ) -> None:
        super().__init__("example", requests, label_ids, labels, skills)
        self._ids = ids
        self.version = version

    def label(self, message: str, visible: Visible) -> Label | None:
        """The label of a message that is an example, apart from case, spaces and punctuation."""
        id_ = np.uint64(name_id(message))
        number = int(self._ids[:-1].searchsorted(id_))
        if self._ids[number] != id_:
            return None
        label = self._labels[self._label_ids[number]]
        seen = _visible_part(label, visible)
        return seen if any(seen) or not any(label) else None


def _visible_part(label: Label, visible: Visible) -> Label:
    if visible is None:
        return label
    return Label(tuple(row for row in label.wanted if visible[row]), label.unwanted)


def request_words(text: str) -> list[str]:
    """A request's first distinct terms. Stop words count too: they tell "make a pr" from "is it a pr"."""
    terms: list[str] = []
    for word in split_words(encode(plain_punctuation(text[:MAX_CHARS]))):
        terms += _terms(word[:MAX_WORD_BYTES])
    return list(dict.fromkeys(terms))[:MAX_WORDS]


@lru_cache(2048)
def _terms(word: bytes) -> list[str]:
    return [NUMBER] if word.isdigit() else word_terms(word) or [word.decode(errors="ignore").lower()]


def word_hashes(words: Iterable[str]) -> list[int]:
    """In ascending order, which says nothing of the words' own."""
    return sorted({term_id(word) % (WORD_HASHES - 1) + 1 for word in words})


def pack_words(words: Iterable[str]) -> NDArray[np.uint16]:
    hashes = word_hashes(words)
    return np.array([0] * (MAX_WORDS - len(hashes)) + hashes, np.uint16)


def pack_vector(vector: Vectors) -> NDArray[np.int8]:
    packed: NDArray[np.int8] = np.round(127 * vector / max(np.abs(vector).max(), 1e-9)).astype(np.int8)
    return packed


def sign_bits(vectors: NDArray[np.int8], centre: Vectors) -> NDArray[np.uint64]:
    """For each packed vector, on which side of `centre` it lies in each dimension."""
    starts = range(0, max(len(vectors), 1), BLOCK)
    return np.concatenate([_pack_signs(_unpack(vectors[start : start + BLOCK], centre)) for start in starts])


def _pack_signs(vectors: Vectors) -> NDArray[np.uint64]:
    bits = np.zeros((len(vectors), -(-vectors.shape[1] // 64) * 64), np.bool_)
    bits[:, : vectors.shape[1]] = vectors > 0
    return np.packbits(bits, axis=1).view(np.uint64)


def _unpack(packed: NDArray[np.int8], centre: Vectors) -> Vectors:
    """Unit vectors from `centre`. All requests are alike in some directions, which would hide how they differ."""
    vectors = _unit(packed.astype(np.float32))
    return _unit(vectors - centre * packed.any(axis=1, keepdims=True))


def _unit(vectors: Vectors) -> Vectors:
    unit: Vectors = vectors / (np.sqrt(np.vecdot(vectors, vectors))[..., None] + np.float32(1e-9))
    return unit


def _gram(vectors: Vectors) -> Vectors:
    products: Vectors = np.vecdot(vectors[:, None], vectors)  # `@` would wake the BLAS threads
    return products
