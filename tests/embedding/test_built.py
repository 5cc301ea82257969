"""The built default encoder: its budgets, and a cache that is damaged, shared or cannot be written."""

import errno
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from skillsearch.embedding.factory import default_is_ready, open_embedder
from skillsearch.embedding.granite import convert
from skillsearch.embedding.granite import model_cache as built
from skillsearch.embedding.granite.encoder import DefaultEncoder
from skillsearch.errors import EmbedderError, InputError

TEXT = "every kind of byte: ¢ 审 🙂"
DAMAGES = {
    "emptied": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "flipped": lambda data: (np.frombuffer(data, np.uint8) ^ (np.arange(len(data)) % 997 == 500)).tobytes(),
    "zeroed": lambda data: bytes(len(data)),
}
each_file = pytest.mark.parametrize("name", ["*.arrays", "weights.bin", "table.bin"])


def damage(cache, name, how):
    [path] = cache.rglob(name)
    path.write_bytes(DAMAGES[how](path.read_bytes()))


@each_file
@pytest.mark.parametrize("how", DAMAGES)
def test_a_damaged_file_is_rebuilt(hub, tmp_path, name, how):
    expected = open_embedder("default", tmp_path).embed_documents([TEXT] * 6)
    damage(tmp_path, name, how)
    assert np.array_equal(open_embedder("default", tmp_path).embed_documents([TEXT] * 6), expected)
    assert np.array_equal(open_embedder("default", tmp_path, download=False).embed_documents([TEXT] * 6), expected)


@each_file
def test_without_download_damage_is_an_error_and_gone_for_the_next_try(hub, tmp_path, name):
    expected = open_embedder("default", tmp_path).embed_query(TEXT)
    damage(tmp_path, name, "zeroed")
    with pytest.raises(EmbedderError, match="damaged"):
        open_embedder("default", tmp_path, download=False).embed_query(TEXT)
    assert not default_is_ready(tmp_path)
    assert np.array_equal(open_embedder("default", tmp_path).embed_query(TEXT), expected)


def test_a_cache_deleted_after_opening_is_rebuilt(hub, tmp_path):
    encoder = open_embedder("default", tmp_path / "cache")
    shutil.rmtree(tmp_path / "cache")
    assert encoder.embed_query(TEXT).any()


def test_many_openers_build_once_and_repair_once(hub, tmp_path, monkeypatch):
    sources, real = [], convert.convert
    monkeypatch.setattr(convert, "convert", lambda source: sources.append(source) or real(source))

    def crowd():
        with ThreadPoolExecutor(6) as pool:
            return {*pool.map(lambda _: open_embedder("default", tmp_path).embed_query(TEXT).tobytes(), range(6))}

    [vector] = crowd()
    assert len(sources) == 1
    damage(tmp_path, "weights.bin", "flipped")
    assert crowd() == {vector}
    assert len(sources) == 2


@pytest.mark.parametrize("fault", ["full", "not a folder"])
def test_works_from_memory_when_the_cache_cannot_be_written(hub, tmp_path, monkeypatch, caplog, fault):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    expected = open_embedder("default", tmp_path / "good").embed_query(TEXT)
    if fault == "full":
        monkeypatch.setattr(built, "publish_arrays", fail)
    else:
        (tmp_path / "bad").touch()
    assert np.array_equal(open_embedder("default", tmp_path / "bad").embed_query(TEXT), expected)
    assert "Cannot store the model" in caplog.text
    assert list((tmp_path / "bad").rglob("*.bin")) == []


def test_text_past_the_budget_is_ignored(encoder, model_cache):
    short = DefaultEncoder(model_cache, query_tokens=7)
    assert np.array_equal(short.embed_query("one two three four"), encoder.embed_query("one two three"))
    assert short.fingerprint != encoder.fingerprint != DefaultEncoder(model_cache, query_prompt="").fingerprint
    with pytest.raises(InputError, match="3 to 512"):
        DefaultEncoder(model_cache, document_tokens=513)


def test_a_closed_encoder_starts_again(encoder):
    expected = encoder.embed_query(TEXT)
    encoder.close()
    assert np.array_equal(encoder.embed_query(TEXT), expected)
