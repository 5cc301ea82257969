"""A skill's files in memory and on disk, their digests, and what has happened to a folder that we wrote."""

import hashlib
import os
import re
import stat
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from itertools import filterfalse
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from skillsearch._util.files import is_draft
from skillsearch.catalog.git.ignored import find_ignored
from skillsearch.catalog.git.objects import TooLargeError
from skillsearch.catalog.runtime_files import holds_dependencies, split_runtime_files
from skillsearch.catalog.validation import WINDOWS_DEVICE
from skillsearch.errors import CatalogError, SkillFileError
from skillsearch.loading.io import is_skill_file, read_skill_bytes
from skillsearch.loading.walk import walk_files

MAX_SKILL_BYTES = 50 << 20
MAX_SKILL_FILES = 2000
# An installed skill also has its licences, its provenance and perhaps local edits.
MAX_LOCAL_BYTES = 2 * MAX_SKILL_BYTES
MAX_LOCAL_FILES = 2 * MAX_SKILL_FILES
PROVENANCE = "PROVENANCE.txt"
PLAIN = 0o666  # before the umask
EXECUTABLE = 0o777
SECRET_FILES = ("*.env", ".env.*", ".envrc")
SAMPLE_FILES = ("*example*", "*sample*", "*template*")
_GENERATED = re.compile(r"(?:^|/)(?:\.DS_Store|Thumbs\.db|__pycache__/[^/]+\.pyc)$")


class File(NamedTuple):
    data: bytes
    mode: int = PLAIN


Files = dict[str, File]  # by path in the skill's folder, with `/`
Digests = Mapping[str, str]
Condition = Literal["ok", "missing", "stale", "orphaned", "edited", "foreign"]


def classify(wanted: Digests | None, recorded: str | None, present: Digests) -> Condition:
    """What has happened to an installed or exported folder. Only an "edited" or "foreign" one holds somebody's work.

    `wanted` is what belongs there, if anything. `recorded` is the `folder_digest` of what we wrote there, if we did.
    """
    if present == wanted:
        return "ok"
    if present and folder_digest(present) != recorded:
        return "foreign" if recorded is None else "edited"
    if wanted is None:
        return "orphaned"
    return "stale" if present else "missing"


def too_large(name: str) -> TooLargeError:
    limit = f"{MAX_SKILL_BYTES >> 20} MB or {MAX_SKILL_FILES:,} files"
    return TooLargeError(f"{name} is over the limit for a skill: {limit}")


def contents_of(files: Files) -> dict[str, bytes]:
    return {path: file.data for path, file in files.items()}


def file_digest(data: bytes) -> str:
    """The SHA-256, of text with LF line ends, since git may check it out with CRLF."""
    return hashlib.sha256(data if b"\0" in data else data.replace(b"\r\n", b"\n")).hexdigest()


def digests_of(files: Files) -> dict[str, str]:
    return {path: file_digest(file.data) for path, file in sorted(files.items()) if not _is_generated(path)}


def folder_digest(digests: Digests) -> str:
    lines = "".join(f"{digests[path]}  {path}\n" for path in sorted(digests))
    return hashlib.sha256(lines.encode(errors="backslashreplace")).hexdigest()


def skill_digest(digests: Digests) -> str:
    """The provenance is left out, since it holds this digest."""
    return folder_digest({path: digest for path, digest in digests.items() if path != PROVENANCE})


def digests_on_disk(folder: Path, counted: Collection[str] | None = None) -> dict[str, str]:
    """A link, or a special or huge file, gets an empty digest; so does "." if `folder` is not a real folder.

    If `counted` is given, any other file is left out if it is a runtime file.
    """
    if not _is_real_folder(folder):
        return {".": ""} if os.path.lexists(folder) else {}
    digests = {}
    for name in _file_names(folder, counted):
        path = folder / name
        status = path.lstat()
        is_ordinary = stat.S_ISREG(status.st_mode) and status.st_size <= MAX_LOCAL_BYTES
        digests[name] = file_digest(path.read_bytes()) if is_ordinary else ""
    return digests


def digests_as_written(folder: Path, counted: Collection[str], is_written: Callable[[Digests], bool]) -> dict[str, str]:
    """`digests_on_disk`, where what look like runtime files count too if we wrote them, with an earlier version."""
    digests = digests_on_disk(folder, counted)
    if not is_written(digests) and runtime_paths(folder, digests):
        every = digests_on_disk(folder)
        if is_written(every):
            return every
    return digests


def runtime_paths(folder: Path, counted: Collection[str]) -> list[str]:
    paths = split_runtime_files(folder, counted)[1] if _is_real_folder(folder) else []
    return list(filterfalse(_is_generated, paths))


def has_runtime_data(folder: Path, counted: Collection[str]) -> bool:
    """Whether it has runtime files that cannot be had again."""
    return not all(holds_dependencies(folder / path) for path in runtime_paths(folder, counted))


def compare(before: Digests, after: Digests) -> tuple[list[str], list[str], list[str]]:
    """The paths that were changed, removed and added."""
    changed = sorted(path for path in before if path in after and before[path] != after[path])
    return changed, sorted(before.keys() - after.keys()), sorted(after.keys() - before.keys())


