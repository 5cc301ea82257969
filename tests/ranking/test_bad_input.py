"""Empty catalogs, and queries that could crash, grow a cache or take quadratic time."""

import random
import tracemalloc
import unicodedata

import pytest

from skillsearch import SkillsService
from skillsearch.ranking import analyzer

QUERIES = ["kubernetes", "review code", "kuberntes pod", "code-reveiw", "慢查询", "the", "`x`", "a b c d e f g h"]


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize("embedder", ["default", None])
def test_an_empty_catalog_finds_nothing(tmp_path, model_cache, embedder, query):
    with SkillsService(tmp_path, model_cache, embedder) as service:
        assert service.skill_search(query, min_score=0)["results"] == []
        assert service.offer(query, min_score=0)["results"] == []


@pytest.mark.parametrize("query", [query for query in QUERIES if query != "the"])
def test_a_catalog_without_any_term_finds_nothing(keyword_service, tmp_path, write_skill, query):
    write_skill(tmp_path / "skills", "the", "It is.", "")
    assert keyword_service.skill_search(query)["results"] == []


def test_a_typo_is_corrected_as_a_whole_word(keyword_service, tmp_path, write_skill):
    write_skill(tmp_path / "skills", "shipping", "Plan a rollback or a rollbackers2.")
    (hit,) = keyword_service.skill_search("rollbac rollbackers2", explain=True)["results"]
    assert hit["explain"]["query_words"] == ["rollback", "rollbackers2"]


@pytest.mark.parametrize("first", [0x4E00, 0x0E01, 0xAC00, 0x0430, 0x61])
def test_long_words_do_not_stay_in_memory(keyword_service, tmp_path, write_skill, first):
    write_skill(tmp_path / "skills", "review", "代码审查")
    letters = [chr(first + offset) for offset in range(26)]
    chance = random.Random(0)
    keyword_service.skill_search("代码审查")
    tracemalloc.start()
    try:
        for _ in range(30):
            keyword_service.skill_search("".join(chance.choices(letters, k=1000)))
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 500_000


@pytest.mark.parametrize("marks", ["\u0301\u0316", "\uff9e\u0301", "\u0f73"])
def test_a_run_of_combining_marks_is_never_normalized_whole(keyword_service, tmp_path, write_skill, monkeypatch, marks):
    sizes = []
    original = unicodedata.normalize
    text = "a" + marks * 5000
    monkeypatch.setattr(unicodedata, "normalize", lambda form, text: sizes.append(len(text)) or original(form, text))
    write_skill(tmp_path / "skills", "review", body=text)
    keyword_service.skill_search(text)
    analyzer.squash(text)
    assert 0 < max(sizes) <= analyzer.NORMALIZE_CHARS
