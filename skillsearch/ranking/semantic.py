"""Semantic matching: what vectors say about each skill, on a scale that suits any model.

Models differ in how alike they find unrelated texts (cosine 0.1 for some, 0.8 for others), and a small catalog cannot
show it. So each model embeds the same sample of messages that need no skill. That gives the mean and deviation of its
cosines, and gives a request something to be nearer to than any skill.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from skillsearch.embedding.base import Embedder
from skillsearch.ranking.bm25 import Floats
from skillsearch.ranking.lexical import Visible
from skillsearch.ranking.tables import SAMPLES
from skillsearch.stores.base import Rows, Vectors, VectorSet

SAMPLE_TEXTS = [text for texts in SAMPLES.values() for text in texts]
TUNED_MODEL = "ibm-granite/granite-embedding-97m-multilingual-r2@"  # how the default encoder's fingerprint begins
MIN_DEVIATION = 0.01
NEAREST_SAMPLES = 3
NEAREST_SKILLS = 12
USUAL_LEAD = 0.6  # of the highest similarity over the second, for when there is no second
# A skill that says next to nothing ("Does a thing.") is near all small talk, and near every request too. Its similarity
# is lowered by as much as its likeness to small talk passes this, which 99% of published skills stay under.
MAX_LEVEL = {"default": -1.2}
MIN_LIKENESS = -0.25  # being still further from all talk is no sign that some skill fits
RECENT_QUERIES = 256


class SemanticIndex:
    """Skill vectors, with the model's baseline cosine mean and deviation. `samples` has a row for each SAMPLE_TEXTS."""

    def __init__(
        self,
        embed_query: Callable[[str], Vectors],
        vectors: VectorSet,
        samples: Vectors,
        fingerprint: str,
        is_local: bool,
    ) -> None:
        self.embed_query = lru_cache(RECENT_QUERIES)(embed_query)
        self.vectors = vectors
        self.fingerprint = fingerprint
        self.is_local = is_local  # the embedder sends no text anywhere
        self.request_centre = samples.mean(axis=0)
        self.model = "default" if fingerprint.startswith(TUNED_MODEL) else "other"
        ends = np.cumsum([len(texts) for texts in SAMPLES.values()])
        self.samples = dict(zip(SAMPLES, np.split(samples, ends[:-1]), strict=True))
        small_talk = self.samples["small_talk"]
        self.centre = small_talk.mean(axis=0)
        # vecdot throughout, because `@` would wake the BLAS threads, which then compete with the encoder's.
        cosines = np.vecdot(small_talk[:, None], small_talk)[~np.eye(len(small_talk), dtype=np.bool_)]
        self.mean = float(cosines.mean())
        self.deviation = max(float(cosines.std()), MIN_DEVIATION)

    def standardize(self, cosines: Floats) -> Floats:
        """In deviations above the cosine of two unrelated messages."""
        return (cosines - self.mean) / self.deviation


def space_of(source: SemanticIndex | Embedder | None) -> str:
    """The name under which one embedder's examples and remembered turns are kept apart from another's."""
    return source.fingerprint if source else "keyword"


class SemanticQuery:
    """A query's vector."""

    def __init__(self, text: str, index: SemanticIndex) -> None:
        self.index = index
        self.vector = index.embed_query(text)

    def shortlist(self, count: int, visible: Visible) -> Rows:
        """The `count` nearest rows."""
        return self.index.vectors.nearest(self.vector - self.index.centre, count, visible)


class SemanticFeatures:
    """The semantic features of some candidates. Each candidate is a column."""

    def __init__(self, query: SemanticQuery, rows: Rows) -> None:
        self._index = index = query.index
        cosines = np.vecdot(index.vectors.vectors(rows)[:, None], np.array([query.vector, index.centre]))
        similarity, level = index.standardize(cosines.T)
        # Measured from each skill's own level, since some models set documents apart from queries.
        self._centred = similarity - level
        self.similarity: Floats = similarity - np.maximum(level - MAX_LEVEL.get(index.model, np.inf), 0)
        self._ascending: list[float] = sorted(self.similarity.tolist())
        small_talk = sorted(np.vecdot(index.samples["small_talk"], query.vector).tolist())
        work_talk = sorted(np.vecdot(index.samples["work_talk"], query.vector).tolist())
        self._like_any_talk = self._likeness(sorted(small_talk + work_talk))
        self._like_work_talk = self._likeness(work_talk)

    def lead(self, column: int) -> float:
        """How much nearer a candidate is than the nearest few are on average."""
        nearest = self._ascending[-NEAREST_SKILLS:]
        return self.similarity.item(column) - sum(nearest) / len(nearest)

    def evidence(self, column: int) -> dict[str, float]:
        """Signs that a candidate fits at all. The nearest candidates speak for it too."""
        similarities = self._ascending
        return {
            "similarity": float(self.similarity[column]),
            "highest_similarity": similarities[-1],
            "second_similarity": similarities[-2] if len(similarities) > 1 else similarities[0] - USUAL_LEAD,
            "centred_similarity": float(self._centred[column]),
            "highest_centred_similarity": float(self._centred.max()),
            "like_any_talk": self._like_any_talk,
            "like_work_talk": self._like_work_talk,
        }

    def _likeness(self, ascending: list[float]) -> float:
        nearest = sum(ascending[-NEAREST_SAMPLES:]) / NEAREST_SAMPLES
        return max((nearest - self._index.mean) / self._index.deviation, MIN_LIKENESS)
