"""Changing skill folders and the lock file together, all or nothing.

Drafts are written beside the skills folder and renamed into place; replacing the lock file then commits. Each rename
is first noted in a journal, so that the next run can undo a change that was killed. The journal lies in the user's
state folder, where a cloned repository cannot forge one.
"""

import hashlib
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from skillsearch._util.files import remove_tree, write_atomically
from skillsearch._util.records import RecordError, read_record, write_record
from skillsearch.catalog.lockfile import Lock, read_lock, remember_locked
from skillsearch.catalog.project import LOCK_FILE, Project, back_up
from skillsearch.catalog.skill_files import Digests, Files, digests_on_disk, folder_digest, runtime_paths, write_folder
from skillsearch.errors import CatalogError
from skillsearch.loading.hosts import HOSTS
from skillsearch.loading.io import MAX_FILE_BYTES

logger = logging.getLogger(__name__)

DRAFT_PREFIX = ".skillsearch-draft-"
JOURNAL = "unfinished.json"
JOURNAL_VERSION = 1
MUTEX = ".skillsearch-busy"  # in the project, which users and containers share even when their state folders differ


class _Swap(NamedTuple):
    target: Path
    workspace: Path  # holds the draft as `new`, and afterwards what it replaced as `old`
    has_draft: bool
    expected: Digests | None = None
    keeps_runtime: bool = False


class Transaction:
    """Edit `lock`, and `put` or `drop` files and folders.

    `expected` is what the caller saw in the folder. If somebody has edited it since, the transaction fails.
    With `keeps_runtime`, the old folder's runtime files move into the new one, once that is committed.
    """

    def __init__(self, project: Project, lock: Lock) -> None:
        self.project = project
        self.lock = lock
        self._lock_before = None if lock.is_merged else lock.to_bytes()
        self.pending: list[_Swap] = []  # what the next `apply` does
        self._applied: list[_Swap] = []
        self._workspaces: list[Path] = []
        self._written: dict[str, str] = {}  # each draft's digest by its workspace, to tell later edits from our work

    def put(self, target: Path, files: Files, expected: Digests | None = None, keeps_runtime: bool = False) -> None:
        self.put_draft(target, lambda draft: write_folder(draft, files), expected, keeps_runtime)

    def put_file(self, target: Path, data: bytes) -> None:
        self.put_draft(target, lambda draft: _write_successor(draft, data, target))

    def put_draft(
        self, target: Path, write: Callable[[Path], None], expected: Digests | None = None, keeps_runtime: bool = False
    ) -> None:
        """`write` creates the new file or folder at the path that it is given."""
        workspace = self._workspace(target)
        write(workspace / "new")
        self._written[str(workspace)] = _digest_of(workspace / "new")
        self.pending.append(_Swap(target, workspace, True, expected, keeps_runtime))

    def drop(self, target: Path, expected: Digests | None = None) -> None:
        if os.path.lexists(target):
            self.pending.append(_Swap(target, self._workspace(target), False, expected))

    def apply(self, lock_digest: str | None = None) -> None:
        """Rename the drafts into place. They are still undone unless the transaction commits."""
        swaps = self.pending
        self.pending = []
        for swap in swaps:
            if swap.expected is not None and digests_on_disk(swap.target, swap.expected) != swap.expected:
                raise CatalogError(f"{swap.target} was edited just now, so nothing was changed; try again")
        self._applied += swaps
        if self._applied:
            noted = [(str(swap.target), str(swap.workspace), swap.has_draft) for swap in self._applied]
            journal = {"swaps": noted, "lock": lock_digest, "written": self._written}
            write_record(self.project.state / JOURNAL, JOURNAL_VERSION, journal)
        for target, workspace, has_draft, *_ in swaps:
            if has_draft and (workspace / "new").is_file() and target.is_file():  # a file is never absent
                shutil.copy2(target, workspace / "old", follow_symlinks=False)
            elif os.path.lexists(target):
                target.rename(workspace / "old")
            if has_draft:
                (workspace / "new").replace(target)

    def commit(self) -> None:
        project = self.project
        lock = self.lock.to_bytes()
        if lock == self._lock_before:
            self.apply()
        else:
            if len(lock) > MAX_FILE_BYTES:
                raise CatalogError(f"the lock file would pass its limit of {MAX_FILE_BYTES >> 20} MB; install fewer")
            draft = project.root / f".{LOCK_FILE}.next.tmp"
            _write_successor(draft, lock, project.lock_path)
            self.apply(hashlib.sha256(lock).hexdigest())
            draft.replace(project.lock_path)
        if self._applied:
            (project.state / JOURNAL).unlink()
            _signal_change(project)
        remember_locked(project, self.lock.skills)

    def close(self) -> None:
        """Undo what was not committed, and delete the drafts."""
        _undo_unfinished(self.project, may_be_edited=False)
        for swap in self._applied:
            old = swap.workspace / "old"  # gone, if the swap was undone
            for path in runtime_paths(old, swap.expected or ()) if swap.keeps_runtime else ():
                _move_or_back_up(old / path, swap.target / path)
        for workspace in self._workspaces:
            remove_tree(workspace)
        _remove_lock_drafts(self.project)

    def _workspace(self, target: Path) -> Path:
        target.parent.mkdir(parents=True, exist_ok=True)
        roots = (root for root in _skills_folders(self.project) if root in target.parents)
        beside = next(map(_drafts_folder, roots), target.parent)
        workspace = Path(tempfile.mkdtemp(prefix=DRAFT_PREFIX, dir=beside))
        self._workspaces.append(workspace)
        return workspace


