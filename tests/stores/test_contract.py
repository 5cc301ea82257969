"""What every store must do."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillsearch.stores.base import open_store
from tests.stores.samples import keys_for, unit_vectors

VECTORS = unit_vectors(120)
KEYS = keys_for(120)


@pytest.fixture(scope="module", params=["local", "chroma", "server"])
def reopen(request, tmp_path_factory):
    spec = request.getfixturevalue("chroma_server").spec if request.param == "server" else request.param
    cache = tmp_path_factory.mktemp("cache")
    return lambda: open_store(spec, cache)


@pytest.fixture(scope="module")
def store(reopen):
    store = reopen()
    yield store
    store.close()


@pytest.fixture
def space(store):
    """A new space that holds VECTORS."""
    space = f"模型/../a 'b' \ud800 {os.urandom(300).hex()}"
    store.put(space, KEYS, VECTORS)
    return space


def test_it_gives_back_exactly_what_was_put(store, space):
    found = store.get(space, [KEYS[3], *keys_for(2, start=999), KEYS[7], KEYS[3]])
    assert sorted(found) == [KEYS[3], KEYS[7]]
    assert found[KEYS[7]].dtype == np.float32
    assert np.array_equal(found[KEYS[7]], VECTORS[7])


def test_nothing_is_a_valid_amount(store, space):
    store.put(space, [], VECTORS[:0])
    assert store.get(space, []) == {}
    assert len(store.select(space, [], "empty").nearest(VECTORS[0], 5)) == 0
    chosen = store.select(space, KEYS, "empty")
    assert len(chosen.nearest(VECTORS[0], 0)) == len(chosen.vectors(np.array([], np.intp))) == 0


def test_a_key_may_be_put_again(store, space):
    store.put(space, [KEYS[0], KEYS[0]], VECTORS[[0, 0]])
    assert np.array_equal(store.get(space, KEYS[:1])[KEYS[0]], VECTORS[0])


def test_spaces_are_apart_and_may_differ_in_size(store, space):
    store.select(space, KEYS[:2], "catalog")
    assert store.get(space + "2", KEYS) == {}
    assert store.select(space + "2", KEYS[:2], "catalog") is None
    other = unit_vectors(2, size=7)
    store.put(space + "2", KEYS[:2], other)
    assert np.array_equal(store.select(space + "2", KEYS[:2], "catalog").vectors(np.arange(2)), other)
    assert np.array_equal(store.select(space, KEYS[:2], "catalog").vectors(np.arange(2)), VECTORS[:2])


def test_select_needs_every_key(store, space):
    wanted = [*KEYS, *keys_for(1, start=999)]
    assert store.select(space, wanted, "catalog") is None
    store.select(space, KEYS, "catalog")
    assert store.select(space, wanted, "catalog") is None
    added = unit_vectors(1, seed=1)
    store.put(space, wanted[-1:], added)
    assert store.select(space, wanted, "catalog").nearest(added[0], 1).tolist() == [len(KEYS)]


@settings(max_examples=30)
@given(
    picks=st.lists(st.tuples(st.integers(0, len(KEYS) - 1), st.booleans()), min_size=1, max_size=60),
    count=st.integers(1, 40),
    length=st.sampled_from([0.01, 1, 50]),
    masked=st.booleans(),
)
def test_nearest_are_the_best_of_the_selected_rows(store, space, picks, count, length, masked):
    numbers, mask = map(np.array, zip(*picks, strict=True))
    allowed = mask if masked else np.ones_like(mask)
    query = unit_vectors(1, seed=count)[0] * length
    chosen = store.select(space, [KEYS[number] for number in numbers], "catalog")
    rows = chosen.nearest(query, count, mask if masked else None)
    scores = VECTORS[numbers] @ query
    assert len(set(rows)) == len(rows)
    assert allowed[rows].all()
    assert np.sort(scores[rows]) == pytest.approx(np.sort(scores[allowed])[-count:], abs=1e-4 * length)
    assert np.array_equal(chosen.vectors(np.arange(len(numbers))), VECTORS[numbers])


def test_a_query_of_zeros_is_answered(store, space):
    assert len(store.select(space, KEYS, "catalog").nearest(VECTORS[0] * 0, 5)) == 5


def test_a_set_outlives_the_next_select(store, space):
    first = store.select(space, KEYS[:10], "catalog")
    store.select(space, KEYS[10:], "catalog")
    assert first.nearest(VECTORS[4], 1).tolist() == [4]
    assert np.array_equal(first.vectors(np.array([9, 0, 9])), VECTORS[[9, 0, 9]])


def test_vectors_outlive_closing_and_reach_another_store(store, reopen, space):
    store.close()
    other = reopen()
    assert other.select(space, KEYS, "elsewhere").nearest(VECTORS[8], 1).tolist() == [8]
    assert len(store.get(space, KEYS)) == len(KEYS)
    other.close()
    assert len(store.get(space, KEYS)) == len(KEYS)


def test_prune_keeps_the_given_keys_and_other_spaces(store, space):
    store.put(space + "2", KEYS, VECTORS)
    assert store.prune(space, {*KEYS[:5], *keys_for(1, start=999)}) == len(KEYS) - 5
    assert store.prune(space, KEYS[:5]) == 0
    assert sorted(store.get(space, KEYS)) == KEYS[:5]
    assert len(store.get(space + "2", KEYS)) == len(KEYS)
    assert store.select(space, KEYS[:5], "catalog").nearest(VECTORS[2], 1).tolist() == [2]


def test_more_than_chroma_takes_in_one_batch(store):
    vectors = unit_vectors(5600, size=8)
    keys = keys_for(5600)
    store.put("large", keys, vectors)
    assert len(store.get("large", keys_for(40_000))) == len(keys)
    assert 5555 in store.select("large", keys, "large").nearest(vectors[5555], 3)


def test_threads_share_a_store(store, space):
    def work(number):
        keys = keys_for(10, start=1000 + 10 * number)
        vectors = unit_vectors(10, seed=number + 1)
        store.put(space, keys, vectors)
        return store.select(space, keys, f"catalog {number % 2}").nearest(vectors[3], 1).tolist()

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(24))) == [[3]] * 24