def read_folder(
    folder: Path, left_out: Collection[str] = (), counted: Collection[str] | None = None
) -> tuple[Files, list[str]]:
    """A local skill's files, and warnings. A link is read only if it leads to one of those files.

    See `digests_on_disk` for `counted`.
    """
    files: Files = {}
    warnings = []
    size = 0
    for name in _file_names(folder, counted):
        if _is_gits(name) or name in left_out:
            continue
        path = folder / name
        if not path.is_file() or (path.is_symlink() and not path.resolve().is_relative_to(folder.resolve())):
            warnings.append(f"skipped {path}: it is neither a file nor a link to one in the skill's folder")
            continue
        if path.is_symlink():
            target = path.resolve().relative_to(folder.resolve()).as_posix()
            if _is_gits(target) or target in left_out:
                warnings.append(f"skipped {path}: it links to a file that stays behind")
                continue
        size += path.stat().st_size
        if size > MAX_LOCAL_BYTES or len(files) >= MAX_LOCAL_FILES:
            raise too_large(str(folder))
        files[name] = File(path.read_bytes(), _mode_for_copy(folder, name))
    return files, warnings


class CopyReader:
    """Reads local skills for copying. The rules that keep a file out of git may not cover its copy, so it gets none."""

    def __init__(self, folders: Iterable[Path], root: Path) -> None:
        self._names = {folder: [name for name in _file_names(folder) if not _is_gits(name)] for folder in folders}
        self._ignored = find_ignored(self._names, root)

    def read(self, folder: Path) -> tuple[Files, list[str]]:
        """The files of one of the folders, and warnings."""
        ignored = self._ignored[folder]
        others = [name for name in self._names[folder] if name not in ignored]
        secrets = list(filter(_is_secret, others))
        files, warnings = read_folder(folder, ignored.union(secrets))
        warnings += [f"skipped {folder / name}: git ignores it" for name in _outermost(ignored, others)]
        warnings += [f"skipped {folder / name}: it may hold secrets" for name in secrets]
        return files, warnings


def own_name(folder: Path) -> str | None:
    """The name that a local skill gives itself; None if it cannot be read."""
    from skillsearch.loading.skill_file import parse_skill

    with suppress(OSError, SkillFileError, StopIteration):
        path = next(path for path in folder.iterdir() if is_skill_file(path.name))
        return parse_skill(read_skill_bytes(str(path)), path).skill.name
    return None


def write_folder(folder: Path, files: Files) -> None:
    """Add files to a folder, which may not exist yet. No file is overwritten."""
    for name, file in files.items():
        if os.name == "nt" and any(WINDOWS_DEVICE.fullmatch(part) or ":" in part for part in name.split("/")):
            raise CatalogError(f"the skill has a file {name!r}, and Windows does not allow that name")
        path = folder / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # Exclusive, since two names may differ only in case.
            with open(path, "xb", opener=partial(os.open, mode=file.mode)) as stream:
                stream.write(file.data)
        except OSError as error:
            raise CatalogError(f"cannot write the skill's file {name!r}: {error.strerror}") from error


def _is_real_folder(path: Path) -> bool:
    return not path.is_symlink() and path.is_dir()


def _file_names(folder: Path, counted: Collection[str] | None = None) -> list[str]:
    if counted is None:
        names = [name for name, _ in walk_files(folder, strict=True)]
    else:
        names = split_runtime_files(folder, counted)[0]
    return sorted(filterfalse(_is_generated, names), key=lambda name: name.split("/"))


def _mode_for_copy(folder: Path, name: str) -> int:
    """A copy is closed to the group, or to others, if they cannot read the original or a folder that holds it."""
    mode = (folder / name).stat().st_mode
    mode &= EXECUTABLE if mode & stat.S_IXUSR else PLAIN
    for parent in PurePosixPath(name).parents:
        parent_mode = (folder / parent).stat().st_mode
        if not parent_mode & stat.S_IRGRP:
            mode &= ~stat.S_IRWXG
        if not parent_mode & stat.S_IROTH:
            mode &= ~stat.S_IRWXO
    return mode


def _outermost(names: Iterable[str], others: Iterable[str]) -> list[PurePosixPath]:
    """These files, with a folder in place of its content if it holds none of the others."""
    shared = {folder for name in others for folder in PurePosixPath(name).parents}
    chains = ([*reversed(path.parents), path] for path in map(PurePosixPath, names))
    return sorted({next(path for path in chain if path not in shared) for chain in chains})


def _is_secret(path: str) -> bool:
    """Whether a file is of the kind in which people keep keys and passwords."""
    matches = partial(fnmatchcase, path.rpartition("/")[2])
    return any(map(matches, SECRET_FILES)) and not any(map(matches, SAMPLE_FILES))


def _is_gits(path: str) -> bool:
    return ".git" in path.split("/")


def _is_generated(path: str) -> bool:
    """Files that programs leave behind are never copied or compared."""
    return bool(_GENERATED.search(path)) or is_draft(path.rpartition("/")[2])
