"""What a skill's tools make in its folder, and its .gitignore names."""

import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillsearch.catalog.runtime_files import split_runtime_files
from tests.catalog.repositories import Repository, append, files_in, skill_text, write

RULES = "node_modules/\n.venv\n/out\n.env\n*.log\n"
DATA = {".env": b"KEY=1", "out/deck.pdf": b"Slides.", "lib/run.log": b"Ran."}
DEPENDENCIES = {"node_modules/marked/index.js": b"x", ".venv/pyvenv.cfg": b"x"}


@pytest.fixture
def folder(upstream, skills, run):
    """The installed `pdf`, after its tools have run. It ships one file that its rules name."""
    write(upstream.path, {"skills/pdf/out/sample.pdf": "Sample."})
    upstream.commit()
    upstream.commit({"skills/pdf/.gitignore": RULES})
    assert run("source", "sync", "--keyword")[0] == run("install", "pdf")[0] == 0
    return write(skills / "pdf", DATA | DEPENDENCIES)


def backup_in(printed):
    return files_in(Path(printed.partition("backup: ")[2].splitlines()[0]))


def test_they_are_no_edits_and_survive_every_update(folder, upstream, run, monkeypatch):
    monkeypatch.setattr("skillsearch.catalog.skill_files.MAX_LOCAL_FILES", 7)
    assert run("verify") == (0, "pdf: ok\n")
    inode = (folder / ".env").stat().st_ino
    for number, (outcome, options) in enumerate([("updated", []), ("merged", []), ("updated", ["--force"])]):
        upstream.skill("pdf", f"Version {number}.")
        assert f"pdf: {outcome}" in run("update", *options)[1]
        assert files_in(folder).items() >= (DATA | DEPENDENCIES).items() and (folder / ".env").stat().st_ino == inode
        append(folder / "notes.md", "Mine.")
    assert run("install", "pdf", "--fork")[0] == 0


def test_a_file_in_the_lock_and_a_new_rule_file_count(folder, run, run_json):
    write(folder, {"out/sample.pdf": "Mine.", "scripts/.gitignore": "*", "scripts/hidden.sh": "x"})
    [check] = run_json("verify")[1]["skills"]
    assert (check["changed"], check["added"]) == (["out/sample.pdf"], ["scripts/.gitignore"])
    write(folder, {f"more/{number}.txt": "" for number in range(99)})
    printed = run("verify")[1]
    assert len(printed.splitlines()) == 8 and "added: 95 more" in printed


def test_remove_backs_them_up_apart_from_dependencies(folder, run):
    os.mkfifo(folder / "out/pipe")
    status, printed = run("remove", "pdf")
    backup = backup_in(printed)
    assert status == 0 and not folder.exists()
    assert backup.items() >= DATA.items() and not backup.keys() & DEPENDENCIES.keys()


def test_an_update_that_ships_such_a_file_conflicts(folder, upstream, run):
    upstream.commit({"skills/pdf/.gitignore": "", "skills/pdf/.env": "KEY="})
    assert "conflict with the update (.env)" in run("update")[1] and (folder / ".env").read_bytes() == b"KEY=1"
    assert backup_in(run("update", "--force")[1])[".env"] == b"KEY=1"


def test_another_skill_of_that_name_does_not_get_them(folder, repository, run):
    other = repository("other")
    other.commit({"pdf/SKILL.md": skill_text("pdf"), "pdf/.gitignore": RULES})
    assert backup_in(run("install", f"{other.url}@pdf", "--force")[1]).items() >= DATA.items()
    assert not (folder / ".env").exists()


def test_a_colleagues_update_replaces_the_ignored_files_that_were_shipped(folder, upstream, project, run):
    write(folder, dict.fromkeys(DATA | DEPENDENCIES))
    before = files_in(folder)
    upstream.commit({"skills/pdf/out/sample.pdf": None})
    run("update")
    write(folder, before)
    assert "pdf: restored" in run("install")[1] and not (folder / "out/sample.pdf").exists()


def test_an_exported_copy_keeps_its_own(folder, upstream, project, run):
    assert run("export", "codex")[0] == 0
    copy = project.path / ".agents/skills/pdf"
    assert not files_in(copy).keys() & (DATA | DEPENDENCIES).keys()
    write(copy, {"node_modules/a.js": "x", "out/mine.txt": "Of the copy."})
    upstream.skill("pdf", "Newer.")
    assert run("verify")[0] == run("update")[0] == run("verify")[0] == 0
    assert "Newer." in (copy / "SKILL.md").read_text() and (copy / "node_modules/a.js").exists()
    printed = run("remove", "pdf")[1]
    assert Path(printed.partition("was replaced is in ")[2].strip(), "out/mine.txt").read_text() == "Of the copy."


PATTERNS = st.sampled_from(["a", "a/", "/a", "b/*", "!b/x", "!a", "*.log", "!x.log", "**/x", "x  ", "# x", "[", "\\"])


# An inner rule that takes a folder back takes all in it back, where git would still apply the outer rules.
INNER_PATTERNS = PATTERNS.filter(lambda pattern: pattern != "!a")


@settings(max_examples=40)
@given(
    top=st.lists(PATTERNS, max_size=4), inner=st.lists(INNER_PATTERNS, max_size=2), end=st.sampled_from(["\n", "\r\n"])
)
def test_the_rules_are_gits(tmp_path_factory, top, inner, end):
    repository = Repository(tmp_path_factory.mktemp("skill"))
    names = [f"{folder}{name}" for folder in ("", "a/", "b/", "b/a/") for name in ("x", "x.log", "y.log")]
    write(repository.path, dict.fromkeys(names, "") | {".gitignore": end.join(top), "b/.gitignore": end.join(inner)})
    by_git = repository.git("ls-files", "--others", "--exclude-per-directory=.gitignore").splitlines()
    assert set(split_runtime_files(repository.path, ())[0]).intersection(names) == set(by_git).intersection(names)
