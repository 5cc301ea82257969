"""Runtime files: what a skill's own tools make in its folder, and its `.gitignore` names, such as `node_modules`."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from skillsearch.catalog.git.ignored import RULE_FILE
from skillsearch.errors import InputError, SkillFileError
from skillsearch.loading.discovery import is_dependency_folder
from skillsearch.loading.io import decode_text, is_skill_file, read_regular_file
from skillsearch.loading.walk import walk_folders

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


def split_runtime_files(top: Path, counted: Collection[str]) -> tuple[list[str], list[str]]:
    """The paths of a skill's own files, and those of its runtime files and folders, which are not looked into.

    The `counted` files are its own whatever the rules say. So is a rule file, which could otherwise hide itself.
    """
    own: list[str] = []
    runtime: list[str] = []
    rules: dict[str, GitIgnoreSpec] = {}  # by the prefix of their folder
    ignored_folders: tuple[str, ...] = ()  # that hold a counted file
    holding: set[str] = set()

    def is_ignored(path: str) -> bool:
        for prefix in reversed(rules):  # the deepest decides
            verdict = rules[prefix].check_file(path.removeprefix(prefix)).include if path.startswith(prefix) else None
            if verdict is not None:
                return verdict
        return False

    for folder in walk_folders(top, strict=True):
        is_inside = folder.prefix.startswith(ignored_folders)
        if RULE_FILE in folder.files and not is_inside and not folder.files[RULE_FILE].is_symlink():
            rules[folder.prefix] = _read_rules(folder.files[RULE_FILE].path)
            holding = holding or {str(parent) for path in counted for parent in PurePosixPath(path).parents}
        for name in folder.files:
            path = folder.prefix + name
            is_exempt = name == RULE_FILE or is_skill_file(path)
            is_runtime = path not in counted and (is_inside or (not is_exempt and is_ignored(path)))
            (runtime if is_runtime else own).append(path)
        for name in list(folder.subfolders):
            path = folder.prefix + name
            if not is_inside and not is_ignored(f"{path}/"):
                continue
            if path in holding:
                ignored_folders += (f"{path}/",)
            else:
                folder.subfolders.remove(name)
                runtime.append(path)
    return own, runtime


def holds_dependencies(path: Path) -> bool:
    """Whether a runtime path is a folder of installed packages, which can be had again and so needs no backup."""
    is_folder = path.is_dir() and not path.is_symlink()
    return is_folder and is_dependency_folder(path.name, [child.name for child in path.iterdir()])


def _read_rules(path: str) -> "GitIgnoreSpec":
    """As in git, a line that is no valid pattern matches nothing."""
    from pathspec import GitIgnoreSpec  # few skills have rules

    rules = GitIgnoreSpec([])
    with suppress(InputError, SkillFileError):
        for line in decode_text(read_regular_file(path)).splitlines():
            with suppress(ValueError, re.error):
                rules += GitIgnoreSpec.from_lines([line])
    return rules
