import shutil
from pathlib import Path

import pytest

from skillsearch import SkillCatalog
from skillsearch.errors import CatalogError, NotFoundError
from tests.catalog.repositories import append, files_in, skill_text


def test_an_edit_survives_an_update(catalog, upstream, repository, skills, run):
    other = repository("other")
    other.skill("bread", "Bake bread.")
    assert run("source", "add", other.url, "--keyword")[0] == 0
    assert "upstream@pdf" in run("search", "--corpus", "--keyword", "pdf")[1]
    assert run("install", "pdf")[0] == run("install", "other@bread")[0] == run("verify")[0] == 0
    (skills / "pdf/notes.md").write_text("Mine.")
    upstream.commit({"skills/pdf/notes.md": "One.\nThree.\n"})
    other.skill("bread", "Bake rye bread.")
    status, printed = run("update")
    assert status == 1
    assert "conflict with the update (notes.md)" in printed and "+description: Bake rye bread." in printed
    assert (skills / "pdf/notes.md").read_text() == "Mine."
    backup = Path(catalog.update("pdf", force=True)["skills"][0]["backup"])
    assert (backup / "notes.md").read_text() == "Mine."
    assert not backup.is_relative_to(catalog.project.root) and not backup.is_relative_to(catalog.project.cache_dir)
    assert "Three" in (skills / "pdf/notes.md").read_text()
    assert catalog.verify()["ok"]


@pytest.mark.parametrize("edit", ["SKILL.md", "added.txt", ".env", "PROVENANCE.txt", "delete", "link"])
def test_no_operation_destroys_local_work(catalog, upstream, skills, edit):
    catalog.install("pdf")
    if edit == "delete":
        (skills / "pdf/notes.md").unlink()
    elif edit == "link":
        (skills / "pdf/link").symlink_to("notes.md")
    else:
        append(skills / "pdf" / edit, "Mine.")
    before = files_in(skills)
    upstream.commit({f"skills/pdf/{name}": skill_text("pdf", "Newer.", "New.") for name in ("notes.md", "link", edit)})
    for operation in (catalog.update, catalog.remove, catalog.install):
        with pytest.raises(CatalogError, match="local edits"):
            operation("pdf")
    assert catalog.pull_missing()["skills"][0]["status"] == "kept"
    assert files_in(skills) == before


def test_a_skill_that_we_did_not_install_is_left_alone(catalog, upstream, skills, write_skill, run):
    mine = write_skill(skills, "pdf", "Mine.")
    with pytest.raises(CatalogError, match="not installed by skillsearch"):
        catalog.install("pdf")
    with pytest.raises(NotFoundError):
        catalog.remove("pdf", force=True)
    assert "Mine." in mine.read_text()
    backup = run("install", "pdf", "--force")[1].partition("backup: ")[2].strip()
    assert "Mine." in Path(backup, "SKILL.md").read_text()


def test_verify_names_each_file(catalog, upstream, skills, run):
    catalog.install("pdf")
    (skills / "pdf/__pycache__").mkdir()
    (skills / "pdf/__pycache__/run.cpython-311.pyc").write_bytes(b"\0")
    assert run("verify")[0] == 0
    (skills / "pdf/SKILL.md").write_text("Mine.")
    (skills / "pdf/notes.md").rename(skills / "pdf/moved.md")
    assert run("verify") == (1, "pdf: modified\n  changed: SKILL.md\n  missing: notes.md\n  added: moved.md\n")


def test_a_fresh_clone_restores_the_locked_versions(catalog, upstream, project, skills, clone):
    catalog.install("pdf")
    catalog.install("skill-creator")
    catalog.remove_source("upstream")
    upstream.skill("pdf", "Newer.")
    other = clone()
    assert not other.verify()["ok"]
    assert [skill["status"] for skill in other.pull_missing()["skills"]] == ["restored", "restored"]
    assert files_in(other.project.root / ".claude/skills") == files_in(skills)
    assert other.project.lock_path.read_bytes() == catalog.project.lock_path.read_bytes()


def test_a_windows_checkout_verifies_and_updates(catalog, upstream, clone):
    catalog.install("pdf")
    other = clone(".claude", options=["-c", "core.autocrlf=true"])
    assert b"\r\n" in other.project.lock_path.read_bytes()
    assert b"\r\n" in (other.project.root / ".claude/skills/pdf/notes.md").read_bytes()
    assert other.verify()["ok"]
    upstream.skill("pdf", "Newer.")
    assert other.update("pdf")["skills"][0]["changed"] == ["SKILL.md"]


def test_install_follows_a_lock_that_a_colleague_moved(catalog, upstream, project, skills):
    catalog.install("pdf")
    lock = catalog.project.lock_path.read_bytes()
    before = files_in(skills)
    upstream.skill("pdf", "Newer.")
    assert catalog.update("pdf", dry_run=True)["skills"][0]["status"] == "outdated"
    assert files_in(skills) == before
    catalog.update("pdf")
    catalog.project.lock_path.write_bytes(lock)
    assert catalog.pull_missing()["skills"][0]["status"] == "restored"
    assert files_in(skills) == before


def test_update_follows_the_locked_source_and_path(catalog, upstream, repository, skills):
    catalog.install("pdf")
    catalog.remove_source("upstream")
    namesake = repository("elsewhere/upstream")
    namesake.skill("pdf", "A stranger's.")
    assert catalog.add_source(namesake.url)["name"] == "upstream-2"
    upstream.commit({"README.md": "Unrelated."})
    assert catalog.update()["skills"][0]["status"] == "unchanged"
    upstream.git("mv", "skills/pdf", "moved")
    upstream.commit()
    with pytest.raises(CatalogError, match="no longer has"):
        catalog.update("pdf")
    assert "Merge" in (skills / "pdf/SKILL.md").read_text()


