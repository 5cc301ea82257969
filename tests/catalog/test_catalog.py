"""No sequence of catalog operations and hand edits loses a user's bytes."""

import json
import shutil
from contextlib import suppress
from itertools import count

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from skillsearch import SkillCatalog
from skillsearch._util.paths import state_folder
from skillsearch.errors import CatalogError, NotFoundError
from tests.catalog.repositories import Repository, append, files_in, pack, skill_text, write

NAMES = st.sampled_from(["bread", "jam"])
HOSTS = st.sampled_from([".claude", ".claude", ".agents"])
RUNTIME_FILES = ["out/report.txt", "out/deep/log.txt", "local.cfg"]
FILES = st.sampled_from(["SKILL.md", "notes.md", "mine.txt", ".env", "PROVENANCE.txt", ".gitignore", *RUNTIME_FILES])
OPERATIONS = {
    "install": lambda catalog, name, **flags: catalog.install(name, **flags),
    "install alone": lambda catalog, name, **flags: catalog.install(name, alone=True, **flags),
    "install an archive": lambda catalog, name, **flags: catalog.install(f"../packed.zip@{name}", **flags),
    "accept": lambda catalog, name, **flags: catalog.accept([name], **flags),
    "update both": lambda catalog, name, **flags: catalog.update(["bread", "jam"], **flags),
    "install all": lambda catalog, name, **flags: catalog.install_many(["upstream@*"], **flags),
    "restore": lambda catalog, name, **flags: catalog.pull_missing(**flags),
    "update": lambda catalog, name, **flags: catalog.update(name, **flags),
    "update all": lambda catalog, name, **flags: catalog.update(**flags),
    "fork": lambda catalog, name, **flags: catalog.fork(name, **flags),
    "fork a copy": lambda catalog, name, **flags: catalog.fork("jam", name, **flags),
}
WITHOUT_DRY_RUN = {
    "remove": lambda catalog, name, force: catalog.remove(name, force),
    "remove both": lambda catalog, name, force: catalog.remove_many(["bread", "jam"], force),
    "delete": lambda catalog, name, force: catalog.delete_skill(name),
    "write": lambda catalog, name, force: catalog.sync_skills([{"name": name, "description": "Ours.", "body": "New."}]),
    "describe": lambda catalog, name, force: catalog.sync_skills([{"name": name, "description": "Bake it."}]),
    "export": lambda catalog, name, force: catalog.export_to_disk(["codex"], force),
}


def statuses(result, key):
    return [skill[key] for skill in result.get("skills", [result, *result.get("siblings", [])])]


