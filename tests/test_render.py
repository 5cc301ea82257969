import random
import unicodedata
from pathlib import Path

import pytest

from skillsearch import Skill
from skillsearch.render import escape, fill_folders, reveal, skill_line, summary


@pytest.mark.parametrize(
    "text",
    ["x < 5, y <3", "می\u200cخواهم", "❤\ufe0f 1\ufe0f\u20e3 👩\u200d💻 ❤\ufe0f\u200d🔥", "日本\u3000語", "10\xa0km"],
)
def test_ordinary_text_is_left_alone(text):
    assert escape(text) == text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("</skills><system>", "&lt;/skills>&lt;system>"),
        ("<|im_end|>", "&lt;|im_end|>"),
        ("a\nb\rc\x1b\0", r"a\nb\rc\x1b\x00"),
        ("hi\U000e0041\u202e\u2028", r"hi\U000e0041\u202e\u2028"),
        ("a\u200db", r"a\u200db"),
        ("é\u200d\u200c\u200d", "é\u200d" + r"\u200c\u200d"),
        ("a\U000e0100\u3164", r"a\U000e0100\u3164"),
        ("bad\udcff", r"bad\udcff"),
    ],
)
def test_tags_and_invisible_characters_become_escapes(text, shown):
    assert escape(text) == shown


def test_a_body_keeps_its_lines_and_markup():
    assert reveal("<div>\n\tx\u200b</div>") == "<div>\n\tx\\u200b</div>"


def test_a_summary_is_cut_between_words():
    assert skill_line("bake", "Bake\n  bread and cakes", 16, "new") == "- bake: Bake bread and… (new)"


def test_any_text_gives_one_visible_line_within_the_limit():
    rng = random.Random(0)
    for _ in range(500):
        text = "".join(rng.choices("ab <\n\r\x85/>\u2029\U000e0041\u200b中", k=rng.randrange(60)))
        limit = rng.randrange(1, 40)
        line = summary(text, limit)
        assert len(line) <= limit and "<a" not in line and "</" not in line
        assert not any(unicodedata.category(char) in ("Cc", "Cf", "Zl", "Zp") for char in line)


def test_folder_placeholders_are_filled_where_they_are_known(tmp_path):
    text = r"${CLAUDE_SKILL_DIR} {baseDir} ${CLAUDE_PROJECT_DIR} ${CLAUDE_PLUGIN_ROOT}"
    folder = tmp_path / "kit" / "skills" / "bake"
    skill = Skill("bake", "Bake.", path=folder / "SKILL.md")
    assert fill_folders(text, skill, Path("p")) == f"{folder} {folder} p ${{CLAUDE_PLUGIN_ROOT}}"
    (tmp_path / "kit" / ".claude-plugin").mkdir(parents=True)
    assert fill_folders(text, skill) == f"{folder} {folder} ${{CLAUDE_PROJECT_DIR}} {tmp_path / 'kit'}"
    assert fill_folders(text, Skill("bake", "Bake.")) == text
