"""The files that a skill carries beside its SKILL.md, and the rules for handing them to a model."""

import os
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from pathlib import Path

from skillsearch._util.text import check_text
from skillsearch.errors import InputError, NotFoundError, SkillFileError
from skillsearch.loading import io
from skillsearch.loading.discovery import DEPENDENCY_FOLDERS, is_dependency_folder
from skillsearch.loading.plugin_parts import DEFAULT_FILES
from skillsearch.loading.walk import walk_files, walk_folders

MAX_LISTED_FILES = 200
MAX_LISTED_FOLDERS = 200
MAX_READ_FILES = 2000
MAX_READ_BYTES = 50 << 20
MAX_PATH_CHARS = 4096  # no system opens a longer path, and resolving one takes quadratic time


def list_files(skill_md: Path) -> list[str]:
    """The relative paths that `resolve_bundled` accepts, sorted. Past the cap, the deepest are left out."""
    if not io.is_skill_file(skill_md.name):  # a command is one file, with no folder of its own
        return []
    files: list[str] = []
    for path, prefix, entries, subfolders in islice(walk_folders(skill_md.parent), MAX_LISTED_FOLDERS):
        if prefix and _why_private(os.path.basename(path), [*entries, *subfolders]):
            subfolders.clear()
            continue
        subfolders[:] = filter(_may_be_listed, subfolders)
        for name in filter(_may_be_listed, entries):
            if entries[name].is_file(follow_symlinks=False) or _is_allowed(skill_md, prefix + name):
                files.append(prefix + name)
        if len(files) >= MAX_LISTED_FILES:
            break
    return sorted(files[:MAX_LISTED_FILES])


def resolve_bundled(skill_md: Path, file: str) -> Path:
    """The real path of a bundled file. Raises `NotFoundError`, or `InputError` for one that may not be read."""
    check_text("file", file, MAX_PATH_CHARS, may_be_empty=True)
    if not io.is_skill_file(skill_md.name):
        raise NotFoundError(f"the skill is a single file, so it has no file {file!r}")
    try:
        folder = Path(os.path.realpath(skill_md.parent))
        asked = Path(file.replace("\\", "/"))
        real = Path(os.path.realpath(folder / asked))
        if not real.is_relative_to(folder):
            raise _refusal(file, "it is outside the skill's folder; give a path inside it")
        parts = real.relative_to(folder).parts
        if any(part[0] == "." for part in parts) or (asked.name.startswith(".") and asked.name != ".."):
            raise _refusal(file, "dotfiles and dot folders are private")
        if io.is_skill_file(real.name):
            raise _refusal(file, f"a {io.SKILL_FILE} is no bundled file; get that skill by its name")
        for depth, name in enumerate(parts[:-1], 1):
            if reason := _why_private(name, os.listdir(folder.joinpath(*parts[:depth]))):
                raise _refusal(file, reason)
        if real.is_dir():
            raise _refusal(file, "it is a folder; name one of the skill's listed files")
        io.require_regular(real.stat())
    except (FileNotFoundError, NotADirectoryError):
        raise NotFoundError(f"the skill has no file {file!r}; choose one of its listed files") from None
    except InputError:
        raise
    except (OSError, ValueError, SkillFileError) as error:
        raise _refusal(file, error) from error
    return real


def read_bundled(skill_md: Path, file: str) -> str:
    """The text of a bundled file. Raises as `resolve_bundled` does, and `InputError` for a binary file."""
    path = resolve_bundled(skill_md, file)
    try:
        text = io.decode_text(io.read_regular_file(str(path)))
    except (OSError, InputError, SkillFileError) as error:
        raise _refusal(file, error) from error
    if "\0" in text:
        raise _refusal(file, "it is binary data, not text")
    return io.unify_newlines(text)


def read_skill_folder(skill_md: Path) -> dict[str, bytes]:
    """A skill's files by relative path, without dotfiles, dependencies and links that lead out of its folder.

    A plugin's own dotfiles, such as `.mcp.json`, are read.
    It stops at `MAX_READ_FILES` or `MAX_READ_BYTES`. Raises `SkillFileError` if the SKILL.md cannot be read.
    """
    files = {io.SKILL_FILE: io.read_skill_bytes(str(skill_md))}
    if not io.is_skill_file(skill_md.name):
        return files
    top = os.path.realpath(skill_md.parent)
    room = MAX_READ_BYTES
    for name, entry in walk_files(top, lambda folder: folder == ".git" or folder in DEPENDENCY_FOLDERS):
        if room < 0 or len(files) >= MAX_READ_FILES:
            break
        real = Path(os.path.realpath(entry))
        is_private = real.name.startswith(".") and real.name not in DEFAULT_FILES.values()
        if name != skill_md.name and real.is_relative_to(top) and not is_private:
            with suppress(OSError, SkillFileError):
                files[name] = io.read_regular_file(entry.path)
                room -= len(files[name])
    return files


def _may_be_listed(name: str) -> bool:
    return not name.startswith(".") and not io.is_skill_file(name)


def _why_private(name: str, content: Collection[str]) -> str | None:
    """Why the files of a subfolder with these entries are not handed out, or None if they are."""
    if any(map(io.is_skill_file, content)):  # that skill may be hidden, or run only in a child agent
        return "it belongs to another skill; get it through that skill's name"
    return "it is in a dependency folder" if is_dependency_folder(name, content) else None


def _is_allowed(skill_md: Path, file: str) -> bool:
    try:
        resolve_bundled(skill_md, file)
    except (InputError, NotFoundError):
        return False
    return True


def _refusal(file: str, reason: object) -> InputError:
    return InputError(f"cannot read {file!r}: {io.describe_error(reason)}")
