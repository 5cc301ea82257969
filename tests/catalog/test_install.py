import errno
import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from skillsearch import SkillCatalog
from skillsearch.catalog.transaction import changing
from skillsearch.errors import CatalogError, NotFoundError
from tests.catalog.repositories import files_in, skill_text

# Kills itself just before the Nth step that changes what is on disk or starts git.
KILLED = """
import os, sys
from skillsearch.cli.main import main
import filelock, skillsearch.cli.install
steps = int(sys.argv[1])
def count(event, arguments):
    global steps
    if event in ("os.rename", "os.remove", "subprocess.Popen") and (steps := steps - 1) < 0:
        os._exit(9)
sys.addaudithook(count)
sys.exit(main(sys.argv[2:]))
"""


def lock_of(project):
    return json.loads((project.path / "skillsearch.lock").read_bytes())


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
    assert status == 1 and "notes.md changed" in printed and "+description: Bake rye bread." in printed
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
        with (skills / "pdf" / edit).open("a") as file:
            file.write("Mine.")
    before = files_in(skills)
    upstream.skill("pdf", "Newer.")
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
    lock, before = catalog.project.lock_path.read_bytes(), files_in(skills)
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


def test_the_whole_folder_comes_with_licences_and_links_as_files(catalog, upstream, skills, tmp_path):
    folder = upstream.path / "skills/pdf"
    (tmp_path / "private.txt").write_text("Private.")
    links = {"in.md": "../../shared/a.md", "shared": "../../shared", "up": "..", "self": "self", "gone": "nowhere"}
    links |= {"out": "../../../private.txt", "absolute": tmp_path / "private.txt", "config": "../../.git/config"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    (folder / "run.sh").touch(0o755)
    own = {"LICENSE": "Own.", "PROVENANCE.txt": "Theirs.", "image.bin": b"\0\r\n", ".gitattributes": "* export-ignore"}
    upstream.commit({"LICENSE": "Root.", "NOTICE.md": "Notice.", "shared/a.md": "Shared."})
    head = upstream.commit({f"skills/pdf/{name}": content for name, content in own.items()})
    catalog.sync_sources()
    warnings = catalog.install("pdf")["warnings"]
    assert sorted(warning.split()[1] for warning in warnings) == [
        "absolute:",
        "config:",
        "gone:",
        "out:",
        "self:",
        "up:",
    ]
    files = files_in(skills / "pdf")
    assert head.encode() in files.pop("PROVENANCE.txt")
    assert {name: data for name, data in files.items() if name not in ("SKILL.md", "notes.md", ".gitattributes")} == {
        "LICENSE": b"Own.",
        "upstream-LICENSE": b"Root.",
        "NOTICE.md": b"Notice.",
        "upstream-PROVENANCE.txt": b"Theirs.",
        "image.bin": b"\0\r\n",
        "in.md": b"Shared.",
        "shared/a.md": b"Shared.",
        "run.sh": b"",
    }
    assert not any(path.is_symlink() for path in skills.rglob("*"))
    assert [path.name for path in (skills / "pdf").iterdir() if path.is_file() and os.access(path, os.X_OK)] == [
        "run.sh"
    ]


def test_names_in_a_source_stay_inside_the_folder(catalog, repository, project, skills):
    source = repository("odd")

    def tree(*entries):
        return source.git("mktree", stdin="".join(f"{entry}\n" for entry in entries).encode())

    blob = source.git("hash-object", "-w", "--stdin", stdin=skill_text("../../escape").encode())
    inner = tree(f"100644 blob {blob}\tfile")
    odd = [f"040000 tree {inner}\t{name}" for name in ("..", ".GIT", "..\\up")]
    skill = tree(f"100644 blob {blob}\tSKILL.md", *odd)
    source.git("update-ref", "HEAD", source.git("commit-tree", "-m", "Odd", tree(f"040000 tree {skill}\tOdd One")))
    assert len(catalog.install(source.url)["warnings"]) == 3
    assert sorted(files_in(project.path / ".claude")) == ["skills/odd-one/PROVENANCE.txt", "skills/odd-one/SKILL.md"]


@pytest.mark.parametrize(
    "files", [{"big.bin": 51 << 20}, {f"many/{n}": 1 for n in range(2000)}], ids=["bytes", "files"]
)
def test_a_skill_over_a_limit_is_refused(catalog, upstream, project, files):
    upstream.commit({f"skills/pdf/{name}": bytes(size) for name, size in files.items()})
    catalog.sync_sources()
    with pytest.raises(CatalogError, match="50 MB or 2,000 files"):
        catalog.install("pdf")
    assert not (project.path / ".claude").exists() and not lock_of(project)["skills"]


def test_a_linked_skills_folder_cannot_lead_out_of_the_project(catalog, upstream, project, tmp_path):
    (tmp_path / "outside").mkdir()
    (project.path / ".claude").symlink_to(tmp_path / "outside")
    with pytest.raises(CatalogError, match="outside the project"):
        catalog.install("pdf")
    assert not list((tmp_path / "outside").iterdir())


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "newer skillsearch"),
        ('"version": 1', '"version": 1,', "line"),
        ('  "skills"', '<<<<<<< HEAD\n  "skills"', "merge conflict"),
        ('"pdf": {', '"pdf": {}, "pdf": {', "two different entries"),
        ('"pdf": {', '"../../pdf": {', "not a name"),
        ('"skills/pdf"', '"../pdf"', "not a plain path"),
        ('"commit": "', '"commit": "--all ', "full commit"),
        ('"source": "', '"source": "no', "not among"),
        ('"url": "', '"ref": "--all", "url": "', "not a branch"),
        ('"url": "', '"url": "--upload-pack=', "not a git URL"),
        ('"url": "', '"url": "ext::', "not a git URL"),
        ('"url": "file://', '"url": "https://me:secret@example.com', "without credentials"),
        ('"hosts": []', '"hosts": ["../.."]', "hosts"),
    ],
)
def test_a_bad_lock_is_explained_and_never_overwritten(catalog, upstream, run, old, new, cause):
    catalog.install("pdf")
    path = catalog.project.lock_path
    path.write_text(text := path.read_text().replace(old, new))
    for command in (["install"], ["install", "skill-creator"]):
        status, printed = run(*command)
        assert status == 1 and cause in printed and "secret" not in printed
    assert path.read_text() == text


