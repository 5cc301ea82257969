"""Semantic matching: what vectors say about each skill, on a scale that suits any model.

Models differ in how alike they find unrelated texts (cosine 0.1 for some, 0.8 for others), and a small catalog cannot
show it. So each model embeds the same sample of messages that need no skill. That gives the mean and deviation of its
cosines, and gives a request something to be nearer to than any skill.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from skillsearch.ranking.bm25 import Floats
from skillsearch.ranking.samples import FOLLOW_UPS, NEW_SUBJECTS, THANKS
from skillsearch.ranking.small_talk import SMALL_TALK, WORK_TALK
from skillsearch.stores.base import Rows, Vectors, VectorSet

SAMPLE_TEXTS = (*SMALL_TALK, *WORK_TALK, *FOLLOW_UPS, *THANKS, *NEW_SUBJECTS)
TUNED_MODEL = "ibm-granite/granite-embedding-97m-multilingual-r2@"  # how the default encoder's fingerprint begins
MIN_DEVIATION = 0.01
NEAREST_SAMPLES = 3
USUAL_LEAD = 0.6  # of the highest similarity over the second, for when there is no second
# A skill that says next to nothing ("Does a thing.") is near all small talk, and near every request too. Its similarity
# is lowered by as much as its likeness to small talk passes this, which 99% of published skills stay under.
MAX_LEVEL = {"default": -1.2}
MIN_LIKENESS = -0.25  # being still further from all talk is no sign that some skill fits
RECENT_QUERIES = 256


class SemanticIndex:
    """Skill vectors, with the model's baseline cosine mean and deviation. `samples` has a row for each SAMPLE_TEXTS."""

    def __init__(
        self, embed_query: Callable[[str], Vectors], vectors: VectorSet, samples: Vectors, fingerprint: str
    ) -> None:
        self.embed_query, self.vectors = lru_cache(RECENT_QUERIES)(embed_query), vectors
        self.model = "default" if fingerprint.startswith(TUNED_MODEL) else "other"
        small_talk, work_talk, self.turn_samples = np.split(samples, np.cumsum([len(SMALL_TALK), len(WORK_TALK)]))
        self.talk, self.centre = (small_talk, work_talk), small_talk.mean(axis=0)
        # vecdot throughout, because `@` would wake the BLAS threads, which then compete with the encoder's.
        cosines = np.vecdot(small_talk[:, None], small_talk)[~np.eye(len(SMALL_TALK), dtype=np.bool_)]
        self.mean, self.deviation = float(cosines.mean()), max(float(cosines.std()), MIN_DEVIATION)


class SemanticQuery:
    """A query's vector."""

    def __init__(self, text: str, index: SemanticIndex) -> None:
        self.index, self.vector = index, index.embed_query(text)

    def shortlist(self, count: int, visible: NDArray[np.bool_] | None) -> Rows:
        """The `count` nearest rows."""
        return self.index.vectors.nearest(self.vector - self.index.centre, count, visible)

    def examine(self, rows: Rows) -> "SemanticFeatures":
        """Compare the query with these rows."""
        return SemanticFeatures(self, rows)


class SemanticFeatures:
    """The semantic features of some candidates. Each candidate is a column."""

    def __init__(self, query: SemanticQuery, rows: Rows) -> None:
        index = query.index
        self._query, self._vectors = query, index.vectors.vectors(rows)
        cosines = np.vecdot(self._vectors[:, None], np.array([query.vector, index.centre]))
        similarity, level = (cosines.T - index.mean) / index.deviation
        # Measured from each skill's own level, since some models set documents apart from queries.
        self._centred = similarity - level
        self.similarity: Floats = similarity - np.maximum(level - MAX_LEVEL.get(index.model, np.inf), 0)
        self._nearest_talk = [sorted(np.vecdot(talk, query.vector).tolist())[-NEAREST_SAMPLES:] for talk in index.talk]

    def evidence(self, column: int, alone: bool) -> dict[str, float]:
        """Signs that a candidate fits at all. Unless it is judged `alone`, the nearest candidates speak for it too."""
        similarities = [float(self.similarity[column])] if alone else sorted(self.similarity.tolist())
        small_talk, work_talk = self._nearest_talk
        return {
            "similarity": float(self.similarity[column]),
            "highest_similarity": similarities[-1],
            "second_similarity": similarities[-2] if len(similarities) > 1 else similarities[0] - USUAL_LEAD,
            "centred_similarity": float(self._centred[column]),
            "highest_centred_similarity": float(self._centred[column] if alone else self._centred.max()),
            "like_any_talk": self._likeness(sorted(small_talk + work_talk)[-NEAREST_SAMPLES:]),
            "like_work_talk": self._likeness(work_talk),
        }

    def _likeness(self, cosines: list[float]) -> float:
        index = self._query.index
        return max((sum(cosines) / len(cosines) - index.mean) / index.deviation, MIN_LIKENESS)
