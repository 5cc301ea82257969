import os
import subprocess
import sys

import numpy as np
import pytest
from huggingface_hub import constants

from skillsearch.embedding.factory import open_embedder
from skillsearch.embedding.granite.encoder import default_is_ready
from skillsearch.errors import EmbedderError


def test_a_download_reports_progress_and_prints_nothing(hub, tiny_model, tmp_path, capfd):
    reports = []
    open_embedder("default", tmp_path, lambda *report: reports.append(report)).embed_query("hello")
    size = (tiny_model / "model.safetensors").stat().st_size
    assert reports[-1] == ("download", size, size)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("fault", [None, "newest only"])
def test_a_cached_model_needs_no_request_even_from_a_mirror_with_one_revision(hub, tmp_path, fault):
    hub.fault = fault
    first = open_embedder("default", tmp_path / "one").embed_query("hello")
    hub.requests.clear()
    assert np.array_equal(open_embedder("default", tmp_path / "two").embed_query("hello"), first)
    assert hub.requests == []


def test_without_download_nothing_is_fetched_or_built(hub, tmp_path):
    with pytest.raises(EmbedderError, match="skillsearch index"):
        open_embedder("default", tmp_path, download=False)
    assert hub.requests == []
    assert not default_is_ready(tmp_path)
    open_embedder("default", tmp_path)
    assert default_is_ready(tmp_path)
    assert open_embedder("default", tmp_path, download=False).embed_query("hello").any()


def test_a_refused_connection_is_not_tried_again(point_hub_at, refusing_url, tmp_path, monkeypatch):
    point_hub_at(refusing_url)
    monkeypatch.setattr("time.sleep", lambda _: pytest.fail("it waits to try again"))
    with pytest.raises(EmbedderError, match=r"cannot download.*HF_ENDPOINT"):
        open_embedder("default", tmp_path)


def test_a_process_exits_without_waiting_for_its_download(hub, sample_skills, tmp_path):
    hub.fault = "stall"
    program = (
        "import sys, threading; from skillsearch import SkillsService; started = threading.Event()\n"
        "progress = lambda stage, *_: stage == 'download' and started.set()\n"
        "print(SkillsService(sys.argv[1], progress=progress).load(timeout=0).mode, started.wait(100))"
    )
    settings = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(tmp_path), "HF_HUB_DOWNLOAD_TIMEOUT": "1000"}
    command = [sys.executable, "-c", program, sample_skills]
    assert subprocess.check_output(command, env=os.environ | settings, text=True, timeout=200) == "keyword True\n"


def test_offline_mode_makes_no_request(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(EmbedderError, match="offline"):
        open_embedder("default", tmp_path)
    assert hub.requests == []


def test_other_weights_are_refused_and_the_next_try_works(hub, tmp_path):
    hub.fault = "other weights"
    with pytest.raises(EmbedderError, match="SHA-256"):
        open_embedder("default", tmp_path)
    assert not default_is_ready(tmp_path)
    hub.fault = None
    assert open_embedder("default", tmp_path).embed_query("hello").any()


def test_damaged_weights_in_the_hub_cache_are_downloaded_again(hub, tmp_path):
    expected = open_embedder("default", tmp_path / "one").embed_query("hello")
    [weights] = (tmp_path / "hub").rglob("model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-1] + b"?")
    assert np.array_equal(open_embedder("default", tmp_path / "two").embed_query("hello"), expected)
