import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from skillsearch._util.paths import cache_folder
from skillsearch.cli.main import main
from skillsearch.loading import check as check_module
from skillsearch.loading.check import check_skills
from skillsearch.loading.lint import name_fault
from skillsearch.loading.provider import FolderProvider

ROOT = Path(".claude/skills")


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        return main(["check", *map(str, arguments)]), capsys.readouterr().out.replace("\\x1b", "ESC").splitlines()

    return run


@pytest.fixture
def write_skill(write_skill):
    """With a description that draws no warning."""
    return lambda root, name, description="Brew green tea.", *rest, **named: write_skill(
        root, name, description, *rest, **named
    )


@pytest.fixture
def lint(tmp_path):
    def run(fields, folder="a", body=""):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "SKILL.md").write_bytes(f"---\n{fields}\n---\n{body}".encode())
        report = check_skills(FolderProvider(tmp_path))
        return report.warnings + report.notes

    return run


def test_the_sample_skills_are_clean(check, sample_skills):
    status, lines = check("--strict", sample_skills)
    assert (status, lines) == (0, [f"{len(list(sample_skills.iterdir()))} skills, 0 problems, 0 warnings"])


def test_warnings_fail_only_under_strict(check, write_skill):
    path = write_skill(ROOT, "a", "Brew: green tea")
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
    winner = write_skill(ROOT, "a")
    loser = write_skill(".agents/skills", "a", "Brew black tea.")
    elsewhere = write_skill("published", "a", "Brew: green tea")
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
def test_breaks_of_the_standard(lint, fields, line, words):
    assert [notice.line for notice in lint(fields) if words in notice.message] == [line]


def test_following_the_advice_clears_the_warning(lint):
    assert lint("name: '007'\ndescription: 'Mix a martini: it''s #1'", "007") == []


HEAD = "name: a\ndescription: Brew green tea."


def test_the_hosts_fields_are_known(lint):
    fields = "allowed-tools disallowed-tools model effort shell background paths arguments argument-hint agent hooks"
    assert lint(HEAD + "".join(f"\n{field}: x" for field in fields.split())) == []


@pytest.mark.parametrize(
    ("key", "suggested"),
    [
        ("disallow-tools", "disallowed-tools"),
        ("user-invokable", "user-invocable"),
        *((key, None) for key in ["allowed-tool", "unallowed-tools", "not-allowed-tools", "Allowed-Tools", "hook"]),
        ("enable-model-invocation", None),
    ],
)
def test_no_suggestion_grants_or_reverses_anything(lint, key, suggested):
    (notice,) = lint(f"{HEAD}\n{key}: x")
    assert re.findall(r"(?:mean|write) '(.*)'", notice.message) == [suggested] * bool(suggested)


@pytest.mark.parametrize(
    ("description", "words"),
    [
        *(
            (text, "too thin")
            for text in ["Helps with PDFs.", "Processes data", "A useful skill for various tasks", "工具"]
        ),
        *((text, "template") for text in ["'[TODO: explain the skill]'", "TBD"]),
        *((text, None) for text in ["Merge scanned PDFs.", "排查数据库的慢查询", "TODO lists for a sprint"]),
    ],
)
def test_descriptions_that_cannot_be_routed_on(lint, description, words):
    notices = lint(f"name: pdf\ndescription: {description}", "pdf")
    assert [(notice.line, words in notice.message) for notice in notices] == [(3, True)] * bool(words)


def test_a_new_skill_warns_until_it_is_written(check, capsys):
    assert main(["new", "brew"]) == 0
    capsys.readouterr()
    status, lines = check("--strict")
    assert (status, ["still the template's" in line for line in lines]) == (1, [True, True, False])


def test_links_to_missing_files(check, write_skill):
    path = write_skill(ROOT, "a", "Brew green tea.", "[b](../b/SKILL.md) [own](notes.md) [ours](README.md)\n[c](c.md)")
    write_skill(ROOT, "b", "Brew strong coffee.")
    Path("README.md").touch()
    path.with_name("notes.md").write_text("\n![pot](pot.png)")
    assert [line.partition(", which")[0] for line in check()[1][:-1]] == [
        f"{path}:8: warning: it links to c.md",
        f"{path.with_name('notes.md')}:2: warning: it links to pot.png",
    ]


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


@pytest.mark.parametrize(
    ("restriction", "is_advised"),
    [
        ("Use only when I ask.", True),
        ("Only when I ask", True),
        ("Only use this skill if explicitly requested by the user.", True),
        ("Use only when the user explicitly asks for this skill by name; thank you.", True),
        ("Run it only when invoked with /wipe.", True),
        ("Never trigger automatically.", True),
        ("Manual invocation only.", True),
        ("Use only when the user asks for a fresh database.", False),
        ("Use when I ask.", False),
        ("It drops old tables only when requested.", False),
    ],
)
def test_a_description_that_says_only_when_asked_gets_advice(tmp_path, restriction, is_advised):
    for name, hidden in [("shown", "false"), ("hidden", "true")]:
        (tmp_path / name).mkdir()
        fields = f"name: {name}\ndescription: Resets the staging database. {restriction}\n"
        (tmp_path / name / "SKILL.md").write_text(f"---\n{fields}disable-model-invocation: {hidden}\n---\nReset it.\n")
    warnings = check_skills(FolderProvider(tmp_path)).warnings
    advised = [warning.path.parent.name for warning in warnings if "disable-model-invocation: true" in warning.message]
    assert advised == (["shown"] if is_advised else [])


def test_a_second_check_parses_only_what_changed_and_still_sees_the_rest(check, write_skill, monkeypatch):
    monkeypatch.setattr("skillsearch.loading.provider.UNSETTLED_NS", -1)
    path = write_skill(ROOT, "a", "Brew: green tea", "See [it](guide.md). Run `/write-plan` first.", "owner: me")
    first = check()
    assert first[1][-1] == "1 skill, 0 problems, 3 warnings" and "note: " in first[1][0]
    write_skill(ROOT, "write-plan")
    (path.parent / "guide.md").write_text("See [more](more.md).")
    parsed = []
    monkeypatch.setattr(check_module, "lint", lambda skill, *rest: parsed.append(skill.name) or ([], []))
    second = check()
    assert parsed == ["write-plan"] and second[1][:2] == first[1][:2]
    assert "links to more.md" in second[1][2] and second[1][3] == "2 skills, 0 problems, 2 warnings"
    [memo] = cache_folder().glob("checks/*/memo.json")
    memo.write_text("{")
    check()
    assert sorted(parsed) == ["a", "write-plan", "write-plan"]


def test_what_was_found_in_a_project_goes_when_it_is_long_unchecked(tmp_path, write_skill, monkeypatch):
    monkeypatch.setattr("skillsearch.loading.provider.UNSETTLED_NS", -1)
    for name in ("left", "in-use", "new"):
        write_skill(tmp_path / name, name)
    for name in ("left", "in-use"):
        check_skills(FolderProvider(tmp_path / name))
    for folder in cache_folder().glob("checks/*"):
        os.utime(folder, (0, 0))
    for name in ("in-use", "new"):
        check_skills(FolderProvider(tmp_path / name))
    kept = [memo.read_text() for memo in cache_folder().glob("checks/*/memo.json")]
    assert len(kept) == 2 and not any('"left"' in text for text in kept)
