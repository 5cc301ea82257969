import errno
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from skillsearch import SkillCatalog
from skillsearch.catalog.transaction import transaction
from skillsearch.errors import CatalogError
from tests.catalog.repositories import files_in, lock_of, skill_text

# Kills itself just before the Nth step that renames something or, in a sync, starts git.
KILLED = """
import os, sys
from skillsearch.cli.main import main
import filelock, skillsearch.cli.install
steps = int(sys.argv[1])
def count(event, arguments):
    global steps
    starts_git = event == "subprocess.Popen" and "git" in arguments[0] and "sync" in sys.argv
    if (event == "os.rename" or starts_git) and (steps := steps - 1) < 0:
        os._exit(9)
sys.addaudithook(count)
sys.exit(main(sys.argv[2:]))
"""


def run_killed(step, command):
    return subprocess.run([sys.executable, "-c", KILLED, str(step), *command.split()], capture_output=True)


def test_a_full_disk_at_the_last_step_changes_nothing(catalog, upstream, project, monkeypatch):
    catalog.install("pdf")
    upstream.skill("pdf", "Newer.")
    before = files_in(project.path)
    replace = Path.replace

    def fail_for_the_lock(draft, target):
        if target == catalog.project.lock_path:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", fail_for_the_lock)
    with pytest.raises(OSError, match="No space"):
        catalog.update("pdf")
    assert files_in(project.path) == before


def test_installs_at_once_all_reach_the_lock(catalog, upstream, project):
    names = [f"skill-{number}" for number in range(4)]
    upstream.commit({f"{name}/SKILL.md": skill_text(name) for name in names})
    catalog.sync_sources()
    command = [sys.executable, "-m", "skillsearch", "install"]
    processes = [subprocess.Popen([*command, name], stdout=subprocess.DEVNULL) for name in names]
    assert [process.wait() for process in processes] == [0] * 4
    assert list(lock_of(project)["skills"]) == names and catalog.verify()["ok"]


@pytest.mark.parametrize("command", ["install pdf", "update", "remove pdf", "source sync --keyword"])
def test_a_kill_at_any_step_leaves_the_old_state_or_the_new(catalog, upstream, project, command):
    def state():
        assert catalog.verify()["ok"]
        found = [hit["description"] for hit in catalog.search("pdf")["results"]] if "sync" in command else []
        return found, {name: data for name, data in files_in(project.path).items() if not name.startswith(".git/")}

    catalog.export_to_disk(["codex"])
    if command != "install pdf":
        catalog.install("pdf")
    upstream.skill("pdf", "Newer.")
    if command == "update":
        catalog.sync_sources()
    old = state()
    states = []
    for step in range(60):
        killed = run_killed(step, command)
        states.append(state())
        if states[-1] != old:
            break
        assert killed.returncode == 9
    assert len(states) > 2
    assert ("Newer." in str(states[-1])) == (command not in ("install pdf", "remove pdf"))
    for host in (".claude", ".agents"):
        assert (f"{host}/skills/pdf/notes.md" in states[-1][1]) == (command != "remove pdf")
    assert ("pdf" in lock_of(project)["skills"]) == (command != "remove pdf")


def test_installs_take_turns_without_a_shared_state_folder(catalog, upstream, project, tmp_path, monkeypatch):
    monkeypatch.setenv("SKILLSEARCH_STATE_DIR", str(tmp_path / "other-state"))
    other = threading.Thread(target=SkillCatalog(project.path).install, args=["skill-creator"])
    with transaction(catalog.project) as change:
        other.start()
        other.join(0.3)
        change.lock.hosts = ["codex"]
    other.join()
    assert (lock_of(project)["hosts"], list(lock_of(project)["skills"])) == (["codex"], ["skill-creator"])


def test_a_linked_skills_folder_cannot_lead_out_of_the_project(catalog, upstream, project, tmp_path):
    (tmp_path / "outside").mkdir()
    (project.path / ".claude").symlink_to(tmp_path / "outside")
    with pytest.raises(CatalogError, match="outside the project"):
        catalog.install("pdf")
    assert not list((tmp_path / "outside").iterdir())


def test_a_damaged_journal_is_named(catalog, skills):
    catalog.create_skill("bread", "Bake bread.")
    for text in ("", "[]", '{"swaps": [1]}'):
        (catalog.project.state / "unfinished.json").write_text(text)
        with pytest.raises(CatalogError, match=r"unfinished\.json.* delete it"):
            catalog.list_sources()


def test_an_edit_during_a_change_stops_it(catalog, skills):
    catalog.create_skill("bread", "Bake bread.")
    with pytest.raises(CatalogError, match="edited just now"), transaction(catalog.project) as change:
        change.drop(skills / "bread", expected={"SKILL.md": "what it was before the edit"})
    assert (skills / "bread/SKILL.md").exists()


def test_verify_writes_nothing(catalog, upstream, project, own_home, monkeypatch):
    catalog.install("pdf")
    (own_home / "file").touch()
    monkeypatch.setenv("SKILLSEARCH_STATE_DIR", str(own_home / "file/state"))  # not even root can create this
    monkeypatch.setattr("tempfile.tempdir", str(own_home / "file/temp"))
    before = project.path.stat().st_mtime_ns
    assert SkillCatalog().verify()["ok"] and project.path.stat().st_mtime_ns == before


@pytest.mark.parametrize(("is_edited", "backups"), [(False, []), (True, ["Mine."])])
def test_undoing_a_killed_update_backs_up_only_later_edits(catalog, upstream, skills, own_home, is_edited, backups):
    catalog.install("pdf")
    upstream.skill("pdf", "Newer.")
    catalog.sync_sources()
    file = skills / "pdf/SKILL.md"
    for step in range(60):
        run_killed(step, "update")
        if file.exists() and "Newer." in file.read_text():
            break
        catalog.verify()
    if is_edited:
        file.write_text("Mine.")
    assert catalog.verify()["ok"] and "Newer." not in file.read_text()
    assert [path.read_text() for path in own_home.glob("state/backups/*/pdf/SKILL.md")] == backups
