import pytest

from skillsearch.ranking.analyzer import squash, text_terms


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("Reviewing the pull-requests", ["review", "pull", "request"]),
        ("pullRequest", ["pullrequest", "pull", "request"]),
        ("HTTPServer APIs", ["httpserver", "http", "server", "api"]),
        ("PDFs pdfs PRs css aws", ["pdf", "pdf", "pr", "css", "aw"]),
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
