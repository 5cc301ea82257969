"""What git ignores inside a skill is in no copy of it."""

import shutil
from pathlib import Path

import pytest

from skillsearch import SkillCatalog
from skillsearch.catalog.git import run as git
from tests.catalog.repositories import Repository, files_in, skill_text, write

TOKEN_RULE = ".claude/skills/*/auth/token.json"


def mail(folder):
    return write(folder, {"SKILL.md": skill_text("mail"), "auth/token.json": "Secret.", "auth/help.md": "Help."})


def exported(catalog):
    assert catalog.export_to_disk(["codex"])["ok"] and catalog.verify()["ok"]
    return set(files_in(catalog.project.host_folder("codex") / "mail")) - {".gitignore", "SKILL.md"}


@pytest.mark.parametrize(
    "rules",
    [
        {".gitignore": TOKEN_RULE},
        {".gitignore": f"\ufeff{TOKEN_RULE}\r\n", ".git/info/exclude": "other"},
        {".git/info/exclude": TOKEN_RULE},
        {".claude/skills/mail/.gitignore": "/auth/token.json"},
        {".gitignore": ".claude/skills/mail/auth/*\n!help.md"},
        {".gitignore": f"{TOKEN_RULE}\n.claude/\n.claude/skills/mail"},
        {".gitignore": f"{TOKEN_RULE}\n.claude/**"},
        {".gitignore": "*", ".git/info/exclude": TOKEN_RULE},
        {".gitignore": ".claude", ".claude/skills/mail/.gitignore": "token.json"},
    ],
)
def test_each_source_of_rules(catalog, project, skills, rules):
    mail(skills / "mail")
    write(project.path, rules)
    assert exported(catalog) == {"auth/help.md"}


def test_the_global_rules(catalog, project, skills, tmp_path):
    mail(skills / "mail")
    project.git("config", "--global", "core.excludesFile", write(tmp_path, {"rules": TOKEN_RULE}) / "rules")
    assert exported(catalog) == {"auth/help.md"}


@pytest.mark.parametrize("rule", [".claude", "/.claude/skills/*", "mail/", ".claude/skills/mail/**", "*"])
def test_a_skill_that_is_ignored_whole_is_copied_whole(catalog, project, skills, rule):
    mail(skills / "mail")
    write(project.path, {".gitignore": rule})
    assert exported(catalog) == {"auth/help.md", "auth/token.json"}


@pytest.mark.parametrize("rule", ["auth/", ".claude"])
def test_tracked_files_are_not_ignored(catalog, project, skills, rule):
    project.git("add", mail(skills / "mail") / "SKILL.md", skills / "mail/auth/help.md")
    write(project.path, {".gitignore": rule})
    assert exported(catalog) == {"auth/help.md"}


def test_ignored_folders_odd_names_and_links(catalog, project, skills):
    odd = ["a b.key", "é\n.key", ":(top)*.key", '"\\.key', "-.key"]
    write(mail(skills / "mail"), dict.fromkeys([*odd, "kept[1]"], "Text."))
    (skills / "mail/current").symlink_to("auth/token.json")
    write(project.path, {".gitignore": "*.key\nauth/"})
    warnings = catalog.export_to_disk(["codex"])["warnings"]
    assert f"skipped {skills / 'mail/auth'}: git ignores it" in warnings and len(warnings) == len(odd) + 2
    assert exported(catalog) == {"kept[1]"}


@pytest.mark.parametrize("place", ["project/.claude/skills/mail", "project/.claude/skills/mail/auth", "elsewhere"])
@pytest.mark.parametrize("is_inner_rule", [True, False])
def test_a_skill_in_another_repository(catalog, project, skills, tmp_path, place, is_inner_rule):
    other = Repository(tmp_path / place)
    if place == "elsewhere":
        skills.mkdir(parents=True)
        (skills / "mail").symlink_to(write(other.path / "mail", {"SKILL.md": ""}))
    mail(skills / "mail")
    write(other.path if is_inner_rule else project.path, {".git/info/exclude": "token.json"})
    assert exported(catalog) == {"auth/help.md"}


def test_a_worktree_has_its_repositorys_rules(project, tmp_path):
    project.commit({".git/info/exclude": TOKEN_RULE})
    project.git("worktree", "add", tmp_path / "tree")
    mail(tmp_path / "tree/.claude/skills/mail")
    assert exported(SkillCatalog(tmp_path / "tree")) == {"auth/help.md"}


def test_rules_hold_before_there_is_a_repository(catalog, project, skills):
    shutil.rmtree(project.path / ".git")
    mail(skills / "mail")
    write(project.path, {".gitignore": TOKEN_RULE})
    assert exported(catalog) == {"auth/help.md"}


def test_the_users_own_skills(project, own_home):
    mail(own_home / ".claude/skills/mail")
    write(Repository(own_home).path, {".gitignore": f"{TOKEN_RULE}\n*"})
    assert exported(SkillCatalog(user=True)) == {"auth/help.md"}


def test_an_earlier_copy_loses_the_file_after_a_backup(catalog, project, skills):
    mail(skills / "mail")
    assert "auth/token.json" in exported(catalog)
    write(project.path, {".gitignore": TOKEN_RULE})
    assert catalog.verify()["exports"][0]["status"] == "stale"
    [backup] = catalog.export_to_disk()["backups"]
    assert Path(backup, "auth/token.json").exists() and exported(catalog) == {"auth/help.md"}


def test_installs_updates_and_forks(catalog, upstream, project, skills):
    write(project.path, {".gitignore": "/.claude/skills/pdf/token.json\n/shelf/*/auth/token.json\n/shelf"})
    catalog.export_to_disk(["codex"])
    catalog.install("pdf")
    write(skills / "pdf", {"token.json": "Secret."})
    (skills / "pdf/SKILL.md").chmod(0o400)
    upstream.skill("pdf", "Newer.")
    assert catalog.update()["ok"] and "token.json" in catalog.fork("pdf", "ours")["warnings"][0]
    assert "token.json" in catalog.install(mail(project.path / "shelf/mail"))["warnings"][0]
    project.commit()
    assert "token.json" not in project.git("ls-files") and (skills / "mail/auth/help.md").exists()
    assert (project.path / ".agents/skills/ours/SKILL.md").stat().st_mode & 0o777 == 0o400


def test_more_skills_take_no_more_git_processes(catalog, project, skills, monkeypatch):
    started = []
    start_git = git.start_git
    monkeypatch.setattr(git, "start_git", lambda *words, env: started.append(words) or start_git(*words, env=env))
    counts = []
    for count in (1, 12):
        for number in range(count):
            mail(skills / f"mail-{number}")
        write(project.path, {".gitignore": "\n".join([TOKEN_RULE, *(f"mail-{number}" for number in range(count))])})
        started.clear()
        catalog.export_to_disk(["codex", "cline"])
        counts.append(len(started))
    assert counts[0] == counts[1] > 0