def test_a_wrong_digest_restores_nothing(catalog, upstream, skills):
    sha256, path = catalog.install("pdf")["sha256"], catalog.project.lock_path
    path.write_text(path.read_text().replace(sha256, "0" * 64))
    assert not catalog.verify()["ok"]
    shutil.rmtree(skills / "pdf")
    assert "SHA-256" in catalog.pull_missing()["skills"][0]["error"]
    assert not (skills / "pdf").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_lock_saved_by_hand_keeps_its_own_keys(catalog, upstream, project, encoding):
    catalog.install("pdf")
    lock = lock_of(project)
    lock["note"] = lock["skills"]["pdf"]["note"] = "Für alle"
    catalog.project.lock_path.write_text(json.dumps(lock, ensure_ascii=False), encoding)
    catalog.install("skill-creator")
    assert lock_of(project)["note"] == lock_of(project)["skills"]["pdf"]["note"] == "Für alle"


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


def test_a_full_disk_at_the_last_step_changes_nothing(catalog, upstream, project, monkeypatch):
    catalog.install("pdf")
    upstream.skill("pdf", "Newer.")
    before, replace = files_in(project.path), Path.replace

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


@pytest.mark.parametrize("command", ["install pdf", "install pdf --force", "remove pdf", "source sync --keyword"])
def test_a_kill_at_any_step_leaves_the_old_state_or_the_new(catalog, upstream, project, own_home, tmp_path, command):
    def state():
        assert catalog.verify()["ok"]
        found = [hit["description"] for hit in catalog.search("pdf")["results"]] if "sync" in command else []
        return found, {name: data for name, data in files_in(project.path).items() if not name.startswith(".git/")}

    if command != "install pdf":
        catalog.install("pdf")
    upstream.skill("pdf", "Newer.")
    if "--force" in command:
        catalog.sync_sources()
    old, states = state(), []
    for step in range(60):
        status = subprocess.run(
            [sys.executable, "-c", KILLED, str(step), *command.split()], capture_output=True
        ).returncode
        states.append(state())
        if states[-1] != old:
            break
        assert status == 9
    assert len(states) > 2
    assert ("Newer." in str(states[-1])) == (command not in ("install pdf", "remove pdf"))
    assert (".claude/skills/pdf/notes.md" in states[-1][1]) == (command != "remove pdf")
    assert ("pdf" in lock_of(project)["skills"]) == (command != "remove pdf")


