"""The default encoder against sentence-transformers on the same merged weights.

The int8 kernels of two processors give cosines about 0.005 apart, so each limit leaves more room than that.
"""

import hashlib

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sentence_transformers import SentenceTransformer
from transformers import AutoModel, AutoTokenizer

from skillsearch._util.arrays import open_arrays
from skillsearch.embedding.factory import open_embedder
from skillsearch.embedding.granite import build
from skillsearch.embedding.granite.pinned import ADAPTER, ADAPTER_DIGEST, BUILD, DOCUMENT_TOKENS, MODEL, QUERY_TOKENS
from skillsearch.embedding.granite.tokenizer import Tokenizer
from training.model import merge_adapter

QUERIES = [
    "how should I review a pull request?",
    "I'M sure they'll fix parseHTTPResponse() in v12.3456\r\n\r\n\tby   Friday",
    "慢查询怎么排查",
    "本番環境で障害が起きたときの手順を教えて",
    "배포가 실패했어요",
    "¿Cómo recupero una rama borrada?",
    "Warum stürzt die Datenbankverbindungsverwaltung ab?",
    "Как откатить последний коммит?",
    "كيف أراجع هذا الكود؟",
    "डेटाबेस धीमा क्यों है?",
    "ทำไมเซิร์ฟเวอร์ถึงช้า",
    "pdf",
    "yes do that",
    "ship it 🚀👩‍💻 <|end|> [MASK]",
]
PIECES = ["<|end|>", "<|reserved_200030|>", "<|other|>", "[MASK]", "'s", "'LL", " ", "\n", "\r\n", "_", "/", "é", "the"]


@pytest.fixture(scope="module")
def original():
    model = SentenceTransformer(MODEL, device="cpu", model_kwargs={"dtype": "float32"})
    merge_adapter(model[0].auto_model, ADAPTER)
    return model


@pytest.fixture(scope="module")
def documents(sample_skills):
    return [path.read_text(encoding="utf-8") for path in sorted(sample_skills.glob("*/SKILL.md"))]


@pytest.fixture(scope="module")
def tokenizer(encoder, model_cache):
    file = open_arrays(model_cache / "encoder" / f"v{BUILD}", BUILD)
    return Tokenizer(file.arrays, file.meta)


def original_ids(original, text):
    return original.tokenizer(text, add_special_tokens=False)["input_ids"]


def test_the_fingerprint_follows_the_adapter():
    assert hashlib.sha256(ADAPTER.read_bytes()).hexdigest().startswith(ADAPTER_DIGEST)


def test_token_ids_are_identical(tokenizer, original, documents):
    for text in [*QUERIES, *documents, "e\u0301<|reserved_200030|>", "a\0b"]:
        assert list(tokenizer.ids(text)) == original_ids(original, text)


@settings(max_examples=500)
@given(
    st.lists(
        st.sampled_from(PIECES) | st.text(st.characters(codec="ascii")) | st.text(st.sampled_from("".join(QUERIES)))
    )
)
def test_token_ids_are_identical_for_any_mixture(tokenizer, original, pieces):
    assert list(tokenizer.ids("".join(pieces))) == original_ids(original, "".join(pieces))


def test_queries_agree(encoder, original):
    original.max_seq_length = QUERY_TOKENS
    cosines = [encoder.embed_query(text) @ original.encode(f"Task: {text}") for text in QUERIES]
    assert np.mean(cosines) > 0.985
    assert min(cosines) > 0.96


def test_documents_agree_in_a_batch_and_are_exactly_those_made_alone(encoder, original, documents):
    original.max_seq_length = DOCUMENT_TOKENS
    texts = documents + QUERIES
    ours = encoder.embed_documents(texts)
    cosines = (ours * original.encode(texts)).sum(axis=1)
    assert cosines.mean() > 0.988
    assert cosines.min() > 0.97
    assert np.array_equal(ours, [encoder.embed_documents([text])[0] for text in texts])


@pytest.fixture
def tiny_original(tiny_model, tiny_adapter):
    model = merge_adapter(AutoModel.from_pretrained(tiny_model).float(), tiny_adapter)

    def embed(text, budget):
        tokens = AutoTokenizer.from_pretrained(tiny_model)(text, truncation=True, max_length=budget).input_ids
        with torch.no_grad():
            vector = model(torch.tensor([tokens])).last_hidden_state[0, 0].numpy()
        return vector / np.linalg.norm(vector)

    return embed


@pytest.mark.parametrize("text", ["", "short", "longer than the local window " * 3, "代码审查 " * 30])
def test_the_graphs_agree_on_a_tiny_random_model(hub, tiny_original, tmp_path, monkeypatch, text):
    monkeypatch.setattr(build, "SAMPLE_QUERIES", [text])  # so that the fixed keys and values are this query's own
    encoder = open_embedder("default", tmp_path)
    assert encoder.embed_documents([text])[0] @ tiny_original(text, DOCUMENT_TOKENS) > 0.99
    assert encoder.embed_query(text) @ tiny_original(f"Task: {text}", QUERY_TOKENS) > 0.99