def test_a_wrong_digest_restores_nothing(catalog, upstream, skills):
    sha256 = catalog.install("pdf")["sha256"]
    path = catalog.project.lock_path
    path.write_text(path.read_text().replace(sha256, "0" * 64))
    assert not catalog.verify()["ok"]
    shutil.rmtree(skills / "pdf")
    assert "SHA-256" in catalog.pull_missing()["skills"][0]["error"]
    assert not (skills / "pdf").exists()


def test_pull_only_reads(catalog, upstream, project, repository, run):
    before = files_in(project.path)
    assert run("pull", "pdf", "--stdout") == (0, skill_text("pdf", "Merge PDF files."))
    other = repository("other")
    other.skill("bread")
    assert run("pull", f"{other.url}@bread")[0] == 0
    assert files_in(project.path).items() - before.items() == {
        (f"bread/{name}", (project.path / "bread" / name).read_bytes()) for name in ("SKILL.md", "PROVENANCE.txt")
    }
    with pytest.raises(CatalogError, match="exists"):
        catalog.pull(f"{other.url}@bread")


def test_a_fork_remembers_its_origin_and_takes_no_updates(catalog, upstream, project, skills):
    commit = catalog.install("pdf")["commit"]
    (skills / "pdf/notes.md").write_text("Mine.")
    catalog.fork("pdf", "our-pdf")
    catalog.fork("pdf")
    assert "name: our-pdf" in (skills / "our-pdf/SKILL.md").read_text()
    before = files_in(skills)
    assert before["our-pdf/notes.md"] == before["pdf/notes.md"] == b"Mine."
    assert commit.encode() in before["our-pdf/PROVENANCE.txt"]
    upstream.skill("pdf", "Newer.")
    assert [skill["status"] for skill in catalog.update(force=True)["skills"]] == ["fork", "fork"]
    assert catalog.pull_missing(force=True)["ok"] and catalog.verify()["ok"]
    with pytest.raises(CatalogError, match="your own fork"):
        catalog.remove("pdf")
    assert files_in(skills) == before
    assert catalog.fork("skill-creator")["status"] == "forked"


def test_install_by_name_keeps_the_locked_version_and_source(catalog, upstream, repository, skills):
    catalog.install("pdf")
    before = files_in(skills)
    other = repository("other")
    other.skill("pdf", "A stranger's.")
    catalog.add_source(other.url)
    lock = catalog.project.lock_path.read_bytes()
    upstream.skill("pdf", "Newer.")
    catalog.sync_sources()
    shutil.rmtree(skills)
    with pytest.raises(CatalogError, match="the lock holds pdf from upstream"):
        catalog.install("other@pdf")
    with pytest.raises(CatalogError, match="a person can run"):
        catalog.install("upstream@pdf", by_model=True)
    assert catalog.install("upstream@pdf")["status"] == "restored"
    assert (files_in(skills), catalog.project.lock_path.read_bytes()) == (before, lock)


def test_what_a_person_would_miss_is_said(catalog, upstream, project, write_skill, clone):
    mine = write_skill(project.path / ".agents/skills", "pdf", "Mine.")
    assert str(mine.parent) in catalog.install("pdf")["warnings"][0]
    catalog.fork("pdf")
    assert "has to commit it" in clone().pull_missing()["skills"][0]["warnings"][0]


def test_only_what_an_install_wrote_counts_as_dropped_from_the_lock(catalog, upstream, project, skills):
    catalog.install("pdf")
    shutil.copytree(skills / "pdf", skills / "my-copy")
    catalog.remove("pdf")
    Path(catalog.pull("pdf")["path"]).rename(skills / "pdf")
    assert catalog.pull_missing()["skills"] == [] and catalog.verify()["ok"]
    assert catalog.install("pdf")["status"] == "installed"
    catalog.project.lock_path.write_text("")
    assert catalog.pull_missing()["skills"] == [] and (skills / "pdf").exists()


def test_a_skill_copied_from_another_project_stays(catalog, upstream, repository, project, skills):
    other = SkillCatalog(repository("other").path)
    shutil.copytree(other.install(f"{upstream.url}@pdf")["path"], skills / "pdf")
    for _ in ("before the first commit", "after it"):
        assert catalog.pull_missing(force=True)["skills"] == [] and catalog.verify()["ok"]
        project.commit()
    assert (skills / "pdf/SKILL.md").exists()


def test_the_locks_history_shows_a_removal_where_the_state_folder_does_not(catalog, upstream, project, skills):
    without = catalog.project.lock_path.read_bytes()
    catalog.install("pdf")
    project.commit()
    project.commit({"skillsearch.lock": without})
    shutil.rmtree(catalog.project.state)
    shutil.copytree(skills / "pdf", skills / "my-copy")
    assert [skill["status"] for skill in catalog.pull_missing()["skills"]] == ["removed"]


def test_the_home_folders_two_locks_leave_each_other_alone(upstream, own_home):
    as_project = SkillCatalog(own_home)
    as_user = SkillCatalog(user=True)
    as_project.install("skill-creator")
    as_user.install("pdf")
    for catalog in (as_project, as_user):
        assert [skill["status"] for skill in catalog.pull_missing()["skills"]] == ["unchanged"]


def test_a_line_added_above_the_provenance_is_an_edit(catalog, upstream, skills):
    catalog.install("pdf")
    lock = catalog.project.lock_path.read_bytes()
    upstream.skill("pdf", "Newer.")
    catalog.update()
    catalog.project.lock_path.write_bytes(lock)
    (skills / "pdf/PROVENANCE.txt").write_text("Reviewed in May.\n" + (skills / "pdf/PROVENANCE.txt").read_text())
    assert catalog.pull_missing()["skills"][0]["status"] == "kept"
