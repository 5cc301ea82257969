"""The BM25 formulas, and how a skill's fields are weighted."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]


class Field(NamedTuple):
    """`typical_length` stands in for the catalog's mean length, so that a skill's weights depend on it alone."""

    weight: float
    b: float
    typical_length: float

    def frequency(self, counts: Floats, lengths: NDArray[np.number]) -> Floats:
        return self.weight * counts / (1 - self.b + self.b * lengths / self.typical_length)


NAME = Field(10, 0.5, 3)
DESCRIPTION = Field(5, 0.3, 35)
KEYWORDS = Field(5, 0.5, 8)
BODY = Field(1, 0.9, 1000)
BODY_CEILING = 5  # no amount of repeating a word in the body outweighs saying it in the description
K1 = 2.0


def saturate(frequency: Floats, k1: float = K1) -> Floats:
    """From 0 toward 1: repeating a word earns less each time."""
    return frequency / (frequency + k1)


def idf(df: float, skills: int) -> float:
    return math.log((skills + 1) / (df + 0.5))
