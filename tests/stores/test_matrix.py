import numpy as np
import pytest

from skillsearch._util.arrays import arrays_in_memory
from skillsearch.stores.matrix import QuantisedMatrix, matrix_arrays
from tests.stores.samples import keys_for, unit_vectors

ROWS = 6000


def matrix_of(vectors):
    keys = np.array(keys_for(len(vectors)), "S32")
    arrays = matrix_arrays(keys, lambda some: vectors[keys.searchsorted(some)])
    return QuantisedMatrix(arrays_in_memory(1, arrays, {}))


def like_a_model(count, size, seed):
    """Topics around one common direction, so that all cosines are high."""
    topics = unit_vectors(40, size)[np.random.default_rng(seed).integers(40, size=(2, count))].sum(axis=0)
    vectors = 4 * unit_vectors(1, size, seed=99) + topics + unit_vectors(count, size, seed)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize("size", [32, 300, 384])
@pytest.mark.parametrize("visible", [1, 0.6, 0.05])
def test_a_large_matrix_finds_the_true_top_ten(size, visible):
    vectors = like_a_model(ROWS, size, seed=1)
    matrix, among = matrix_of(vectors), np.random.default_rng(0).random(ROWS) < visible
    found = []
    for query in like_a_model(60, size, seed=2) - vectors.mean(axis=0):
        rows = matrix.nearest(query, 30, None if visible == 1 else among)
        assert len(set(rows)) == 30
        assert among[rows].all()
        found += np.isin(np.argsort(np.where(among, np.vecdot(vectors, query), -9))[-10:], rows).tolist()
    assert np.mean(found) >= 0.99


@pytest.mark.parametrize("count", [1, 30, ROWS - 1, ROWS + 1])
def test_equal_rows_and_a_query_of_zeros_still_give_count_rows(count):
    matrix = matrix_of(np.repeat(unit_vectors(2, 384), ROWS // 2, axis=0))
    assert len(set(matrix.nearest(np.zeros(384), count))) == min(count, ROWS)
    assert len(matrix.nearest(np.zeros(384), count, np.zeros(ROWS, bool))) == 0