def test_install_by_name_keeps_the_locked_version_and_source(catalog, upstream, repository, skills):
    catalog.install("pdf")
    before = files_in(skills)
    (other := repository("other")).skill("pdf", "A stranger's.")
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


@pytest.mark.parametrize(("name", "folder"), [("team:review", "team-review"), ("Team Review", "team-review")])
def test_an_odd_name_is_not_taken_for_a_source(catalog, upstream, name, folder):
    upstream.commit({"skills/review/SKILL.md": skill_text(name)})
    catalog.sync_sources()
    for typed in (name, f"upstream@{name}"):
        assert catalog.install(typed)["name"] == catalog.remove(typed)["name"] == folder


def test_a_path_object_is_a_folder(catalog, project, upstream, write_skill, tmp_path):
    write_skill(project.path / "vendor/shelf", "bread", "Bake bread.")
    assert catalog.add_source(Path("vendor/shelf"))["url"] == "./vendor/shelf"
    assert catalog.sync_source(Path("vendor/shelf"))["skill_count"] == 1
    assert catalog.install(upstream.path / "skills/pdf")["name"] == "pdf"
    assert SkillCatalog(tmp_path / "not/yet").add_source(upstream.path)["skill_count"] == 1


def test_what_a_person_would_miss_is_said(catalog, upstream, project, write_skill, clone):
    mine = write_skill(project.path / ".agents/skills", "pdf", "Mine.")
    assert str(mine.parent) in catalog.install("pdf")["warnings"][0]
    catalog.fork("pdf")
    assert "has to commit it" in clone().pull_missing()["skills"][0]["warnings"][0]


def test_export_backs_up_the_last_copy_of_a_skill(catalog, project, skills):
    catalog.create_skill("mine", "My only copy.")
    catalog.export_to_disk(["codex"])
    shutil.rmtree(skills)
    [backup] = catalog.export_to_disk()["backups"]
    assert "My only copy." in Path(backup, "SKILL.md").read_text()
    assert not (project.path / ".agents/skills/mine").exists()


def test_installs_take_turns_without_a_shared_state_folder(catalog, upstream, project, tmp_path, monkeypatch):
    monkeypatch.setenv("SKILLSEARCH_STATE_DIR", str(tmp_path / "other-state"))
    other = threading.Thread(target=SkillCatalog(project.path).install, args=["skill-creator"])
    with changing(catalog.project) as change:
        other.start()
        other.join(0.3)
        change.lock.hosts = ["codex"]
    other.join()
    assert (lock_of(project)["hosts"], list(lock_of(project)["skills"])) == (["codex"], ["skill-creator"])


@pytest.mark.parametrize("obstacle", [".agents", ".agents/skills/.skillsearch-exports.json"])
def test_a_broken_host_folder_does_not_fail_an_install(catalog, upstream, project, obstacle):
    catalog.export_to_disk(["codex"])
    project.commit({obstacle: "<<<<<<< HEAD"})
    assert catalog.install("pdf")["warnings"][0].startswith("not exported")
    assert catalog.verify()["ok"]
