import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest

from skillsearch._util import arrays
from skillsearch.errors import InputError, StoreError, StoreUnavailableError
from skillsearch.stores import sqlite as table
from skillsearch.stores.base import Keys, open_store
from tests.stores.samples import DAMAGE, files_under, keys_for, unit_vectors

VECTORS = unit_vectors(300)
KEYS = keys_for(300)
ALL = np.arange(300)


@pytest.fixture
def store(tmp_path):
    store = open_store("local", tmp_path)
    store.put("model", KEYS, VECTORS)
    return store


@pytest.fixture
def pass_days(tmp_path):
    """Make everything in the cache that much older."""

    def age(days):
        with closing(sqlite3.connect(tmp_path / "vectors" / "vectors.sqlite")) as db, db:
            db.execute("UPDATE vectors SET used = used - ?", [days * 86_400])
        for path in tmp_path.rglob("*"):
            os.utime(path, (time.time(), path.stat().st_mtime - days * 86_400))

    return age


@pytest.mark.parametrize("spec", ["", "faiss", "Local", "postgres://me:hunter2@localhost"])
def test_an_unknown_store_names_the_choices(spec, tmp_path):
    with pytest.raises(InputError, match="'local', 'chroma'") as error:
        open_store(spec, tmp_path)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("spec", ["local", "chroma"])
def test_opening_and_closing_touch_nothing(spec, tmp_path):
    open_store(spec, tmp_path).close()
    assert list(tmp_path.iterdir()) == []


