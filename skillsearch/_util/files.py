"""Replacing, locking and evicting files, so that a crash or another process never sees half of one."""

import os
import re
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from skillsearch._util.paths import make_private

if TYPE_CHECKING:
    from filelock import BaseFileLock

ABANDONED_AFTER_S = 600
KEEP_FOLDERS = 64
KEEP_UNUSED_S = 30 * 24 * 3600
KEEP_SURPLUS_S = 24 * 3600  # for those past KEEP_FOLDERS, so that many tenants do not evict each other


def write_atomically(
    path: Path, chunks: Iterable[bytes | memoryview], *, private: bool = False, durable: bool = True
) -> None:
    """Replace `path` whole. It keeps its mode unless `private`, and is flushed to the disk if `durable`."""
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
    mode = 0o600 if private else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if not private:
                with suppress(FileNotFoundError):
                    draft.chmod(path.stat().st_mode)
            file.writelines(chunks)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if durable:
        remove_abandoned_drafts(path.parent)


def is_draft(name: str) -> bool:
    """Whether a file's name is that of an unfinished `write_atomically`, which a killed process leaves behind."""
    return name.endswith(".tmp") and re.fullmatch(r"\..+\.[0-9a-f]{12}\.tmp", name) is not None


def remove_abandoned_drafts(folder: Path) -> None:
    """Remove the drafts that are too old to belong to a running process."""
    with suppress(OSError):
        for path in folder.iterdir():
            if is_draft(path.name) and path.stat().st_mtime < time.time() - ABANDONED_AFTER_S:
                path.unlink()


def file_lock(path: Path, timeout: float = -1) -> "BaseFileLock":
    """A lock between processes and threads, freed when its holder dies. Waiting past `timeout` raises TimeoutError."""
    from filelock import FileLock  # slow to import, and readers never need it

    make_private(path.parent)
    return FileLock(path, timeout=timeout, mode=0o600)


@contextmanager
def cache_lock(path: Path) -> Iterator[None]:
    """Hold `file_lock`, however long that takes. A process that cannot write to the cache needs no lock."""
    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(file_lock(path))
        yield


def remove_tree(folder: Path) -> None:
    """Delete a folder of our own, also where files are read-only, as git's are. Windows refuses those at first."""
    import shutil

    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_symlink():
        return
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            path = Path(parent, name)
            with suppress(OSError):
                if not path.is_symlink():
                    path.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


def evict_unused(parent: Path) -> None:
    """Remove the folders in `parent` that were not used lately. Whoever uses one sets its modification time."""
    with suppress(OSError):
        by_use = sorted(((folder.stat().st_mtime, folder) for folder in parent.iterdir()), reverse=True)
        for position, (used, folder) in enumerate(by_use):
            keep_for = KEEP_UNUSED_S if position < KEEP_FOLDERS else KEEP_SURPLUS_S
            if used < time.time() - keep_for:
                remove_tree(folder)
