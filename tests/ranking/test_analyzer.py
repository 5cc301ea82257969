import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rank_bm25 import BM25Okapi

from skillsearch.ranking import bm25
from skillsearch.ranking.analyzer import squash, text_terms
from skillsearch.ranking.passages import MAX_PASSAGES, SNIPPET_CHARS, passage_bounds, snippet
from skillsearch.ranking.query import parse_query, prose


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("Reviewing the pull-requests", ["review", "pull", "request"]),
        ("pullRequest", ["pullrequest", "pull", "request"]),
        ("HTTPServer APIs", ["httpserver", "http", "server", "api"]),
        ("C++ or C# or C", ["c++", "c#", "c"]),
        ("慢查询排查", ["慢查", "查询", "询排", "排查"]),
        ("用Redis缓存", ["用", "redi", "缓存"]),
        ("코드리뷰 ﾃｽﾄ", ["코드", "드리", "리뷰", "テス", "スト"]),
        ("Café CAFE\u0301 ｃａｆｅ", ["cafe"] * 3),
        ("Обзор—КОДА", ["обзор", "кода"]),
        ("user’s “guide”", ["user", "guid"]),
        ("a" * 41, []),
    ],
)
def test_terms(text, terms):
    assert text_terms(text) == terms


def test_a_name_is_the_same_however_it_is_typed():
    assert {squash(name) for name in ("pull-request", "pullRequest", "Pull Request", "pull_request")} == {"pullrequest"}


def test_code_in_a_query_counts_for_less():
    text = "document this\n```go\nmutex.Lock()\n```\nfunction"
    emphasis = {term.text: term.emphasis for term in parse_query(text).terms}
    assert emphasis["function"] > 3 * emphasis["mutex"]
    assert prose(text).split() == ["document", "this", "function"]


def test_plain_bm25_agrees_with_rank_bm25(sample_skills):
    documents = [text_terms(path.read_text("utf-8")) for path in sorted(sample_skills.glob("*/SKILL.md"))]
    oracle = BM25Okapi(documents, k1=1.5, b=0.75)
    lengths = np.array([len(document) for document in documents], float)
    plain = bm25.Field(weight=1, b=0.75, typical_length=lengths.mean())
    query = text_terms("review a slow query in production, then roll back the release")
    ours = np.zeros(len(documents))
    for term in query:
        counts = np.array([document.count(term) for document in documents], float)
        holders = np.count_nonzero(counts)
        # Its idf goes negative for a common term; ours is Lucene's, which adds one inside the logarithm.
        oracle.idf[term] = np.log(1 + (len(documents) - holders + 0.5) / (holders + 0.5))
        ours += bm25.idf(holders, len(documents)) * bm25.saturate(plain.frequency(counts, lengths), 1.5)
    assert ours.max() > 0
    np.testing.assert_allclose(ours * (1.5 + 1), oracle.get_scores(query))


@given(st.lists(st.sampled_from(["word ", "é" * 90, "\n", "\n\n", "查询" * 200, "x" * 999]), max_size=200).map("".join))
def test_passages_cover_the_body_and_never_split_a_character(text):
    body = text.encode()
    bounds = passage_bounds(body)
    assert len(bounds) <= MAX_PASSAGES + 1
    assert "".join(body[start:end].decode() for start, end in zip(bounds, bounds[1:], strict=False)) == text  # noqa: RUF007


@given(st.text(max_size=900), st.lists(st.text(min_size=1, max_size=3), max_size=3))
def test_a_snippet_is_a_short_piece_of_its_passage(passage, terms):
    shown = snippet(passage, terms)
    assert shown in passage
    assert len(shown) <= SNIPPET_CHARS


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("¡Quiero «una» receta para la cena!", "receta cena"),
        ("¿Qué receta hay para la cena?", "receta cena"),
        ("„Ich möchte ein Rezept“", "Rezept"),
        ("l’image de\u00a0la page", "image page"),
        ("ein Rezept fu\u0308r mich", "Rezept"),
    ],
)
def test_stop_words_are_dropped_beside_any_punctuation(typed, plain):
    assert [term.text for term in parse_query(typed).terms] == text_terms(plain)