def test_a_warm_start_does_not_import_sqlite(store, tmp_path):
    store.select("model", KEYS, "catalog")
    code = (
        "import sys, pathlib; from skillsearch.stores.base import open_store\n"
        "assert open_store('local', pathlib.Path(sys.argv[1])).select('model', sys.argv[2:], 'catalog')\n"
        "assert 'sqlite3' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path, *KEYS], check=True)


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_missing_vectors_never_wrong_ones(store, tmp_path, damage, caplog):
    store.select("model", KEYS, "catalog")
    for path in files_under(tmp_path):
        DAMAGE[damage](path)
    store = open_store("local", tmp_path)
    assert store.select("model", KEYS, "catalog") is None
    assert all(np.array_equal(vector, VECTORS[int(key, 16)]) for key, vector in store.get("model", KEYS).items())
    store.put("model", KEYS, VECTORS)
    assert np.array_equal(open_store("local", tmp_path).select("model", KEYS, "catalog").vectors(ALL), VECTORS)
    assert not caplog.records


def test_one_changed_bit_loses_one_vector(store, tmp_path):
    [path] = files_under(tmp_path)
    contents = bytearray(path.read_bytes())
    contents[contents.index(VECTORS[17].tobytes()) + 40] ^= 1
    path.write_bytes(contents)
    assert set(KEYS) - set(store.get("model", KEYS)) == {KEYS[17]}


@pytest.mark.parametrize("position", [*range(14, 32), *range(44, 68), *range(100, 110), *range(16_100, 16_384, 7)])
def test_a_changed_byte_in_the_header_or_the_schema_is_mended(store, tmp_path, position):
    [path] = files_under(tmp_path)
    contents = bytearray(path.read_bytes())
    contents[position] ^= 0xFF
    path.write_bytes(contents)
    store.put("model", KEYS, VECTORS)
    assert len(open_store("local", tmp_path).get("model", KEYS)) == len(KEYS)


@pytest.mark.parametrize("row", [1, 75, 150, 225])
def test_a_damaged_index_cannot_hide_what_is_put_later(store, tmp_path, row):
    [path] = files_under(tmp_path)
    path.write_bytes(path.read_bytes().replace(KEYS[row].encode(), b"z" * 32, 1))
    open_store("local", tmp_path).put("model", KEYS, VECTORS)
    assert len(store.get("model", KEYS)) == len(KEYS)


def test_a_cache_that_cannot_be_made_works_from_memory_and_warns_once(tmp_path, caplog):
    arrays._warn_once.cache_clear()
    (tmp_path / "file").touch()
    store = open_store("local", tmp_path / "file" / "cache")
    store.put("model", KEYS, VECTORS)
    assert np.array_equal(store.select("model", KEYS, "catalog").vectors(ALL), VECTORS)
    assert store.select("model", KEYS[1:], "catalog").nearest(VECTORS[5], 1).tolist() == [4]
    assert ["kept in memory" in message for message in caplog.messages] == [True]
    with pytest.raises(StoreError, match="writable"):
        store.prune("model", [])


def test_a_stuck_writer_makes_the_store_unavailable_and_costs_no_vector(store, tmp_path, monkeypatch):
    monkeypatch.setattr(table, "BUSY_TIMEOUT_S", 0.05)
    with closing(sqlite3.connect(files_under(tmp_path)[0])) as db:
        db.execute("BEGIN EXCLUSIVE")
        with pytest.raises(StoreUnavailableError, match="locked"):
            store.get("model", KEYS)
    assert len(store.get("model", KEYS)) == len(KEYS)


def test_a_catalog_keeps_one_matrix(store, tmp_path):
    for start in range(5):
        store.select("model", KEYS[start:], "catalog")
    assert len(list(tmp_path.rglob("*.arrays"))) == 1


def test_what_no_index_uses_expires_and_frees_its_space(store, tmp_path, pass_days):
    store.put("old model", keys_for(2000), unit_vectors(2000))
    store.select("old model", keys_for(2000), "abandoned")
    store.select("model", KEYS[:100], "in use")
    before = sum(path.stat().st_size for path in files_under(tmp_path))
    pass_days(100)
    store.select("model", KEYS[:100], "in use")
    store.select("model", KEYS[100:110], "new")
    assert sorted(store.get("model", KEYS)) == KEYS[:110]
    assert store.get("old model", KEYS) == {}
    assert len(list(tmp_path.rglob("*.arrays"))) == 2
    assert sum(path.stat().st_size for path in files_under(tmp_path)) < before / 4


def test_recent_vectors_stay_though_no_index_uses_them(store, pass_days):
    store.select("model", KEYS[:100], "project")
    pass_days(20)
    store.select("model", KEYS[100:200], "project")
    assert store.select("model", KEYS, "moved project")


@pytest.fixture
def large(tmp_path, monkeypatch):
    """A store whose one index has 2,000 of its 2,100 vectors, and is written in several pieces."""
    monkeypatch.setattr("skillsearch.stores.local.ROWS_PER_PIECE", 300)
    vectors = unit_vectors(2100, 256)
    keys = np.array(keys_for(2100), "S32")
    store = open_store("local", tmp_path)
    store.put("model", Keys(keys), vectors)
    store.select("model", Keys(keys[:2000]), "catalog")
    return store, keys, vectors


@pytest.mark.parametrize("seed", range(5))
def test_a_few_edits_show_in_every_process(large, tmp_path, seed):
    store, keys, vectors = large
    random = np.random.default_rng(seed)
    numbers = np.delete(np.arange(2000), random.integers(2000, size=20))
    numbers = np.insert(numbers, random.integers(len(numbers), size=30), random.integers(1980, 2100, size=30))
    for each in (store, open_store("local", tmp_path)):
        chosen = each.select("model", Keys(keys[numbers]), "catalog")
        assert np.array_equal(chosen.vectors(np.arange(len(numbers))), vectors[numbers])
        for number in numbers[numbers >= 1970]:
            assert numbers[chosen.nearest(vectors[number], 1)].tolist() == [number]
    assert store.select("model", [*Keys(keys[numbers]), "f" * 32], "catalog") is None


@pytest.mark.parametrize("visible", [1, 0.05])
def test_a_large_matrix_finds_the_true_top_ten(large, visible):
    store, keys, vectors = large
    chosen = store.select("model", Keys(keys), "catalog")
    among = np.random.default_rng(0).random(len(keys)) < visible
    for query in unit_vectors(20, 256, seed=1):
        scores = np.where(among, np.vecdot(vectors, query), -9)
        assert set(chosen.nearest(query, 10, among)) == set(np.argsort(scores)[-10:])


@pytest.mark.parametrize("kept", [slice(2100), slice(1900), slice(5)])
def test_a_new_matrix_takes_the_vectors_of_the_old_one(large, tmp_path, kept):
    store, keys, vectors = large
    [before] = tmp_path.rglob("*.arrays")
    store.prune("model", Keys(keys[2000:]))  # the rest comes from the old matrix
    chosen = store.select("model", Keys(keys[kept]), "catalog")
    assert np.array_equal(chosen.vectors(np.arange(kept.stop)), vectors[kept])
    [after] = tmp_path.rglob("*.arrays")
    assert after != before
