"""Finds the SKILL.md files under a folder, and settles which of two skills with one name loads.

The search runs at every start, so it works on strings, which are quicker than `Path`s.
"""

import os
import stat
from collections.abc import Collection, Iterable, Iterator
from operator import attrgetter
from pathlib import Path

from skillsearch.errors import SkillFileError
from skillsearch.loading.io import SKILL_FILE, describe_error, is_skill_file, link_target, require_regular
from skillsearch.skill import Notice

MAX_FOLDER_DEPTH = 8
SKILLS_FOLDER = "skills"
RESOURCE_FOLDERS = frozenset(
    {"assets", "evals", "examples", "references", "resources", "scripts", "template", "templates"}
)
SEARCHED_DOT_FOLDERS = frozenset({".curated", ".experimental", ".system"})
DEPENDENCY_FOLDERS = frozenset(
    {"node_modules", "bower_components", "venv", "site-packages", "dist-packages", "__pycache__", "__pypackages__"}
)

Found = tuple[str, os.stat_result]
_Folder = tuple[str, str]  # as reached, and with its links resolved


def is_dependency_folder(name: str, content: Collection[str]) -> bool:
    """Whether a folder with these entries holds installed packages, which are not searched for skills."""
    return name in DEPENDENCY_FOLDERS or "pyvenv.cfg" in content


def why_not_searched(name: str, parent: str, *, in_root: bool, in_skill: bool) -> str:
    """Why a subfolder may hold no skills, on disk or in git, with the fix; or "" if it is searched.

    `parent` names the folder that holds it, which may be the search's root, and may have a SKILL.md.
    """
    if name.startswith(".") and name not in SEARCHED_DOT_FOLDERS:
        return f"{name} is a hidden folder; to use the skill, move it out"
    # In a root or a `skills` folder the SKILL.md may be a stray, which must not hide the skills beside it.
    beside_stray = (in_root or parent == SKILLS_FOLDER) and name not in RESOURCE_FOLDERS
    if in_skill and name != SKILLS_FOLDER and not beside_stray:
        return f"it is inside another skill, like a template; to use it, move it into that skill's {SKILLS_FOLDER}/"
    return ""


class Walker:
    """Searches roots one after another, and visits each real folder and file once, whatever links lead to it."""

    def __init__(self) -> None:
        self.problems: list[Notice] = []  # the folders and files that could not be read
        self.warnings: list[Notice] = []  # broken links
        self.link_targets: list[str] = []  # the folders that links led to, for a watcher
        self._seen: set[str] = set()

    def skip(self, real_paths: Iterable[str]) -> None:
        """Leave these folders out of every later walk."""
        self._seen.update(real_paths)

    def walk(self, root: str | os.PathLike[str]) -> Iterator[Found]:
        """Yield the path and `os.stat` of each SKILL.md under `root`: the shallowest first, then by name."""
        level = [(os.fspath(root), os.path.realpath(root))]
        for depth in range(MAX_FOLDER_DEPTH + 1):
            below: list[_Folder] = []
            for folder, real in level:
                if real not in self._seen:
                    self._seen.add(real)
                    if found := self._visit(folder, real, below, is_root=not depth):
                        yield found
            level = below
        too_deep = [folder for folder, real in level if real not in self._seen]
        if too_deep:
            others = f", like {len(too_deep) - 1} more" if too_deep[1:] else ""
            message = f"not searched{others}: it is over {MAX_FOLDER_DEPTH} folders deep; move its skills higher up"
            self.problems.append(Notice(Path(too_deep[0]), message))

    def _visit(self, folder: str, real: str, below: list[_Folder], is_root: bool) -> Found | None:
        """Return the folder's SKILL.md, if it has one, and add the subfolders to search next to `below`."""
        name = SKILL_FILE
        try:
            status = os.lstat(f"{folder}{os.sep}{name}")  # quicker than listing the folder
        except OSError:
            status = None
        if status is None:
            entries = self._list(folder)
            name = next(filter(is_skill_file, entries), "")
            if not name:
                if is_root or not is_dependency_folder(os.path.basename(folder), entries):
                    below += self._subfolders(folder, real, entries, is_root, is_skill=False)
                return None
        if is_root or folder.endswith(SKILLS_FOLDER) or os.access(f"{folder}{os.sep}{SKILLS_FOLDER}", os.F_OK):
            below += self._subfolders(folder, real, self._list(folder), is_root, is_skill=True)
        return self._check_file(f"{folder}{os.sep}{name}", f"{real}{os.sep}{name}", status)

    def _list(self, folder: str) -> dict[str, os.DirEntry[str]]:
        try:
            with os.scandir(folder) as entries:
                return {entry.name: entry for entry in sorted(entries, key=attrgetter("name"))}
        except OSError as error:
            self.problems.append(Notice(Path(folder), f"skipped: {describe_error(error)}"))
            return {}

    def _subfolders(
        self, folder: str, real: str, entries: dict[str, os.DirEntry[str]], is_root: bool, is_skill: bool
    ) -> Iterator[_Folder]:
        links = []
        parent = os.path.basename(folder)
        for name, entry in entries.items():
            if why_not_searched(name, parent, in_root=is_root, in_skill=is_skill):
                continue
            if entry.is_dir(follow_symlinks=False):
                yield entry.path, f"{real}{os.sep}{name}"
            elif entry.is_symlink() and not is_skill_file(name):
                links.append(entry.path)
        for link in links:  # last, so that a folder is found under its own name before a link to it
            target = os.path.realpath(link)
            if not os.path.exists(target):
                self.warnings.append(Notice(Path(link), f"this link to {target} is broken; repair or remove it"))
            elif os.path.isdir(target) and not Path(real).is_relative_to(target):
                self.link_targets.append(target)
                yield link, target

    def _check_file(self, path: str, real: str, status: os.stat_result | None) -> Found | None:
        try:
            status = status or os.lstat(path)
            if stat.S_ISLNK(status.st_mode):
                real = link_target(path)
                status = os.stat(real)
                self.link_targets.append(os.path.dirname(real))
            require_regular(status)
        except (OSError, SkillFileError) as error:
            self.problems.append(Notice(Path(path), describe_error(error)))
            return None
        if real in self._seen:
            return None
        self._seen.add(real)
        return path, status


def settle_clashes(entries: Iterable[tuple[str, str, str]]) -> tuple[list[str], list[Notice]]:
    """Choose the first skill of each name, from each one's location, name and file digest.

    Returns the locations that load, and a warning for each shadowed skill that is not an exact copy of its winner.
    """
    winners: dict[str, tuple[str, str]] = {}
    warnings = []
    for location, name, digest in entries:
        winner, winning_digest = winners.setdefault(name, (location, digest))
        if location != winner and not (digest and digest == winning_digest):
            message = f"shadowed: {winner} is also named '{name}' and comes first; rename or remove one of them"
            warnings.append(Notice(Path(location), message))
    return [location for location, _ in winners.values()], warnings
