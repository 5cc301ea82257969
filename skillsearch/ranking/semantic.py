"""What vectors say about each skill, on a scale that suits any model.

Models differ in how alike they find unrelated texts (cosine 0.1 for some, 0.8 for others), and a small catalog cannot
show it. So each model is measured once on the same small talk, which gives its level and its spread, and gives a
query something to be nearer to than any skill.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from skillsearch.ranking.bm25 import Floats
from skillsearch.stores.base import Rows, Vectors, VectorSet

SMALL_TALK = (
    "great, thank you very much",
    "all right, carry on",
    "no, that is not what I meant",
    "hold on a second",
    "yes, do it",
    "please try once more",
    "why did you do it that way?",
    "I would rather have the first version",
    "oops, my mistake",
    "hello there, nice to meet you",
    "bye for now, talk tomorrow",
    "haha, that was funny",
    "I am so tired this evening",
    "who are you, anyway?",
    "is it finished yet?",
    "leave it as it was",
    "who painted the ceiling of the Sistine Chapel?",
    "how far away is the Moon?",
    "in which year did the Roman Empire fall?",
    "why are flamingos pink?",
    "my neighbour's dog barked all night",
    "it has been raining here since Monday",
    "what shall we have for lunch?",
    "my sister is visiting at the weekend",
    "who won the match yesterday?",
    "how long does bread stay fresh?",
    "好的，明白了",
    "今天心情不错",
    "ありがとう、助かりました",
    "vale, de acuerdo",
    "merci, bonne journée",
    "na gut, dann eben nicht",
)
LEAST_SPREAD = 0.01
NEAREST_SMALL_TALK = 3


class SemanticIndex:
    """A catalog's vectors, and the yardstick of the model that made them."""

    def __init__(self, embed_query: Callable[[str], Vectors], vectors: VectorSet, small_talk: Vectors) -> None:
        self.embed_query, self.vectors, self.small_talk = embed_query, vectors, small_talk
        self.centre = small_talk.mean(axis=0)
        # vecdot throughout, because `@` would wake the BLAS threads, which then compete with the encoder's.
        cosines = np.vecdot(small_talk[:, None], small_talk)[~np.eye(len(small_talk), dtype=np.bool_)]
        self.level, self.spread = float(cosines.mean()), max(float(cosines.std()), LEAST_SPREAD)


class SemanticQuery:
    def __init__(self, text: str, semantic: SemanticIndex) -> None:
        self._semantic, self._query = semantic, semantic.embed_query(text)

    def shortlist(self, count: int, visible: NDArray[np.bool_] | None) -> Rows:
        return self._semantic.vectors.nearest(self._query - self._semantic.centre, count, visible)

    def examine(self, rows: Rows) -> "SemanticFeatures":
        return SemanticFeatures(self._query, self._semantic, rows)


class SemanticFeatures:
    def __init__(self, query: Vectors, semantic: SemanticIndex, rows: Rows) -> None:
        self._query, self._semantic, self._vectors = query, semantic, semantic.vectors.vectors(rows)
        self._similarity = (np.vecdot(self._vectors, query) - semantic.level) / semantic.spread

    def features(self, term_strength: float) -> dict[str, Floats]:
        return {"similarity": self._similarity, "similarity, unowned words": (1 - term_strength) * self._similarity}

    def absolute_features(self, column: int) -> dict[str, float]:
        semantic = self._semantic
        talk = (np.vecdot(semantic.small_talk, self._query) - semantic.level) / semantic.spread
        talk.sort()
        # Measured from each skill's own level, since some models set documents apart from queries.
        closeness = np.vecdot(self._vectors, self._query - semantic.centre) / semantic.spread
        return {
            "closeness": float(closeness[column]),
            "closest candidate": float(closeness.max()),
            "nearest small talk": float(talk[-NEAREST_SMALL_TALK:].mean()),
        }
