"""A git worktree of its own for a child agent that runs something unreviewed."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from skillsearch._util.files import file_lock
from skillsearch._util.paths import StrPath, make_private, state_folder
from skillsearch.catalog.git.run import GitError, run_git
from skillsearch.errors import CatalogError

logger = logging.getLogger(__name__)


@dataclass
class Worktree:
    path: Path
    kept: bool = True  # final once the block has ended


@contextmanager
def scratch_worktree(project_dir: StrPath | None = None) -> Iterator[Worktree]:
    """A checkout of the project's HEAD. It is removed afterwards, unless anything in it was changed or committed."""
    project = Path(project_dir or ".").absolute()
    try:
        commit = run_git("-C", project, "rev-parse", "--verify", "HEAD^{commit}")
    except GitError as error:
        raise CatalogError(f"{project} is not in a git repository with a commit, so it can have no worktree") from error
    home = make_private(state_folder() / "worktrees")
    worktree = Worktree(Path(tempfile.mkdtemp(prefix="run-", dir=home)))
    lock = home / "worktrees.lock"  # git fails on a worktree that another run has half made
    with file_lock(lock):
        run_git("-C", project, "-c", "core.logAllRefUpdates=true", "worktree", "add", "--detach", worktree.path, commit)
    before = _state(worktree.path)
    try:
        yield worktree
    finally:
        try:
            if _state(worktree.path) == before:
                with file_lock(lock):
                    run_git("-C", project, "worktree", "remove", "--force", worktree.path)
                worktree.kept = False
        except CatalogError as error:
            logger.warning("keeping the worktree %s: %s", worktree.path, error)


def _state(path: Path) -> list[str]:
    """What a change to the worktree would alter. The reflog shows commits that HEAD has since left."""
    status = ("status", "--porcelain", "--ignored", "--untracked-files=all", "--ignore-submodules=none")
    return [run_git("-C", path, *command) for command in (status, ("rev-parse", "HEAD"), ("reflog", "--format=%H"))]
