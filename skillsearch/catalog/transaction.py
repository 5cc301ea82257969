"""Changing skill folders and the lock file together, all or nothing.

Drafts are written beside the skills folder and renamed in; replacing the lock file then commits. The renames are
noted first, in the user's state where no repository can forge them, so that the next run can undo a killed one.
"""

import hashlib
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from skillsearch._util.files import file_lock, write_atomically
from skillsearch.catalog.lockfile import Lock, read_lock
from skillsearch.catalog.project import LOCK_FILE, Project, signal_change
from skillsearch.catalog.skill_files import Files, write_folder
from skillsearch.errors import CatalogError
from skillsearch.loading.hosts import HOSTS
from skillsearch.loading.io import MAX_FILE_BYTES

logger = logging.getLogger(__name__)

DRAFT_PREFIX = ".skillsearch-draft-"
JOURNAL = "unfinished.json"


class Change:
    """Edit `lock`, and `put` or `drop` things directly in a skills folder. Nothing shows until the block ends."""

    def __init__(self, lock: Lock) -> None:
        self.lock = lock
        self.swaps: list[tuple[Path, Path, bool]] = []  # a target, its workspace, and whether that has a draft

    def put(self, target: Path, content: Files | bytes) -> None:
        draft = self._workspace(target, True) / "new"
        if isinstance(content, bytes):
            draft.write_bytes(content)
        else:
            write_folder(draft, content)

    def drop(self, target: Path) -> None:
        if os.path.lexists(target):
            self._workspace(target, False)

    def _workspace(self, target: Path, has_draft: bool) -> Path:
        target.parent.mkdir(parents=True, exist_ok=True)
        workspace = Path(tempfile.mkdtemp(prefix=DRAFT_PREFIX, dir=_drafts_folder(target.parent)))
        self.swaps.append((target, workspace, has_draft))
        return workspace


@contextmanager
def changing(project: Project) -> Iterator[Change]:
    """One process at a time. Never fetch inside the block."""
    with _turn(project):
        _undo_unfinished(project, keep=True)
        change = Change(read_lock(project.lock_path))
        before = change.lock.to_bytes()
        try:
            yield change
            after = change.lock.to_bytes()
            _commit(project, change, None if after == before else after)
        finally:
            _undo_unfinished(project, keep=False)
            for _, workspace, _ in change.swaps:
                shutil.rmtree(workspace, ignore_errors=True)
            _clear_drafts(project)


def current_lock(project: Project) -> Lock:
    if not (project.state / JOURNAL).exists():
        return read_lock(project.lock_path)
    with changing(project) as change:
        return change.lock


@contextmanager
def _turn(project: Project) -> Iterator[None]:
    """Users and containers share a project but no state folder, so its own folder is locked too, where that works."""
    with file_lock(project.state / "change.lock"), ExitStack() as stack:
        with suppress(ImportError, OSError):
            import fcntl

            folder = os.open(project.root, os.O_RDONLY)
            stack.callback(os.close, folder)
            fcntl.flock(folder, fcntl.LOCK_EX)
            stack.callback(fcntl.flock, folder, fcntl.LOCK_UN)  # closing alone would leave it to a forked child
        yield


def _commit(project: Project, change: Change, lock: bytes | None) -> None:
    swaps = [(str(target), str(workspace), has_draft) for target, workspace, has_draft in change.swaps]
    lock_draft = project.root / f".{LOCK_FILE}.next.tmp"
    if lock:  # written first, so that the renames follow one another within microseconds
        if len(lock) > MAX_FILE_BYTES:
            raise CatalogError(f"the lock file would pass its limit of {MAX_FILE_BYTES >> 20} MB; remove some skills")
        project.root.mkdir(parents=True, exist_ok=True)
        write_atomically(lock_draft, [lock])
        if project.lock_path.is_file() and not project.lock_path.is_symlink():
            shutil.copymode(project.lock_path, lock_draft)
    if swaps:
        journal = {"version": 1, "swaps": swaps, "lock": lock and hashlib.sha256(lock).hexdigest()}
        write_atomically(project.state / JOURNAL, [json.dumps(journal).encode()], private=True)
    for target, workspace, has_draft in change.swaps:
        if os.path.lexists(target):
            target.rename(workspace / "old")
        if has_draft:
            (workspace / "new").rename(target)
    if lock:
        lock_draft.replace(project.lock_path)
    for folder in {target.parent for target, _, _ in change.swaps}:
        signal_change(folder)
    (project.state / JOURNAL).unlink(missing_ok=True)


def _undo_unfinished(project: Project, *, keep: bool) -> None:
    """With `keep`, time has passed, and what is taken back may have been edited since."""
    try:
        journal = json.loads((project.state / JOURNAL).read_bytes())
    except FileNotFoundError:
        return
    lock = project.lock_path.read_bytes() if project.lock_path.is_file() else b""
    for target, workspace, has_draft in journal["swaps"] if hashlib.sha256(lock).hexdigest() != journal["lock"] else ():
        place, old, new = Path(target), Path(workspace, "old"), Path(workspace, "new")
        if has_draft and old.parent.is_dir() and not os.path.lexists(new) and os.path.lexists(place):
            if keep:
                logger.warning("undoing an interrupted change; what it wrote is in %s", project.back_up(place))
            place.rename(new)
        with suppress(FileNotFoundError):
            if not os.path.lexists(place):
                old.rename(place)
            signal_change(place.parent)
    (project.state / JOURNAL).unlink()


def _clear_drafts(project: Project) -> None:
    """Those of a run that was killed."""
    for draft in project.root.glob(f".*{LOCK_FILE}.*.tmp"):
        draft.unlink()
    for host in HOSTS:
        with suppress(CatalogError):
            for workspace in _drafts_folder(project.skills_folder(host)).glob(f"{DRAFT_PREFIX}*"):
                shutil.rmtree(workspace, ignore_errors=True)


def _drafts_folder(skills_folder: Path) -> Path:
    """Out of every host's sight, unless that would be another file system."""
    return skills_folder if os.path.ismount(skills_folder) else skills_folder.parent
