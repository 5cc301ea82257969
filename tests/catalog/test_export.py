import shutil
import time
from pathlib import Path

import pytest

from skillsearch import SkillsService
from skillsearch._util.paths import state_folder
from skillsearch.catalog.skill_files import CopyReader
from skillsearch.errors import InputError
from tests.catalog.repositories import files_in, skill_text, write


def test_chosen_hosts_follow_installs_edits_and_removals(catalog, upstream, project, skills, run):
    catalog.create_skill("bread", "Bake bread.")
    assert run("export", "claude-code", "codex", "cursor", "cline")[0] == 0
    catalog.install("pdf")
    catalog.update_skill("bread", "Bake rye.")
    hosts = [project.path / ".agents/skills", project.path / ".cline/skills"]
    for host in hosts:
        assert all(files_in(host / name) == files_in(skills / name) for name in ("bread", "pdf"))
    assert catalog.export_to_disk()["written"] == []
    with SkillsService(embedder=None) as service:
        assert (len(service.skills), service.load().warnings) == (2, [])
    catalog.remove("pdf")
    catalog.delete_skill("bread")
    assert [list(files_in(host)) for host in hosts] == [[".skillsearch-exports.json"]] * 2


def test_export_leaves_other_peoples_work(catalog, project, skills, write_skill):
    host = project.path / ".agents/skills"
    catalog.sync_skills({"name": name, "description": "Ours."} for name in ("edited", "theirs"))
    theirs = write_skill(host, "theirs", "Theirs.")
    (skills / "linked").symlink_to(write_skill(host, "linked").parent)  # as `npx skills` does
    assert "not put there" in catalog.export_to_disk(["codex", "claude-code"])["conflicts"][0]
    (host / "edited/added.txt").write_text("Mine.")
    assert "has been edited" in catalog.delete_skill("edited")["warnings"][0]
    assert "Theirs." in theirs.read_text() and (host / "edited/added.txt").exists()
    backups = catalog.export_to_disk(force=True)["backups"]
    assert Path(backups[0], "added.txt").exists() and "Theirs." in Path(backups[1], "SKILL.md").read_text()
    assert (skills / "linked").is_symlink() and (host / "linked/SKILL.md").exists()


def test_a_skill_of_another_host_is_exported_and_edited_at_home(catalog, project, skills, write_skill, tmp_path):
    original = write_skill(project.path / ".agents/skills", "bread")
    (tmp_path / "private.txt").write_text("Private.")
    (original.parent / "leak").symlink_to(tmp_path / "private.txt")
    catalog.promote_skill(catalog.record_learning("Steps.")["id"], "learned", "Unreviewed.")
    assert "leak" in catalog.export_to_disk(["claude-code"])["warnings"][0]
    catalog.update_skill("bread", "Bake rye.")
    assert files_in(skills / "bread") == {"SKILL.md": original.read_bytes()} and "rye" in original.read_text()
    assert not (skills / "learned").exists()
    with pytest.raises(InputError, match="no host"):
        catalog.export_to_disk(["emacs"])


def test_export_backs_up_the_last_copy_of_a_skill(catalog, project, skills):
    catalog.create_skill("mine", "My only copy.")
    catalog.export_to_disk(["codex"])
    shutil.rmtree(skills)
    [backup] = catalog.export_to_disk()["backups"]
    assert "My only copy." in Path(backup, "SKILL.md").read_text()
    assert not (project.path / ".agents/skills/mine").exists()


@pytest.mark.parametrize("obstacle", [".agents", ".agents/skills/.skillsearch-exports.json"])
def test_a_broken_host_folder_does_not_fail_an_install(catalog, upstream, project, obstacle):
    catalog.export_to_disk(["codex"])
    project.commit({obstacle: "<<<<<<< HEAD"})
    assert catalog.install("pdf")["warnings"][0].startswith("not exported")
    result = catalog.verify()
    assert (result["ok"], result["skills"][0]["status"]) == (False, "ok")


@pytest.mark.parametrize("operation", ["sync", "restore", "install", "remove", "delete", "export"])
def test_a_last_copy_is_never_lost(catalog, upstream, project, skills, operation):
    catalog.fork("pdf")
    (skills / "pdf/mine.txt").write_text("My only copy.")
    catalog.export_to_disk(["codex"])
    shutil.rmtree(skills / "pdf")
    {
        "sync": lambda: catalog.sync_skills([{"name": "pdf", "description": "Merge PDF files."}]),
        "restore": catalog.pull_missing,
        "install": lambda: catalog.install("pdf", force=True),
        "remove": lambda: catalog.remove("pdf"),
        "delete": lambda: catalog.delete_skill("pdf"),
        "export": catalog.export_to_disk,
    }[operation]()
    in_place = (project.path / ".agents/skills/pdf/mine.txt").exists()
    assert in_place == (operation in ("sync", "restore"))
    assert in_place or list(state_folder().glob("backups/*/pdf/mine.txt"))


