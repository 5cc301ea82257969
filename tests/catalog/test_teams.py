"""A lock that git left in conflict, and edits that a team accepts."""

import re
import shutil
import subprocess

import pytest

from tests.catalog.repositories import HIDDEN_TEXT, append, files_in, lock_of, skill_text, write


@pytest.fixture
def diverge(upstream, project, run):
    """Runs commands on two branches, from a project with `pdf` and `tea`, and merges them into a conflict."""
    upstream.commit({f"skills/{name}/SKILL.md": skill_text(name) for name in ("bread", "cake", "tea")})
    assert run("source", "sync", "--keyword")[0] == run("install", "pdf", "tea")[0] == 0

    def diverge(ours, theirs, ignored=".claude\n", how="merge"):
        project.commit({".gitignore": ignored})
        project.git("branch", "side")
        for branch, commands in (("side", theirs), ("trunk", ours)):
            project.git("checkout", branch)
            assert run("install")[0] == 0
            for command in commands:
                assert (command() if callable(command) else run(*command.split()))[0] != 1
            project.commit()
        with pytest.raises(subprocess.CalledProcessError):
            project.git(how, "side")
        assert project.git("ls-files", "--unmerged", "skillsearch.lock")

    return diverge


@pytest.mark.parametrize("how", ["merge", "rebase", "keep both"])
def test_install_resolves_a_conflict_between_different_skills(diverge, project, skills, run, how):
    diverge(["install bread"], ["install cake", "remove tea", "export codex"], how=how.replace("keep both", "merge"))
    path = project.path / "skillsearch.lock"
    if how == "keep both":
        path.write_text(re.sub(r"(?m)^(<{7}|={7}|>{7}).*\n", "", path.read_text()))
    before = files_in(project.path)
    assert run("verify")[0] == 1 and "would be resolved" in run("install", "--dry-run")[1]
    assert files_in(project.path) == before
    status, printed = run("install")
    lock = lock_of(project)
    assert (
        status == 0 and "resolved the merge conflict" in printed and (lock["version"], lock["hosts"]) == (1, ["codex"])
    )
    assert list(lock["skills"]) == sorted(path.name for path in skills.iterdir()) == ["bread", "cake", "pdf"]
    assert "3 skills: 3 ok" in run("verify")[1]


def test_committed_exports_are_resolved_too(diverge, run):
    run("export", "codex")
    diverge(["install bread"], ["install cake"], ignored="")
    assert run("install")[0] == 0 and "exported copies: 4 ok" in run("verify")[1]


def test_each_skill_keeps_its_source(diverge, repository, project, run):
    first, second = (repository(f"{owner}/kit") for owner in "ab")
    first.skill("cider")
    second.skill("cocoa")
    ours = [f"install {first.url}", "remove pdf tea", "source remove upstream"]
    diverge(ours, [f"install {second.url}", "install cake"])
    assert run("install")[0] == run("verify")[0] == 0
    lock = lock_of(project)
    urls = {name: lock["sources"][skill["source"]]["url"] for name, skill in lock["skills"].items()}
    assert (urls["cider"], urls["cocoa"], len(urls)) == (first.url, second.url, 3)
    assert lock["sources"]["upstream"]["removed"]


def test_a_skill_that_both_sides_changed_is_left_to_people(diverge, upstream, project, run):
    diverge(["remove pdf"], [lambda: upstream.skill("pdf", "Newer."), "update pdf"])
    before = files_in(project.path)
    status, printed = run("install")
    assert status == 1 and "both sides changed pdf" in printed and files_in(project.path) == before


@pytest.fixture
def edited(upstream, skills, run):
    run("install", "pdf")
    append(skills / "pdf/SKILL.md", "Ours.\n")
    return write(skills / "pdf", {"notes.md": None, "team.md": "Our way."})


def test_an_accepted_edit_verifies_and_merges(edited, upstream, project, clone, run):
    assert run("install", "pdf", "--accept", "--dry-run")[0] == 0 and run("verify")[0] == 1
    assert run("install", "pdf", "--accept")[0] == run("verify")[0] == run("install", "pdf")[0] == 0
    assert lock_of(project)["version"] == 2 and "pdf: unchanged" in run("install", "--force")[1]
    upstream.skill("pdf", "Newer.")
    assert "pdf: merged" in run("update")[1] and run("verify")[0] == 0
    assert (edited / "SKILL.md").read_text() == skill_text("pdf", "Newer.") + "Ours.\n"
    with clone(".claude") as colleagues:
        assert colleagues.verify()["ok"] and colleagues.pull_missing()["ok"]

    append(edited / "team.md", "Not accepted.")
    upstream.skill("pdf", "Newest.")
    assert "pdf: merged" in run("update")[1]
    assert run("verify") == (1, "pdf: modified; it has accepted edits\n  changed: team.md\n")


@pytest.mark.parametrize("reset", [["install", "pdf", "--force"], ["update", "--force"]])
def test_the_version_without_the_edits_comes_only_by_force(edited, project, run, reset):
    run("install", "pdf", "--accept")
    shutil.rmtree(edited)
    for command in ("install", "update"):
        status, printed = run(command)
        assert status == 1 and "Restore it from git" in printed and not edited.exists()
    assert run(*reset)[0] == run("verify")[0] == 0 and lock_of(project)["version"] == 1


@pytest.mark.parametrize(
    ("files", "cause"),
    [({".env": "KEY=1"}, "(.env)"), ({"x.tmp": ""}, "(x.tmp)"), ({"team.md": HIDDEN_TEXT}, "invisible text")],
)
def test_what_cannot_be_accepted(edited, project, run, files, cause):
    write(project.path, {".gitignore": "*.tmp"})
    write(edited, files)
    status, printed = run("install", "pdf", "--accept")
    assert status == 1 and cause in printed and lock_of(project)["version"] == 1
