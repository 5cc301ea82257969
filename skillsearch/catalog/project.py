"""Where a project keeps its skills and its lock file, and where its cache and state lie."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Collection, Mapping
from pathlib import Path

from skillsearch._util.paths import StrPath, cache_folder, make_private, project_root, state_folder
from skillsearch.catalog.runtime_files import holds_dependencies
from skillsearch.catalog.skill_files import runtime_paths
from skillsearch.errors import CatalogError
from skillsearch.loading.hosts import DEFAULT_HOST, HOSTS, PROJECT_FOLDERS, in_home
from skillsearch.skill import Skill

LOCK_FILE = "skillsearch.lock"


class Project:
    """A folder with a lock file. `root` is the one key of its lock, trust, learnings and cached sources."""

    def __init__(self, project_dir: StrPath | None = None, cache_dir: StrPath | None = None) -> None:
        self.base = Path(project_dir or ".").expanduser().resolve()  # what relative paths start from
        self.root = project_root() if project_dir is None else self.base
        self.lock_path = self.root / LOCK_FILE
        self.cache_dir = cache_folder(cache_dir)
        key = hashlib.sha256(os.fsencode(os.path.normcase(self.root))).hexdigest()[:24]
        self.mirrors = self.cache_dir / "sources" / key
        self.state = state_folder() / "projects" / key

    def host_folder(self, host: str = DEFAULT_HOST) -> Path:
        """The host's folder, for reading."""
        return self.root / HOSTS[host].project

    def skills_folder(self, host: str = DEFAULT_HOST) -> Path:
        """The host's folder, for writing."""
        return self.confine(self.host_folder(host))

    def confine(self, path: Path) -> Path:
        """Resolve the links in `path`, and refuse it if they lead out of the project, as a cloned one's might."""
        real = Path(os.path.realpath(path))
        if self.root not in real.parents or ".git" in real.relative_to(self.root).parts:
            raise CatalogError(f"{path} leads to {real}, outside the project's files, so nothing is written there")
        return real

    def skill_roots(self) -> list[Path]:
        """The hosts' folders that exist, in order of precedence."""
        return [self.root / folder for folder in PROJECT_FOLDERS if (self.root / folder).is_dir()]

    def skills(self) -> Mapping[str, Skill]:
        """What the hosts' folders hold now, by name."""
        from skillsearch.service import SkillsService

        roots = self.skill_roots()
        if not any(any(root.iterdir()) for root in roots):
            return {}
        with SkillsService(roots, self.cache_dir, embedder=None, examples=()) as service:
            return service.skills

    def command(self, arguments: str) -> str:
        """The command line to advise for this project."""
        return f"skillsearch {arguments}"


class UserProject(Project):
    """The user's own skills, with a lock file in the default host's configuration folder."""

    def __init__(self, current: Project) -> None:
        super().__init__(self.host_folder().parent, current.cache_dir)
        self.base = current.base

    def host_folder(self, host: str = DEFAULT_HOST) -> Path:
        return in_home(HOSTS[host].user)

    def skill_roots(self) -> list[Path]:
        return [root for root in dict.fromkeys(map(self.host_folder, HOSTS)) if root.is_dir()]

    def confine(self, path: Path) -> Path:
        """These links are the user's own, and often lead into a repository of dotfiles."""
        return Path(os.path.realpath(path))

    def command(self, arguments: str) -> str:
        return f"skillsearch {arguments} --user"


def back_up(path: Path, counted: Collection[str] | None = None) -> str | None:
    """Copy what is at `path`, if anything, into the state folder, where no host reads it. Returns the copy's path.

    If a skill's `counted` files are given, the dependency folders among its runtime files are left out.
    """
    if not os.path.lexists(path):
        return None
    runtime = [] if counted is None else runtime_paths(path, counted)
    backups = make_private(state_folder() / "backups")
    copy = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=backups)) / path.name
    copy_path(path, copy, [name for name in runtime if holds_dependencies(path / name)])
    return str(copy)


def copy_path(path: Path, copy: Path, without: Collection[str] = ()) -> None:
    """Copy a folder, file or link as it is, `without` these paths in it. A socket or a pipe holds nothing to copy."""
    left_out = {path / name for name in without}

    def skipped(folder: str, names: list[str]) -> list[str]:
        entries = (Path(folder, name) for name in names)
        return [entry.name for entry in entries if entry in left_out or entry.is_socket() or entry.is_fifo()]

    if path.is_dir() and not path.is_symlink():
        shutil.copytree(path, copy, symlinks=True, ignore=skipped)
    else:
        shutil.copy2(path, copy, follow_symlinks=False)
