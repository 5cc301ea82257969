import json
import shutil
from pathlib import Path

import pytest

from skillsearch.cli.main import main


@pytest.fixture
def skills(sample_skills, tmp_path, write_skill):
    root = shutil.copytree(sample_skills, tmp_path / "skills")
    copy = shutil.copytree(root / "git-recovery", root / "rescue") / "SKILL.md"
    copy.write_text(copy.read_text("utf-8").replace("name: git-recovery", "name: rescue"), "utf-8")
    rival = "Review a pull request for correctness, security, tests and readability. Use when asked to review a PR."
    write_skill(
        root, "pr-review", rival, "代码审查：正确性、安全、测试、可读性。", "keywords: [code review, pull request]"
    )
    shutil.copytree(root / "api-design", root / "hidden")
    hidden = (root / "api-design/SKILL.md").read_text("utf-8")
    (root / "hidden/SKILL.md").write_text(
        hidden.replace("api-design", "hidden\ndisable-model-invocation: true", 1), "utf-8"
    )
    return root


@pytest.mark.parametrize("hybrid", [True, False])
def test_overlaps_lists_copies_then_rivals(cli, skills, model_cache, monkeypatch, hybrid):
    monkeypatch.setenv("SKILLSEARCH_CACHE_DIR", str(model_cache))
    status, out, _ = cli("check", "--overlaps", root=skills, hybrid=hybrid)
    assert (status, [line.split()[1:] for line in out.splitlines()]) == (
        0,
        [["git-recovery", "rescue", "(copies)"], ["code-review", "pr-review", "(compete)"]],
    )
    status, out, _ = cli("check", "--overlaps", "--strict", "--json", skills / "rescue", root=skills, hybrid=hybrid)
    assert (status, [pair["skills"] for pair in json.loads(out)["overlaps"]]) == (1, [["git-recovery", "rescue"]])


def test_a_skill_from_elsewhere_is_compared_with_the_projects(cli, skills, sample_skills):
    assert cli("check", "--overlaps", skills / "rescue")[1].split()[1:] == ["git-recovery", "rescue", "(copies)"]
    assert cli("check", "--overlaps", "--strict")[:2] == (0, "")


def test_overlaps_without_skills(cli, tmp_path):
    assert cli("check", "--overlaps", root=tmp_path) == (0, "", "skillsearch: 0 overlaps among 0 skills\n")


@pytest.mark.parametrize(("home", "host"), [(".claude", "codex"), (".agents", "claude-code")])
def test_the_advice_for_an_edited_export_is_export(tmp_path, monkeypatch, capsys, write_skill, home, host):
    monkeypatch.chdir(tmp_path)
    original = write_skill(Path(home, "skills"), "tea", "Brew green tea.")
    assert main(["export", host]) == 0
    (copy,) = set(Path().glob(".*/skills/tea/SKILL.md")) - {original}
    copy.write_text(copy.read_text() + "Edited.")
    capsys.readouterr()
    assert main(["check", "--strict"]) == 1
    warning = capsys.readouterr().out.splitlines()[0]
    assert warning.startswith(f"{copy}:1: warning: this exported copy differs from {original.absolute()}")
    assert "skillsearch export" in warning and "rename" not in warning


@pytest.mark.parametrize(
    ("description", "is_template"),
    [
        ("A brief description of what this skill does", True),
        ("Describe what the skill does and when to use it.", True),
        ("TODO - write this", True),
        ("TODO list manager for sprint planning.", False),
    ],
)
def test_other_generators_templates(cli, tmp_path, write_skill, description, is_template):
    write_skill(tmp_path / "new", "planner", description)
    assert ("still the template's" in cli("check", str(tmp_path / "new"))[1]) == is_template


def test_skipped_examples_are_shown_once(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = ['{"query": "look", "relevant": ["code-review"]}', "oops", '{"query": "brew", "relevant": ["tea"]}']
    Path("skillsearch.examples.jsonl").write_text("\n".join(rows))
    for _ in range(2):  # the second time from the cache
        status, out, err = cli("check", "--strict")
        places = [line.split()[0] for line in out.splitlines() if ": warning: skipped" in line]
        assert (status, places, err) == (1, ["skillsearch.examples.jsonl:2:", "skillsearch.examples.jsonl:3:"], "")


@pytest.mark.parametrize(
    ("frontmatter", "warnings"),
    [
        ("examples:\n  - a cuppa", 0),
        ("metadata:\n  examples: |\n    a cuppa", 0),
        ("examples: []", 1),
        ("examples:\n  - input: a\n    output: b", 1),
        ("metadata:\n  examples:", 1),
    ],
)
def test_examples_that_hold_no_request(cli, tmp_path, write_skill, frontmatter, warnings):
    write_skill(tmp_path, "tea", "Brew green leaves in a pot.", frontmatter=frontmatter)
    found = json.loads(cli("check", "--json", root=tmp_path)[1])
    assert ["hold no request" in warning["message"] for warning in found["warnings"]] == [True] * warnings
    assert found["notes"] == []
