"""Where a project keeps its skills and its lock file, and where this user keeps what belongs with them."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from skillsearch._util.paths import StrPath, cache_folder, make_private, state_folder
from skillsearch.errors import CatalogError
from skillsearch.loading.hosts import HOSTS, PROJECT_FOLDERS, project_root
from skillsearch.skill import Skill

Result = dict[str, Any]  # ready for JSON

LOCK_FILE = "skillsearch.lock"
HOME_HOST = "claude-code"  # skills are installed and created in its folder


class Project:
    def __init__(self, project_dir: StrPath | None = None, cache_dir: StrPath | None = None) -> None:
        self.base = Path(project_dir or ".").expanduser().resolve()  # what relative paths start from
        self.root = project_root() if project_dir is None else self.base
        self.lock_path = self.root / LOCK_FILE
        self.cache_dir = cache_folder(cache_dir)
        key = hashlib.sha256(os.fsencode(os.path.normcase(self.root))).hexdigest()[:24]
        self.mirrors = self.cache_dir / "sources" / key
        self.state = state_folder() / "projects" / key
        self.parsed: dict[str, Skill] = {}  # by blob id: what a sync has read, until the index takes it

    def skills_folder(self, host: str = HOME_HOST) -> Path:
        return self.confine(self.root / HOSTS[host].project)

    def confine(self, path: Path) -> Path:
        """`path` with its links resolved. A cloned repository must not steer a write out of the project."""
        real = Path(os.path.realpath(path))
        if self.root not in real.parents or ".git" in real.relative_to(self.root).parts:
            raise CatalogError(f"{path} leads to {real}, outside the project's files, so nothing is written there")
        return real

    def skill_roots(self) -> list[Path]:
        """The hosts' folders that exist, in order of precedence."""
        return [root for folder in PROJECT_FOLDERS if (root := self.root / folder).is_dir()]

    def skills(self) -> Mapping[str, Skill]:
        """What the hosts' folders hold now, by name."""
        from skillsearch.service import SkillsService

        roots = self.skill_roots()
        if not any(any(root.iterdir()) for root in roots):
            return {}
        with SkillsService(roots, self.cache_dir, embedder=None) as service:
            return service.skills

    def back_up(self, path: Path) -> str:
        """Copy a folder, file or link to where neither a host nor a cleared cache will touch it."""
        backups = make_private(state_folder() / "backups")
        copy = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=backups)) / path.name
        if path.is_dir() and not path.is_symlink():
            shutil.copytree(path, copy, symlinks=True)
        else:
            shutil.copy2(path, copy, follow_symlinks=False)
        return str(copy)


def signal_change(skills_folder: Path) -> None:
    """Running services watch this time, and the file system's own clock may not have ticked."""
    os.utime(skills_folder, ns=(time.time_ns(),) * 2)
