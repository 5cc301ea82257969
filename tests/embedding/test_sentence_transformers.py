import shutil
import sys

import numpy as np
import pytest
from huggingface_hub import get_session
from sentence_transformers import SentenceTransformer

from skillsearch.embedding.base import prompts_by_name
from skillsearch.embedding.factory import open_embedder
from skillsearch.errors import EmbedderError, MissingExtraError

TEXT = "why is the database slow?"


@pytest.fixture
def hub_requests():
    requests = []
    hooks = get_session().event_hooks["request"]
    hooks.append(requests.append)
    yield requests
    hooks.remove(requests.append)


def open_model(model):
    return open_embedder(f"sentence-transformers:{model}", None)


@pytest.mark.parametrize(
    ("model", "query", "document"),
    [("sentence-transformers/all-MiniLM-L6-v2", "", ""), ("intfloat/e5-small-v2", "query: ", "passage: ")],
)
def test_a_hub_model_gets_the_prompts_it_was_trained_with(model, query, document):
    ours = open_model(model)
    original = SentenceTransformer(model)
    np.testing.assert_allclose(ours.embed_query(TEXT), original.encode(query + TEXT), atol=1e-5)
    np.testing.assert_allclose(ours.embed_documents([TEXT])[0], original.encode(document + TEXT), atol=1e-5)


@pytest.mark.parametrize("model", ["intfloat/multilingual-e5-large-instruct", "e5-mistral-7b", "acme/force5-base"])
def test_other_models_get_no_guessed_prompts(model):
    assert prompts_by_name(model) == ("", "")


def test_a_folders_declared_prompts_are_used(tiny_model, tmp_path):
    original = SentenceTransformer(str(tiny_model), prompts={"query": "Q: ", "passage": "P: "}).float()
    original.save(str(tmp_path / "e5-small"), create_model_card=False)
    ours = open_model(tmp_path / "e5-small")
    np.testing.assert_allclose(ours.embed_query(TEXT), original.encode("Q: " + TEXT), atol=1e-4)
    np.testing.assert_allclose(ours.embed_documents([TEXT])[0], original.encode("P: " + TEXT), atol=1e-4)
    assert ours.fingerprint != open_model(tiny_model).fingerprint


def test_the_fingerprint_follows_the_weights_and_not_the_folder(tiny_model, tmp_path):
    copy = shutil.copytree(tiny_model, tmp_path / "copy")
    before = open_model(copy).fingerprint
    assert before == open_model(tiny_model).fingerprint
    weights = copy / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-2] + b"\0\0")
    assert open_model(copy).fingerprint != before


def test_a_folder_that_holds_no_model_is_named(tmp_path):
    with pytest.raises(EmbedderError, match="cannot load the model"):
        open_model(tmp_path)
    with pytest.raises(EmbedderError, match="no model folder"):
        open_model(tmp_path / "absent")


def test_a_cached_model_needs_no_request(hub_requests):
    before = open_model("all-MiniLM-L6-v2").fingerprint
    hub_requests.clear()
    assert open_model("all-MiniLM-L6-v2").fingerprint == before
    assert hub_requests == []


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(MissingExtraError, match=r"\.\[sentence-transformers\]"):
        open_model("any")