class Team(RuleBasedStateMachine):
    """Each hand edit writes a line of its own. An operation may move such a line into a backup, but never lose it."""

    def __init__(self, folder, user, monkeypatch):
        super().__init__()
        monkeypatch.setenv("SKILLSEARCH_STATE_DIR", str(folder / "state"))
        monkeypatch.setenv("HOME", str(folder / "project"))
        self.root = folder / "project"
        self.numbers = count()
        self.upstream = Repository(folder / "upstream")
        files = {"bread/SKILL.md": skill_text("bread", body="Run /jam."), "jam/SKILL.md": skill_text("jam")}
        files |= {f"{name}/.gitignore": "out/\n*.cfg\n" for name in ("bread", "jam")}
        self.upstream.commit(files)
        pack(folder / "packed.zip", files)
        self.catalog = SkillCatalog(self.root, folder / "cache", embedder=None, user=user)
        self.catalog.add_source(self.upstream.url)
        self.catalog.install_many(["bread", "jam"])
        self.catalog.export_to_disk(["goose"])
        self.old_locks = [self.catalog.project.lock_path.read_bytes()]
        self.lines = set()

    def lines_on_disk(self):
        files = [*files_in(self.root).values(), *files_in(state_folder() / "backups").values()]
        return {
            line for data in files for line in data.decode(errors="replace").splitlines() if line.startswith("Mine ")
        }

    def modes(self):
        return {path: path.stat().st_mode for path in self.root.glob(".claude/skills/*/*.md")}

    @initialize(name=NAMES, file=FILES)
    def begin_with_an_exported_edit(self, name, file):
        self.edit(".claude", name, file)
        self.catalog.export_to_disk()

    @rule(host=HOSTS, name=NAMES, file=FILES)
    def edit(self, host, name, file):
        path = self.root / host / "skills" / name / file
        path.parent.mkdir(parents=True, exist_ok=True)
        append(path, f"Mine {next(self.numbers)}\n")
        self.lines = self.lines_on_disk()

    @rule(name=NAMES, file=FILES, mode=st.sampled_from([0o600, 0o644, 0o750]))
    def change_mode(self, name, file, mode):
        with suppress(FileNotFoundError):
            (self.root / ".claude/skills" / name / file).chmod(mode)

    @rule(host=HOSTS, name=NAMES, file=st.none() | FILES)
    def delete(self, host, name, file):
        folder = self.root / host / "skills" / name
        if file:
            (folder / file).unlink(missing_ok=True)
        else:
            shutil.rmtree(folder, ignore_errors=True)
        self.lines = self.lines_on_disk()

    @rule(name=NAMES, file=st.sampled_from(["SKILL.md", "notes.md", *RUNTIME_FILES]))
    def publish_and_update(self, name, file):
        write(self.upstream.path, {f"{name}/{file}": ""})
        self.upstream.git("add", "--force", f"{name}/{file}")
        self.upstream.commit({f"{name}/{file}": skill_text(name, f"Version {next(self.numbers)}.")})
        before = self.modes()
        self.operate("update all", name, force=False)
        assert all(before.get(path, mode) == mode for path, mode in self.modes().items())

    @rule(name=NAMES, age=st.integers(0, 3), keep=st.booleans())
    def pull_a_colleagues_lock(self, name, age, keep):
        lock = json.loads(self.old_locks[-1 - age % len(self.old_locks)])
        if not keep:
            lock["skills"].pop(name, None)
        self.catalog.project.lock_path.write_text(json.dumps(lock))
        self.operate("restore", name, force=False)

    @rule(name=NAMES, age=st.integers(0, 3))
    def merge_a_colleagues_removal(self, name, age):
        """Git leaves the lock in conflict, and somebody begins to edit it."""
        path = self.catalog.project.lock_path
        base = self.old_locks[-1 - age % len(self.old_locks)]
        theirs = json.loads(base)
        theirs["skills"].pop(name, None)
        ours = path.read_bytes()
        repository = Repository(path.parent)
        for stage, data in enumerate([base, ours, json.dumps(theirs).encode()], 1):
            blob = repository.git("hash-object", "-w", "--stdin", stdin=data)
            repository.git("update-index", "--index-info", stdin=f"100644 {blob} {stage}\t{path.name}\n".encode())
        path.write_text(f"<<<<<<< HEAD\nMine {next(self.numbers)}\n")
        self.lines = self.lines_on_disk()
        self.operate("restore", name, force=False)
        self.no_line_is_lost()
        shutil.rmtree(path.parent / ".git")
        if path.read_text().startswith("<"):  # both sides changed that skill
            path.write_bytes(ours)
            self.old_locks.pop()
            self.lines = self.lines_on_disk()

    @rule(operation=st.sampled_from(list(OPERATIONS)), name=NAMES, force=st.booleans())
    def operate(self, operation, name, force):
        """After a dry run, which writes nothing and foretells the result."""

        def attempt(key, **flags):
            try:
                return statuses(OPERATIONS[operation](self.catalog, name, force=force, **flags), key)
            except (CatalogError, NotFoundError) as error:
                return statuses(error.result, "status") if hasattr(error, "result") else str(error)

        before = files_in(self.root), files_in(state_folder())
        foretold = attempt("outcome", dry_run=True)
        assert (files_in(self.root), files_in(state_folder())) == before
        assert attempt("status") == foretold
        self.old_locks.append(self.catalog.project.lock_path.read_bytes())

    @rule(operation=st.sampled_from(list(WITHOUT_DRY_RUN)), name=NAMES, force=st.booleans())
    def author(self, operation, name, force):
        with suppress(CatalogError, NotFoundError):
            WITHOUT_DRY_RUN[operation](self.catalog, name, force)

    @invariant()
    def no_line_is_lost(self):
        assert self.lines <= self.lines_on_disk()


def test_no_sequence_loses_a_users_bytes(tmp_path, monkeypatch):
    runs = count()

    def start():
        run = next(runs)
        return Team(tmp_path / str(run), run % 4 == 3, monkeypatch)

    run_state_machine_as_test(start, settings=settings(max_examples=20, stateful_step_count=15))
