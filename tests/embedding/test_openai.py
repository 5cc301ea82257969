import traceback
from contextlib import closing

import numpy as np
import pytest

from skillsearch.embedding import openai as endpoint_module
from skillsearch.embedding.factory import open_embedder
from skillsearch.errors import EmbedderError
from tests.embedding.servers import count_words

TEXTS = [f"text number {number}" for number in range(70)]


@pytest.fixture
def embedder(endpoint):
    with closing(open_embedder("openai:model:latest", None)) as embedder:
        yield embedder


def test_sends_batches_and_keeps_their_order(endpoint, embedder):
    assert endpoint.requests == []
    assert np.array_equal(embedder.embed_documents(TEXTS), [count_words(text) for text in TEXTS])
    assert [(request["model"], len(request["input"])) for request in endpoint.requests] == [
        ("model:latest", size) for size in (32, 32, 6)
    ]


@pytest.mark.parametrize("status", [400, 413, 500])  # llama.cpp answers 500
def test_fits_a_servers_limits_and_cuts_only_the_text_that_is_too_long(endpoint, embedder, status):
    endpoint.max_texts = 5
    endpoint.max_chars = 500
    endpoint.refusal = status
    texts = [*TEXTS[:20], "long " * 400, "fits " * 90]
    vectors = embedder.embed_documents(texts)
    assert np.array_equal(vectors, [count_words(text[:500]) for text in texts])
    sent = [tuple(request["input"]) for request in endpoint.requests]
    assert len(set(sent)) == len(sent)


@pytest.mark.parametrize("status", [429, 500, 503])
def test_retries_a_passing_failure(endpoint, embedder, status):
    endpoint.script = [(status, {"error": "context deadline exceeded: it took too long"})] * 2
    assert np.array_equal(embedder.embed_query("hello " * 50), count_words("hello " * 50))


@pytest.mark.parametrize(
    "answer",
    [
        (500, {}),
        (404, {"error": {"message": "no such model"}}),
        (400, {}),
        (200, "a web page"),
        (200, {}),
        (200, {"data": [{"index": 0, "embedding": [1]}]}),
        *(
            (200, {"data": [{"index": 0, "embedding": [1]}, {"index": 1, "embedding": bad}]})
            for bad in ([], [None], "x")
        ),
    ],
)
def test_a_lasting_failure_or_a_bad_answer_names_what_to_check(endpoint, embedder, answer):
    endpoint.script = [answer] * 10
    with pytest.raises(EmbedderError, match="OPENAI_BASE_URL"):
        embedder.embed_documents(TEXTS[:2])
    assert len(endpoint.requests) <= 3


def test_a_silent_server_times_out(endpoint, embedder, monkeypatch):
    monkeypatch.setattr(endpoint_module, "QUERY_TIMEOUT_S", 0.1)
    monkeypatch.setattr(endpoint_module, "RETRIES", 0)
    endpoint.script = ["silence"]
    with pytest.raises(EmbedderError, match="timed out"):
        embedder.embed_query("hello")


def test_sends_an_e5_models_prompts(endpoint):
    with closing(open_embedder("openai:intfloat/e5-small-v2", None)) as embedder:
        embedder.embed_query("a")
        embedder.embed_documents(["b"])
    assert [request["input"] for request in endpoint.requests] == [["query: a"], ["passage: b"]]


def test_the_fingerprint_follows_the_endpoint_and_model_and_no_secret_shows(endpoint, monkeypatch):
    def fingerprint(model, url):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        return open_embedder(f"openai:{model}", None).fingerprint

    plain = fingerprint("a", f"{endpoint.url}/v1")
    assert plain not in (fingerprint("b", f"{endpoint.url}/v1"), fingerprint("a", f"{endpoint.url}/v2"))
    monkeypatch.setenv("OPENAI_API_KEY", "hidden-key")
    assert fingerprint("a", endpoint.url.replace("//", "//user:hidden-word@") + "/v1/") == plain

    endpoint.script = [(401, {"error": {"message": "wrong key: hidden-key"}})]
    with closing(open_embedder("openai:a", None)) as embedder, pytest.raises(EmbedderError, match="401") as caught:
        embedder.embed_query("hello")
    assert "hidden" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("url", ["", "localhost:11434", "http://", "http://localhost:port"])
def test_needs_a_key_or_an_address(monkeypatch, url):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    with pytest.raises(EmbedderError, match="OPENAI_BASE_URL"):
        open_embedder("openai:model", None)
