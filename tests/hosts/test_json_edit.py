import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillsearch.hosts.json_edit import edit_json, parse_json

TEXT = st.text('a/*,:]}"\\é')
VALUES = st.recursive(
    st.none() | st.integers(2, 9) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)
OBJECTS = st.dictionaries(TEXT, VALUES, max_size=4)
INDENTS = st.sampled_from([None, 0, 2, "\t"])


@given(OBJECTS, OBJECTS, INDENTS)
def test_any_object_can_become_any_other(before, after, indent):
    text = json.dumps(before, indent=indent).replace("\n", " // why, ]\n")
    assert parse_json(edit_json(text, before, after), allow_comments=True) == after


@given(OBJECTS, st.lists(VALUES, max_size=3), VALUES, INDENTS)
def test_removing_what_was_added_gives_back_the_text(others, items, added, indent):
    before = {"list": items, **others}
    after = {**before, "list": [*items, {"ours": added}], "new": added}
    text = json.dumps(before, indent=indent)
    assert edit_json(edit_json(text, before, after), after, before) == text


@pytest.mark.parametrize(
    "text",
    [
        '{\n  "a": 1, // one\n  "ours": 2, /* two */\n  "b": 1.50 // three\n}',
        '{ // one\n"ours": 2 /* two */, "a": 1, "b": 1.50, // three\n}',
        '{"a": 1, "b": 1.50, /* two */ // one\n "ours": 2} // three',
    ],
)
def test_comments_and_spelling_outlast_a_removal(text):
    edited = edit_json(text, parse_json(text, allow_comments=True), {"a": 1, "b": 1.5})
    assert all(part in edited for part in ("// one", "/* two */", "// three", "1.50")) and "ours" not in edited
