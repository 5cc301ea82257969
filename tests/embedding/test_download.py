import shutil
import time

import numpy as np
import pytest
from huggingface_hub import constants

from skillsearch.embedding import hub as hub_module
from skillsearch.embedding.factory import default_is_ready, open_embedder
from skillsearch.errors import EmbedderError

each_kind = pytest.mark.parametrize("spec", ["default", "sentence-transformers:owner/tiny"])


def downloaded_weights(tmp_path):
    return list((tmp_path / "hub").rglob("model.safetensors"))


@each_kind
def test_a_download_reports_progress_and_prints_nothing(hub, tiny_model, tmp_path, capfd, spec):
    reports = []
    open_embedder(spec, tmp_path, lambda *report: reports.append(report)).embed_query("hello")
    size = (tiny_model / "model.safetensors").stat().st_size
    assert reports[-1] == ("download", size, size)
    assert capfd.readouterr() == ("", "")


@each_kind
def test_a_cached_model_needs_no_request(hub, tmp_path, spec):
    first = open_embedder(spec, tmp_path / "one")
    hub.requests.clear()
    second = open_embedder(spec, tmp_path / "two")
    assert np.array_equal(first.embed_query("hello"), second.embed_query("hello"))
    assert first.fingerprint == second.fingerprint
    assert hub.requests == []


def test_without_download_nothing_is_fetched_or_built(hub, tmp_path):
    with pytest.raises(EmbedderError, match="skillsearch index"):
        open_embedder("default", tmp_path, download=False)
    assert hub.requests == []
    assert not default_is_ready(tmp_path)
    open_embedder("default", tmp_path)
    assert default_is_ready(tmp_path)
    assert open_embedder("default", tmp_path, download=False).embed_query("hello").any()


@each_kind
def test_a_refused_connection_fails_at_once(point_hub_at, refusing_url, tmp_path, spec):
    point_hub_at(refusing_url)
    started = time.monotonic()
    with pytest.raises(EmbedderError, match=r"cannot download.*HF_ENDPOINT"):
        open_embedder(spec, tmp_path)
    assert time.monotonic() - started < 10


def test_offline_mode_makes_no_request(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(EmbedderError, match="offline"):
        open_embedder("default", tmp_path)
    assert hub.requests == []


@each_kind
@pytest.mark.parametrize("fault", ["silence", "stall", "trickle", "hang-up", "noise"])
def test_a_bad_download_is_an_error_and_the_next_try_works(hub, tmp_path, monkeypatch, spec, fault):
    hub.fault = fault
    with monkeypatch.context() as patch, pytest.raises(EmbedderError):
        patch.setattr(hub_module, "STALL_LIMIT_S", 0.5)
        open_embedder(spec, tmp_path)
    assert downloaded_weights(tmp_path) == []
    hub.fault = "no ranges" if fault == "trickle" else None
    assert open_embedder(spec, tmp_path).embed_query("hello").any()


def test_an_interrupted_download_resumes(hub, tiny_model, tmp_path):
    hub.fault = "hang-up"
    with pytest.raises(EmbedderError):
        open_embedder("default", tmp_path)
    hub.fault = None
    hub.requests.clear()
    open_embedder("default", tmp_path)
    half = (tiny_model / "model.safetensors").stat().st_size // 2
    assert [wanted for _, wanted in hub.requests] == [f"bytes={half - 1}-"]


def test_a_mirror_may_hold_only_the_newest_revision(hub, tmp_path):
    hub.fault = "newest only"
    assert open_embedder("default", tmp_path).embed_query("hello").any()


def test_damaged_weights_in_the_hub_cache_are_downloaded_again(hub, tmp_path):
    expected = open_embedder("default", tmp_path / "one").embed_query("hello")
    [weights] = downloaded_weights(tmp_path)
    weights.write_bytes(weights.read_bytes()[:-1] + b"?")
    assert np.array_equal(open_embedder("default", tmp_path / "two").embed_query("hello"), expected)


def test_a_repair_never_downloads_during_a_query(hub, tmp_path):
    encoder = open_embedder("default", tmp_path)
    shutil.rmtree(tmp_path / "hub")
    next(tmp_path.rglob("weights.bin")).unlink()
    hub.requests.clear()
    with pytest.raises(EmbedderError, match="skillsearch index"):
        encoder.embed_query("hello")
    assert hub.requests == []
    assert open_embedder("default", tmp_path).embed_query("hello").any()


def test_a_listed_file_cannot_leave_the_models_folder(hub):
    with pytest.raises(EmbedderError, match="leads out"):
        hub_module.fetch_file("owner/tiny", "a" * 40, "../../../config.json", print)
    assert hub.requests == []
