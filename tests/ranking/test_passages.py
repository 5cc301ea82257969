from hypothesis import given
from hypothesis import strategies as st

from skillsearch.ranking.passages import MAX_PASSAGES, SNIPPET_CHARS, passage_bounds, snippet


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
