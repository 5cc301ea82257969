"""What every embedder does."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

from skillsearch.embedding.factory import check_spec, open_embedder
from skillsearch.errors import InputError

SPECS = ["default", "sentence-transformers:all-MiniLM-L6-v2", "sentence-transformers:intfloat/e5-small-v2", "openai:m"]
TEXTS = [
    "Review a pull request for bugs and style",
    "Find why a database query is slow",
    "Bake sourdough bread at home. " * 40,
    "慢查询怎么排查",
    "x",
    "Write release notes from the git history",
]

open_once = cache(open_embedder)


@pytest.fixture(params=SPECS)
def embedder(request, model_cache, endpoint):
    remote = request.param.startswith("openai")
    embedder = (open_embedder if remote else open_once)(request.param, model_cache)
    yield embedder
    if remote:
        embedder.close()


def test_gives_one_float32_row_for_each_text(embedder):
    documents = embedder.embed_documents(TEXTS)
    query = embedder.embed_query("slow query")
    assert documents.dtype == query.dtype == np.float32
    assert documents.shape == (len(TEXTS), *query.shape)
    assert embedder.embed_documents([]).shape[0] == 0


@pytest.mark.parametrize(("query", "best"), [("review my pull request", 0), ("the database is slow", 1)])
def test_a_query_is_nearest_to_its_document(embedder, query, best):
    documents = embedder.embed_documents(TEXTS)
    assert np.argmax(documents @ embedder.embed_query(query) / np.linalg.norm(documents, axis=1)) == best


def test_a_row_does_not_depend_on_its_batch(embedder):
    alone = np.concatenate([embedder.embed_documents([text]) for text in TEXTS])
    np.testing.assert_allclose(embedder.embed_documents(TEXTS), alone, atol=1e-5)


@pytest.mark.parametrize("text", ["", " \n", "\0", "a\ud800b", "🙂" * 100_000, "word " * 1_000_000], ids=len)
def test_any_text_gets_a_vector(embedder, text):
    for vector in (embedder.embed_query(text), embedder.embed_documents([text])[0]):
        assert np.isfinite(vector).all()
        assert vector.any()


def test_threads_get_the_same_vectors(embedder):
    with ThreadPoolExecutor(4) as pool:
        documents = pool.submit(embedder.embed_documents, TEXTS)
        queries = list(pool.map(embedder.embed_query, TEXTS))
    np.testing.assert_allclose(queries, [embedder.embed_query(text) for text in TEXTS], atol=1e-5)
    np.testing.assert_allclose(documents.result(), embedder.embed_documents(TEXTS), atol=1e-5)


def test_fingerprints_differ(model_cache, endpoint):
    assert len({open_once(spec, model_cache).fingerprint for spec in SPECS}) == len(SPECS)


@pytest.mark.parametrize("spec", ["", "Default", "default:x", "openai", "openai: ", "sentence-transformers:", "a:b"])
def test_a_malformed_name_is_refused(spec):
    with pytest.raises(InputError, match="openai:<model>"):
        check_spec(spec)
