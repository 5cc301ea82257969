import codecs
import hashlib
import json
import time
from contextlib import suppress
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from skillsearch.errors import SkillFileError
from skillsearch.loading.skill_file import parse_skill

PATH = Path("folder/SKILL.md")


def skill_with(fields, body="Body."):
    return parse_skill(f"---\n{fields}\n---\n\n{body}\n".encode(), PATH).skill


def test_every_field():
    data = b"""---
name: " a "
description: >
  Text.
when_to_use: Often.
keywords: one, "two, three", f(a, b)
tags: [one, four]
metadata:
  version: 1.10
  triggers:
    files: ['*.ts']
    keywords: [five]
  requires_tools: Read, Bash(git add *) Grep
---

    Indented body.
"""
    skill, revision, warnings = parse_skill(data, PATH, "user")
    assert (skill.name, skill.description, skill.when_to_use) == ("a", "Text.", "Often.")
    assert skill.keywords == ("one", "two, three", "f(a, b)", "four", "five")
    assert skill.requires_tools == ("Read", "Bash(git add *)", "Grep")
    assert (skill.version, skill.scope, skill.body, skill.path) == ("1.10", "user", "    Indented body.", PATH)
    assert skill.digest == revision == hashlib.sha256(data).hexdigest()
    assert (skill.hidden, skill.fork, warnings) == (False, False, [])


@pytest.mark.parametrize(
    ("fields", "hidden"),
    [
        *((f"disable-model-invocation: {word}", True) for word in ["true", "YES", "On", "1", "'true' # why", "ture"]),
        *((f"disable-model-invocation: {word}", False) for word in ["false", "No", "off", "0", ""]),
        ("disable_model_invocation: true", True),
        ("disableModelInvocation: true", True),
        ("disable-model-invocation: true\ndisable-model-invocation: false", True),
        ("description: Text\n disable-model-invocation: true", True),
        ("description: Text. disable-model-invocation: true", True),
        ("description: Text\ndisable-model-invocation = true", True),
        ('description: "Open\ndisable-model-invocation: true\nsize: 5"', True),
        ("description: |\n  Explains\n  disable-model-invocation: true", False),
        ("description: a: b\n# disable-model-invocation: true", False),
        ("description: a: b\ndisable-model-invocation: false # not: true", False),
        ("description: Explains disable-model-invocation: true and more", False),
        ("user-invocable: false", False),
    ],
)
def test_hidden(fields, hidden):
    assert skill_with(fields).hidden is hidden


def test_the_flag_holds_in_frontmatter_that_was_not_made_out():
    assert parse_skill(b"+++\ndisable-model-invocation = true\n+++\nBody.", PATH).skill.hidden
    assert not parse_skill(b"An example:\n```\ndisable-model-invocation: true\n```", PATH).skill.hidden


@pytest.mark.parametrize("name", ["../x", "/x", "a/b", "a\\b", "..", '"a\\nb"', '"\\e[2J"', "[a]", "x" * 300, "''"])
def test_an_unusable_name_gives_way_to_the_folder(name):
    assert skill_with(f"name: {name}").name == "folder"


@pytest.mark.parametrize(
    ("fields", "body", "description"),
    [
        ("description: [TODO: write this]", "", "[TODO: write this]"),
        ("description:\n  Use when: asked\nname: a", "", "Use when: asked"),
        ("description: ' '", "<!-- a\nb -->\n***\n## First line\nSecond", "First line"),
        ("name: a", "", ""),
    ],
)
def test_descriptions_that_are_no_text(fields, body, description):
    assert skill_with(fields, body).description == description


SAMPLES = {
    "cp1252": "Prüfe die Größe – “crème brûlée” für 5 €.",
    "cp1250": "Sprawdź połączenie z bazą danych i wyślij raport.",
    "cp1251": "Проверить код перед слиянием.",
    "gb18030": "排查数据库的慢查询。",
    "cp932": "コードを確認して報告する。",
    "cp949": "코드를 검토하고 보고합니다.",
}


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("page", "description"), SAMPLES.items())
def test_any_way_of_saving_gives_the_same_skill(page, description, newline):
    text = f"---\nname: a\ndescription: >\n  {description}\ntags:\n  - b\n---\n\n" + "Follow the steps.\n" * 300
    clean = parse_skill(text.encode(), PATH).skill
    text = text.replace("\n", newline)
    saved = [text.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", page)]
    for data in (codecs.BOM_UTF16_BE + text.encode("utf-16-be"), *saved):
        skill, _, warnings = parse_skill(data, PATH)
        assert replace(skill, digest=clean.digest) == clean
        assert [page in warning.message for warning in warnings] == [True] * (data is saved[-1])


def test_terminal_codes_do_not_make_a_skill_binary():
    assert skill_with("description: \x1b[31mred\x1b[0m\a").description == "\x1b[31mred\x1b[0m\a"


@pytest.mark.parametrize(("data", "cause"), [(b"", "empty"), (b" \n", "empty"), (b"\x89PNG\r\n\x1a\n\0\0", "binary")])
def test_unusable_content(data, cause):
    with pytest.raises(SkillFileError, match=cause):
        parse_skill(data, PATH)


FRAGMENTS = [
    "---\n",
    "name: ",
    "description: ",
    "metadata:",
    "\n",
    "\n  ",
    "- ",
    "? ",
    "\\ud800",
    *"a\t'\"[]{},:#|>&*!",
]


@settings(max_examples=800)
@given(st.binary() | st.lists(st.sampled_from(FRAGMENTS)).map(lambda parts: f"---\n{''.join(parts)}\n---\n".encode()))
@example(b"---\na:\n---\n")
def test_any_bytes_give_a_storable_skill_or_our_error(data):
    with suppress(SkillFileError):
        skill, _, warnings = parse_skill(data, PATH)
        assert skill.name
        assert json.dumps([skill.name, skill.description, skill.body, skill.frontmatter], ensure_ascii=False).encode()
        assert all(notice.line >= 1 for notice in warnings)


REPEATS = [
    " ",
    "\n",
    "\n ",
    " \n",
    "a ",
    "\na: @",
    "\nk: '",
    '\nk: "\\',
    "\n- @",
    "\n  a: b: c",
    "(",
    "(a ",
    "\\",
    "' ",
]
REPEATS += ['"', " #", "\n\n# a", "\n#", "\n ---", "&a ", "\n &a", "<!--", "-", "\ncontext ", "\ncontext", "a,", "\n\t"]


OPENINGS = ["description: x", "description: >\n a", 'tags: "', "tags: [", "metadata:\n"]


@pytest.mark.parametrize(("unit", "opening"), list(zip(REPEATS, cycle(OPENINGS))))
def test_long_repeats_take_no_quadratic_time(unit, opening):
    run = unit * (60_000 // len(unit))
    started = time.process_time()
    with suppress(SkillFileError):
        parse_skill(f"---\n{opening}{run}x: y\n---\n{run}".encode(), PATH)
    assert time.process_time() - started < 5
