from pathlib import Path

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from skillsearch.catalog.editing import edit_skill, new_skill, set_keywords
from skillsearch.errors import SkillFileError
from skillsearch.loading.skill_file import parse_skill, read_document

TEXT = st.text() | st.lists(st.sampled_from([*"\"'\\#:-\n\r\t [{|>&*!%@`\x85\u2028", "---", "no", "1", "a"])).map(
    "".join
)


BY_HAND = """---
# Owned by the docs team.
name: notes
Description: >
  Old and
  folded.

license: 'MIT'  # ask first
metadata:
  owner: docs  # not ops
---

Old body.
"""


@given(TEXT, st.lists(TEXT, min_size=1, max_size=3), TEXT)
@example("a: b #c\n---\ncontext: fork", ["x, y"], "---\nname: other\n---")
def test_any_text_is_read_back_by_us_and_by_yaml(description, keywords, body):
    fields = {"name": "007", "description": description, "keywords": keywords, "metadata": {"note": description}}
    data = new_skill(fields, f"Start {body} end".replace("\0", ""))
    document = read_document(data)
    assert document.fields == yaml.safe_load(data.decode().split("---")[1]) == fields
    assert document.body.strip() == f"Start {body} end".replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")
    assert not document.repairs


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_an_edit_keeps_other_fields_and_comments(line_end):
    edited = edit_skill(
        BY_HAND.replace("\n", line_end).encode(), {"description": "New.", "license": "0BSD", "model": "x"}
    )
    expected = BY_HAND.replace(">\n  Old and\n  folded.", "New.").replace("'MIT'", '"0BSD"')
    assert edited.decode() == expected.replace("ops\n", "ops\nmodel: x\n").replace("\n", line_end)


def test_every_odd_file_is_edited_rightly(sample_skills):
    edited = 0
    for path in (sample_skills.parent / "cases").rglob("SKILL.md"):
        try:
            before = read_document(path.read_bytes())
        except SkillFileError:
            continue
        after = read_document(edit_skill(path.read_bytes(), {"description": "New: é"}))
        assert (after.fields, after.body.strip()) == (before.fields | {"description": "New: é"}, before.body.strip())
        edited += 1
    assert edited > 50


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "metadata:\n  keywords: loaf, rye\n"),
        ("metadata:\n    owner: docs  # ask\n", "metadata:\n    owner: docs  # ask\n    keywords: loaf, rye\n"),
        ("metadata:\n  keywords: old\n  draft: true\n", "metadata:\n  keywords: loaf, rye\n  draft: true\n"),
        ("keywords: old\n", "keywords:\n  - loaf\n  - rye\n"),
        ('metadata: {"draft": true}\n', 'metadata: {"draft": true}\nkeywords:\n  - loaf\n  - rye\n'),
    ],
)
def test_keywords_go_where_the_file_has_them_or_under_metadata(before, after):
    def text(fields):
        return f"---\nname: bread\n{fields}---\nKnead.\n".encode()

    assert set_keywords(text(before), ["loaf", "rye"]) == text(after)
    assert parse_skill(set_keywords(text(after), []), Path("bread/SKILL.md")).skill.keywords == ()


@given(st.lists(TEXT.map(str.strip).filter(bool), min_size=1, max_size=3, unique=True))
def test_any_keywords_are_read_back(words):
    data = set_keywords(BY_HAND.encode(), words)
    assert list(parse_skill(data, Path("notes/SKILL.md")).skill.keywords) == words
    assert b"owner: docs  # not ops" in data
