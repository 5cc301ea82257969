import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from skillsearch.cli.main import main
from skillsearch.loading.lint import lint_skill, name_fault

ROOT = Path(".claude/skills")


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        return main(["check", *map(str, arguments)]), capsys.readouterr().out.replace("\\x1b", "ESC").splitlines()

    return run


def test_the_sample_skills_are_clean(check, sample_skills):
    status, lines = check("--strict", sample_skills)
    assert (status, lines) == (0, [f"{len(list(sample_skills.iterdir()))} skills, 0 problems, 0 warnings"])


def test_warnings_fail_only_under_strict(check, write_skill):
    path = write_skill(ROOT, "a", "Use when: asked")
    status, lines = check()
    assert (status, check("--strict")[0]) == (0, 1)
    assert lines[0].startswith(f"{path}:3: warning: 'description' is not valid YAML")
    assert "single quotes" in lines[0]


def test_problems_fail_and_come_as_json(check, write_skill):
    write_skill(ROOT, "good")
    path = write_skill(ROOT, "bad")
    path.write_text("\n---\nname: bad\n")
    status, lines = check("--json")
    report = json.loads("".join(lines))
    assert (status, report["count"], report["warnings"]) == (1, 1, [])
    assert [(problem["path"], problem["line"]) for problem in report["problems"]] == [(str(path.absolute()), 2)]


def test_named_files_are_checked_among_the_projects_skills(check, write_skill):
    winner, loser = write_skill(ROOT, "a"), write_skill(".agents/skills", "a", "Another.")
    elsewhere = write_skill("published", "a", "Use when: asked")
    write_skill(ROOT, "unnamed").write_bytes(b"")
    (winner.parent / "notes.md").touch()
    assert check("--strict", winner, winner.parent / "notes.md") == (0, ["1 skill, 0 problems, 0 warnings"])
    status, lines = check(loser, elsewhere)
    assert status == 0
    assert [line.split(": ")[0] for line in lines[:-1]] == [f"{loser}:1", f"{elsewhere}:3"]
    assert f"shadowed: {winner.absolute()}" in lines[0]
    assert check(".")[0] == 1


def test_a_path_that_is_no_skill_is_an_error(check):
    Path("loose.txt").touch()
    assert check("loose.txt") == check("gone") == (1, [])


def test_explains_what_was_passed_over(check, write_skill):
    for folder in ["a", "a/templates/t", ".archive/old", "node_modules/x"]:
        write_skill(ROOT, folder)
    write_skill(ROOT, "b").rename(ROOT / "b/SKILL.md.txt")
    for name in ["loose.md", "README.md"]:
        (ROOT / name).touch()
    assert [tuple(line.split(": ")[:2]) for line in check()[1][:-1]] == [
        (f"{ROOT / '.archive/old/SKILL.md'}:1", "note"),
        (f"{ROOT / 'a/templates/t/SKILL.md'}:1", "note"),
        (f"{ROOT / 'b/SKILL.md.txt'}:1", "warning"),
        (f"{ROOT / 'loose.md'}:1", "warning"),
    ]


def test_a_skill_cannot_write_to_the_terminal(check, write_skill):
    write_skill(ROOT, "a", frontmatter='"\\e[2J\\nforged:1: x y": z')
    lines = check()[1]
    assert "ESC[2J" in lines[0]
    assert len(lines) == 2


@pytest.mark.parametrize(
    ("fields", "line", "words"),
    [
        ("name: My Skill\ndescription: x", 2, "use 'my-skill'"),
        ("description: x\nname: b", 3, "differs from its folder"),
        (f"name: a\ndescription: {'x' * 1025}", 3, "1,025 characters"),
        (f"name: a\ndescription: x\ncompatibility: {'x' * 501}", 4, "allows 500"),
        ("name: a\ndescription: Post to #ops", 3, "cut the description"),
        ('name: a\ndescription: "C:\\bin"', 3, "control characters"),
        ("name: a\ndescription: x\nmetadata: [b]", 4, "key: value"),
        ("name: a\ndescription: x\nkeyword: b", 4, "did you mean 'keywords'"),
        ("name: a\ndescription: x\nuser-invocable: maybe", 4, "true or false"),
        ("name: a\ndescription: x\nmetadata:\n  disable-model-invocation: true", 4, "hides nothing"),
        ("name: a\ndescription: x\nUse when: asked", 4, "read as a field"),
        ("name: a\nDescription: x", 3, "write 'description'"),
        ("name: 007\ndescription: x", 2, "as text"),
    ],
)
def test_breaks_of_the_standard(fields, line, words):
    notices = lint_skill(f"---\n{fields}\n---\n".encode(), Path("a/SKILL.md"))
    assert [notice.line for notice in notices if words in notice.message] == [line]


def test_following_the_advice_clears_the_warning():
    assert lint_skill(b"---\nname: '007'\ndescription: 'Use when: it''s #1'\n---\n", Path("007/SKILL.md")) == []


def test_an_accented_folder_is_clean_under_a_legacy_locale(tmp_path, write_skill):
    write_skill(tmp_path, "zoë")
    legacy = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run([sys.executable, "-m", "skillsearch", "check", tmp_path], env=legacy, capture_output=True)
    assert done.stdout.strip() == b"1 skill, 0 problems, 0 warnings"


def test_name_rule():
    assert not any(map(name_fault, ["a", "pdf-2", "代码审查", "é", "a" * 64]))
    assert all(map(name_fault, ["", "A", "-a", "a-", "a--b", "a_b", "a b", "../a", "a\n", "a" * 65]))


def test_the_pre_commit_hook_runs_without_numpy(tmp_path, write_skill):
    (hook,) = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_bytes())
    write_skill(tmp_path, "skills/a").write_bytes(b"")
    assert re.search(hook["files"], "skills/a/SKILL.md")
    command = [sys.executable, "-X", "importtime", "-m", *shlex.split(hook["entry"]), "skills/a/SKILL.md"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "it is empty" in done.stdout, "numpy" in done.stderr) == (1, True, False)


def test_copies_for_other_hosts_share_one_note(check, write_skill):
    path, _ = (write_skill(root, "a", frontmatter="owner: me") for root in (ROOT, ".agents/skills"))
    assert [line.partition(" note: ")[0] for line in check()[1][:-1]] == [f"{path}:4:"]
