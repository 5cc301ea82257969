"""The files that a skill carries beside its SKILL.md, and the rules for handing them to a model."""

import os
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from skillsearch.errors import InputError, NotFoundError, SkillFileError
from skillsearch.loading.discovery import is_dependency_folder
from skillsearch.loading.io import (
    SKILL_FILE,
    decode_text,
    explain,
    is_skill_file,
    read_regular_file,
    require_regular,
    unify_newlines,
)

MAX_LISTED_FILES = 200
MAX_LISTED_FOLDERS = 200


def list_files(skill_md: Path) -> list[str]:
    """The relative paths that `resolve_bundled` accepts, sorted. Past the cap, the deepest are left out."""
    files: list[str] = []
    waiting = deque([""])
    for _ in range(MAX_LISTED_FOLDERS):
        if not waiting or len(files) >= MAX_LISTED_FILES:
            break
        prefix = waiting.popleft()
        with suppress(OSError), os.scandir(os.path.join(os.path.dirname(skill_md), prefix)) as listing:
            entries = {entry.name: entry for entry in listing}
            if prefix and _why_closed(os.path.basename(prefix[:-1]), entries):
                continue
            for name, entry in sorted(entries.items()):
                if name[0] == "." or is_skill_file(name):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{prefix}{name}/")
                elif entry.is_file(follow_symlinks=False) or _is_allowed(skill_md, prefix + name):
                    files.append(prefix + name)
    return sorted(files[:MAX_LISTED_FILES])


def resolve_bundled(skill_md: Path, file: str) -> Path:
    """The real path of a bundled file. Raises `NotFoundError`, or `InputError` for one that may not be read."""
    try:
        folder = Path(os.path.realpath(skill_md.parent))
        asked = Path(file.replace("\\", "/"))
        real = Path(os.path.realpath(folder / asked))
        if not real.is_relative_to(folder):
            raise _refusal(file, "it is outside the skill's folder; give a path inside it")
        parts = real.relative_to(folder).parts
        if any(part[0] == "." for part in parts) or (asked.name.startswith(".") and asked.name != ".."):
            raise _refusal(file, "dotfiles and dot folders are private")
        if is_skill_file(real.name):
            raise _refusal(file, f"a {SKILL_FILE} is no bundled file; get that skill by its name")
        for depth, name in enumerate(parts[:-1], 1):
            if reason := _why_closed(name, os.listdir(folder.joinpath(*parts[:depth]))):
                raise _refusal(file, reason)
        if real.is_dir():
            raise _refusal(file, "it is a folder; name one of the skill's listed files")
        require_regular(real.stat())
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
        text = decode_text(read_regular_file(str(path)))
    except (OSError, InputError, SkillFileError) as error:
        raise _refusal(file, error) from error
    if "\0" in text:
        raise _refusal(file, "it is binary data, not text")
    return unify_newlines(text)


def _why_closed(name: str, content: Collection[str]) -> str | None:
    if any(map(is_skill_file, content)):  # that skill may be hidden, or run only in a child agent
        return "it belongs to another skill; get it through that skill's name"
    return "it is in a dependency folder" if is_dependency_folder(name, content) else None


def _is_allowed(skill_md: Path, file: str) -> bool:
    try:
        resolve_bundled(skill_md, file)
    except (InputError, NotFoundError):
        return False
    return True


def _refusal(file: str, reason: object) -> InputError:
    return InputError(f"cannot read {file!r}: {explain(reason) if isinstance(reason, OSError) else reason}")
