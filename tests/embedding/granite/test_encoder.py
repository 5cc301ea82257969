"""The default encoder's file in the cache, and its sharing within a process."""

import errno
import gc
import shutil
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from skillsearch._util import arrays
from skillsearch.embedding.factory import open_embedder
from skillsearch.embedding.granite import build
from skillsearch.embedding.granite import encoder as encoder_module
from skillsearch.errors import EmbedderError
from tests.stores.samples import DAMAGE

TEXT = "every kind of byte: ¢ 审 🙂"


def vectors_from(cache, **options):
    encoder = open_embedder("default", cache, **options)
    return encoder.embed_query(TEXT).tobytes() + encoder.embed_documents([TEXT] * 3).tobytes()


def damage(cache, how):
    [path] = cache.rglob("*.arrays")
    DAMAGE[how](path)


@pytest.fixture
def sessions(monkeypatch):
    """Records the sessions that queries and documents start, as (weak reference, whether packed)."""
    started = []
    real = encoder_module.start_session

    def start(graph, weights, threads, packed):
        assert weights.is_file()  # mapped, not copied
        session = real(graph, weights, threads, packed=packed)
        started.append((weakref.ref(session), packed))
        return session

    monkeypatch.setattr(encoder_module, "start_session", start)
    monkeypatch.setattr(encoder_module, "_models", weakref.WeakValueDictionary())
    return started


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_file_is_an_error_without_download_and_otherwise_rebuilt(hub, tmp_path, how):
    expected = vectors_from(tmp_path / "cache")
    damage(tmp_path / "cache", how)
    with pytest.raises(EmbedderError, match="skillsearch index"):
        vectors_from(tmp_path / "cache", download=False)
    assert vectors_from(tmp_path / "cache") == vectors_from(tmp_path / "cache", download=False) == expected


def test_an_earlier_releases_build_is_replaced(hub, tmp_path):
    old = tmp_path / "encoder" / "v2"
    old.mkdir(parents=True)
    (old / f"{1:020}.arrays").write_bytes(b"the graph of another release")
    assert vectors_from(tmp_path) == vectors_from(tmp_path / "new")
    assert not old.exists()


def test_the_cache_may_be_deleted_under_an_open_encoder(hub, tmp_path):
    encoder = open_embedder("default", tmp_path / "cache")
    expected = encoder.embed_query(TEXT)
    shutil.rmtree(tmp_path / "cache")
    encoder.warm_up()
    assert encoder.embed_query(TEXT) @ expected > 0.9999


def test_the_cache_may_be_deleted_as_a_session_starts(hub, tmp_path, monkeypatch):
    def delete_then_start(*arguments, start=encoder_module.start_session, **options):
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        return start(*arguments, **options)

    monkeypatch.setattr(encoder_module, "_models", weakref.WeakValueDictionary())
    encoder = open_embedder("default", tmp_path / "cache")
    monkeypatch.setattr(encoder_module, "start_session", delete_then_start)
    assert np.linalg.norm(encoder.embed_query(TEXT)) == pytest.approx(1, abs=0.01)


def test_many_openers_build_once(hub, tmp_path, monkeypatch):
    builds = []
    real = build.build_model
    monkeypatch.setattr(build, "build_model", lambda files: builds.append(files) or real(files))
    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(vectors_from, [tmp_path] * 6))) == 1
    assert len(builds) == 1


@pytest.mark.parametrize("fault", ["full", "not a folder"])
def test_it_works_from_memory_when_the_cache_cannot_be_written(hub, tmp_path, monkeypatch, caplog, fault):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    expected = vectors_from(tmp_path / "good")
    arrays._warn_once.cache_clear()
    if fault == "full":
        monkeypatch.setattr(arrays, "write_atomically", fail)
    else:
        (tmp_path / "bad").touch()
    assert vectors_from(tmp_path / "bad") == expected
    assert "kept in memory" in caplog.text


def test_encoders_share_sessions_until_the_last_one_closes(hub, tmp_path, sessions):
    encoders = [open_embedder("default", tmp_path / cache) for cache in ("one", "one", "two")]
    [expected] = {encoder.embed_query(TEXT).tobytes() for encoder in encoders}
    [(session, _)] = sessions
    for encoder in encoders:
        assert session() is not None
        encoder.close()
    gc.collect()
    assert session() is None
    assert encoders[0].embed_query(TEXT).tobytes() == expected


def test_the_weights_are_packed_after_a_few_queries_and_no_vector_changes(hub, tmp_path, sessions):
    encoder = open_embedder("default", tmp_path)
    first, *_ = [encoder.embed_query(TEXT) for _ in range(encoder_module.QUERIES_BEFORE_PACKING)]
    assert [packed for _, packed in sessions] == [False]
    assert min(encoder.embed_query(TEXT) @ first for _ in range(3)) > 0.9999
    assert [packed for _, packed in sessions] == [False, True]


def test_warming_up_starts_the_only_session_that_queries_need(hub, tmp_path, sessions):
    encoder = open_embedder("default", tmp_path)
    encoder.warm_up()
    for _ in range(encoder_module.QUERIES_BEFORE_PACKING + 1):
        encoder.embed_query(TEXT)
    assert [packed for _, packed in sessions] == [True]


def test_a_preloaded_session_answers_the_first_query(hub, tmp_path, sessions):
    encoder_module.preload_default(tmp_path)
    assert (hub.requests, sessions) == ([], [])
    open_embedder("default", tmp_path).close()
    encoder_module.preload_default(tmp_path)
    for thread in threading.enumerate():
        if thread.name == "skillsearch-preload":
            thread.join()
    assert len(sessions) == 1
    open_embedder("default", tmp_path).embed_query(TEXT)
    assert len(sessions) == 1


def test_text_past_the_budget_is_ignored(encoder):
    assert np.array_equal(encoder.embed_query("one " * 60), encoder.embed_query("one " * 60 + "two"))
    assert not np.array_equal(encoder.embed_query("one " * 59 + "one"), encoder.embed_query("one " * 59 + "two"))


def test_queries_at_once_get_the_vectors_that_they_get_alone(hub, tmp_path):
    encoder = open_embedder("default", tmp_path)
    encoder.warm_up()
    texts = [f"{TEXT} {number}" for number in range(40)]
    alone = list(map(encoder.embed_query, texts))
    with ThreadPoolExecutor(8) as pool:
        assert np.allclose(list(pool.map(encoder.embed_query, texts)), alone, atol=1e-6)