def test_ordinary_updates_make_no_backups(catalog, upstream):
    catalog.export_to_disk(["codex"])
    catalog.install("pdf")
    upstream.skill("pdf", "Newer.")
    catalog.update()
    catalog.remove("pdf")
    assert not (state_folder() / "backups").exists()


def test_skills_with_one_folder_name_are_both_exported(catalog, project, skills):
    for place, name in (("backend", "api-tests"), ("frontend", "ui-tests"), ("old", "api-tests")):
        project.commit({f".claude/skills/{place}/testing/SKILL.md": skill_text(name, f"Test the {place}.")})
    result = catalog.export_to_disk(["codex"])
    host = project.path / ".agents/skills"
    assert result["written"] == [str(host / "testing"), str(host / "ui-tests")]
    assert "old/testing was not exported" in result["warnings"][0]
    catalog.update_skill("ui-tests", "Click through the pages.")
    assert "Click" in (host / "ui-tests/SKILL.md").read_text()
    catalog.delete_skill("ui-tests")
    assert sorted(path.name for path in host.glob("*/")) == ["testing"] and catalog.verify()["ok"]


def test_secrets_and_drafts_stay_behind_and_private_files_stay_private(catalog, project, skills):
    catalog.create_skill("deploy", "Deploy it.")
    names = (".env", "scripts/.env.local", ".env.example", "key.pem", "vault/a", ".SKILL.md.0123456789ab.tmp")
    write(skills / "deploy", dict.fromkeys(names, "Text."))
    (skills / "deploy/vault").chmod(0o700)
    warnings = catalog.export_to_disk(["codex"])["warnings"]
    copy = project.path / ".agents/skills/deploy"
    assert sorted(files_in(copy)) == [".env.example", "SKILL.md", "key.pem", "vault/a"] and len(warnings) == 2
    (skills / "deploy/key.pem").chmod(0o600)
    catalog.export_to_disk()
    assert [(copy / name).stat().st_mode & 0o077 for name in ("key.pem", "vault/a")] == [0, 0]


def test_a_skill_at_the_size_limit_is_exported(catalog, upstream, project):
    size = sum(map(len, files_in(upstream.path / "skills/pdf").values()))
    files = {f"skills/pdf/many/{number}": b"" for number in range(1997)}
    upstream.commit(files | {"skills/pdf/big.bin": bytes((50 << 20) - size), "LICENSE": b""})
    catalog.sync_sources()
    catalog.export_to_disk(["codex"])
    assert catalog.install("pdf")["warnings"] == []
    assert (project.path / ".agents/skills/pdf/big.bin").exists()


CHANGES = {
    "an edit of the same size": lambda original, copy, project: (original / "notes/a.md").write_text("Other"),
    "a new file": lambda original, copy, project: (original / "notes/b.md").write_text("Text."),
    "a removed file": lambda original, copy, project: (original / "notes/a.md").unlink(),
    "a new mode": lambda original, copy, project: (original / "notes/a.md").chmod(0o755),
    "a closed folder": lambda original, copy, project: (original / "notes").chmod(0o700),
    "a removed skill": lambda original, copy, project: shutil.rmtree(original),
    "an edited copy": lambda original, copy, project: (copy / "notes/a.md").write_text("Other"),
    "a removed copy": lambda original, copy, project: shutil.rmtree(copy),
    "a rule at the top": lambda original, copy, project: write(project, {".gitignore": "a.md"}),
    "a rule between": lambda original, copy, project: write(project, {".claude/.gitignore": "a.md"}),
    "a private rule": lambda original, copy, project: write(project, {".git/info/exclude": "a.md"}),
    "a rule of the user's": lambda original, copy, project: write(Path.home(), {".config/git/ignore": "a.md"}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_export_reads_nothing_that_is_unchanged_and_misses_no_change(catalog, project, skills, monkeypatch, change):
    monkeypatch.setattr("skillsearch.catalog.export_memo.UNSETTLED_NS", -1)
    write(skills / "deploy", {"SKILL.md": skill_text("deploy"), "notes/a.md": "Text."})
    copy = project.path / ".agents/skills/deploy"
    catalog.export_to_disk(["codex"])
    catalog.export_to_disk()
    with monkeypatch.context() as patch:
        patch.delattr(CopyReader, "read")
        assert catalog.export_to_disk()["ok"]
    time.sleep(0.02)  # a tick of the file clock
    CHANGES[change](skills / "deploy", copy, project.path)
    result = catalog.export_to_disk()
    [outcome] = result["written"] + result["removed"] + result["conflicts"]
    assert outcome.startswith(str(copy))
    assert catalog.export_to_disk()["conflicts"] == result["conflicts"]
