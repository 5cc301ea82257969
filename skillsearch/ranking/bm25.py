"""The BM25 formulas, and how a skill's fields are weighted."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]


class Field(NamedTuple):
    """`typical_length` stands in for the catalog's mean length, so that a skill's weights depend on it alone."""

    weight: float
    b: float
    typical_length: float

    def frequency(self, counts: Floats, lengths: Floats) -> Floats:
        return self.weight * counts / (1 - self.b + self.b * lengths / self.typical_length)


NAME = Field(12, 0.5, 3)
DESCRIPTION = Field(7, 0.6, 35)
KEYWORDS = Field(3, 0.5, 8)
BODY = Field(1, 0.8, 1000)
K1 = 3.5


def saturate(frequency: Floats, k1: float = K1) -> Floats:
    """From 0 toward 1: repeating a word earns less each time."""
    return frequency / (frequency + k1)


def idf(holders: NDArray[np.integer], skills: int) -> Floats:
    return np.log((skills + 1) / (holders + 0.5))