@contextmanager
def transaction(project: Project, read: Callable[[Path], Lock] = read_lock) -> Iterator[Transaction]:
    """Commit when the block ends without an error. Other writers wait meanwhile, so fetch beforehand."""
    from filelock import FileLock  # slow to import, and readers do not need it

    with FileLock(project.root / MUTEX, mode=0o666):
        try:
            _undo_unfinished(project, may_be_edited=True)
            _remove_abandoned_drafts(project)
            with closing(Transaction(project, read(project.lock_path))) as change:
                yield change
                change.commit()
        finally:
            with suppress(OSError):  # a waiting process notices, and locks a new file
                (project.root / MUTEX).unlink()


def current_lock(project: Project, read: Callable[[Path], Lock] = read_lock) -> Lock:
    """Read the lock file, after any change that is under way has been finished or undone."""
    if (project.state / JOURNAL).exists():
        with transaction(project, lambda path: Lock()):  # which writes nothing
            return read(project.lock_path)
    return read(project.lock_path)


def settled_lock(project: Project) -> Lock:
    """As `current_lock`, but also wait for another user's change. It needs no right to write."""
    if os.path.lexists(project.root / MUTEX):
        with suppress(OSError), transaction(project) as change:
            return change.lock
    return current_lock(project)


def _write_successor(draft: Path, data: bytes, target: Path) -> None:
    """Write a file with the mode of the one that it will replace."""
    write_atomically(draft, [data])
    if target.is_file() and not target.is_symlink():
        shutil.copymode(target, draft)


def _move_or_back_up(old: Path, new: Path) -> None:
    if not os.path.lexists(new):
        with suppress(OSError):  # a file is in the way of its folder
            new.parent.mkdir(parents=True, exist_ok=True)
            old.rename(new)
            return
    if all(path.is_dir() and not path.is_symlink() for path in (old, new)):
        for child in list(old.iterdir()):
            _move_or_back_up(child, new / child.name)
    else:
        logger.warning("the new version has taken the place of %s; what was there is in %s", new, back_up(old))


def _parse_journal(content: Any) -> tuple[list[_Swap], str | None, dict[str, str]]:
    """The swaps, the digest of the lock file that commits them, and the drafts' digests."""
    swaps = [_Swap(Path(target), Path(workspace), has_draft) for target, workspace, has_draft in content["swaps"]]
    return swaps, content["lock"], dict(content.get("written", {}))


def _undo_unfinished(project: Project, *, may_be_edited: bool) -> None:
    path = project.state / JOURNAL
    try:
        journal = read_record(path, JOURNAL_VERSION, _parse_journal)
    except RecordError:
        advice = f"delete it, then run: {project.command('verify')}"
        raise CatalogError(f"{path}, the record of an interrupted change, is damaged; {advice}") from None
    if journal is None:
        return
    swaps, lock_digest, written = journal
    lock = project.lock_path.read_bytes() if project.lock_path.is_file() else b""
    if hashlib.sha256(lock).hexdigest() != lock_digest:
        for swap in reversed(swaps):
            _undo(swap, written.get(str(swap.workspace)), may_be_edited)
    _signal_change(project)
    path.unlink()


def _undo(swap: _Swap, written: str | None, may_be_edited: bool) -> None:
    target, workspace, has_draft, *_ = swap
    if has_draft and workspace.is_dir() and not os.path.lexists(workspace / "new") and os.path.lexists(target):
        if may_be_edited and not (written and _digest_of(target) == written):
            logger.warning("undoing an interrupted change; what it wrote is in %s", back_up(target))
        target.rename(workspace / "new")
    if not os.path.lexists(target):
        with suppress(FileNotFoundError):
            (workspace / "old").rename(target)


def _digest_of(folder: Path) -> str:
    """Empty for a file, and for a folder in which an edit could go unnoticed."""
    digests = digests_on_disk(folder)
    return folder_digest(digests) if all(digests.values()) else ""


def _remove_abandoned_drafts(project: Project) -> None:
    """Those of a killed run. Its journal may be lost or another user's, so what it had moved aside is backed up."""
    _remove_lock_drafts(project)
    for folder in _skills_folders(project):
        for workspace in _drafts_folder(folder).glob(f"{DRAFT_PREFIX}*"):
            if workspace.is_dir() and not workspace.is_symlink() and os.access(workspace, os.R_OK):
                if backup := back_up(workspace / "old"):
                    logger.warning("what an interrupted change replaced is in %s", backup)
                remove_tree(workspace)


def _remove_lock_drafts(project: Project) -> None:
    for draft in project.root.glob(f".*{LOCK_FILE}.*.tmp"):
        draft.unlink()


def _skills_folders(project: Project) -> Iterator[Path]:
    """Each host's folder once, apart from one that links out of the project."""
    for host in {project.host_folder(host): host for host in HOSTS}.values():
        with suppress(CatalogError):
            yield project.skills_folder(host)


def _drafts_folder(skills_folder: Path) -> Path:
    """Where no host looks for skills, unless that would be on another file system."""
    return skills_folder if os.path.ismount(skills_folder) else skills_folder.parent


def _signal_change(project: Project) -> None:
    """Running services watch these times, and the file system's own clock may not have ticked."""
    for folder in _skills_folders(project):
        now = time.time_ns()
        with suppress(OSError):
            os.utime(folder, ns=(now, now))
