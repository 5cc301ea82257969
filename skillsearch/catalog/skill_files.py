"""A skill's files in memory and on disk, and their digests."""

import hashlib
import os
import re
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from skillsearch.catalog.git.objects import TooLargeError
from skillsearch.catalog.lockfile import Locked
from skillsearch.catalog.project import Result
from skillsearch.catalog.validation import WINDOWS_DEVICE
from skillsearch.errors import CatalogError

MAX_SKILL_BYTES, MAX_SKILL_FILES = 50 << 20, 2000
PROVENANCE = "PROVENANCE.txt"
_LITTER = re.compile(r"(?:^|/)(?:\.DS_Store|Thumbs\.db|__pycache__/[^/]+\.pyc)$")  # nobody's work


class File(NamedTuple):
    data: bytes
    executable: bool = False


Files = dict[str, File]  # by path in the skill's folder, with `/`
Digests = Mapping[str, str]


def too_large(name: str) -> TooLargeError:
    return TooLargeError(
        f"{name} is over the limit for a skill: {MAX_SKILL_BYTES >> 20} MB or {MAX_SKILL_FILES:,} files"
    )


def file_digest(data: bytes) -> str:
    """Text counts with LF line ends, as git may check it out with either."""
    return hashlib.sha256(data if b"\0" in data else data.replace(b"\r\n", b"\n")).hexdigest()


def digests_of(files: Files) -> dict[str, str]:
    return {path: file_digest(file.data) for path, file in sorted(files.items()) if not _LITTER.search(path)}


def skill_digest(digests: Digests, *, leave_out: str = PROVENANCE) -> str:
    lines = "".join(f"{digests[path]}  {path}\n" for path in sorted(digests) if path != leave_out)
    return hashlib.sha256(lines.encode(errors="backslashreplace")).hexdigest()


def digests_on_disk(folder: Path) -> dict[str, str]:
    """Links are not followed. What we never write has no digest, so it matches nothing."""
    if folder.is_symlink() or not folder.is_dir():
        return {".": ""} if os.path.lexists(folder) else {}
    digests = {}
    for name, path in walk_files(folder):
        status = path.lstat()
        is_ordinary = stat.S_ISREG(status.st_mode) and status.st_size <= MAX_SKILL_BYTES
        digests[name] = file_digest(path.read_bytes()) if is_ordinary else ""
    return digests


def compare(before: Digests, after: Digests) -> dict[str, list[str]]:
    return {
        "changed": sorted(path for path in before if path in after and before[path] != after[path]),
        "missing": sorted(before.keys() - after.keys()),
        "added": sorted(after.keys() - before.keys()),
    }


def walk_files(folder: Path, prefix: str = "") -> Iterator[tuple[str, Path]]:
    for path in sorted(folder.iterdir()):
        if path.is_dir() and not path.is_symlink():
            yield from walk_files(path, f"{prefix}{path.name}/")
        elif not _LITTER.search(prefix + path.name):
            yield prefix + path.name, path


def read_folder(folder: Path) -> tuple[Files, list[str]]:
    """A local skill's files, and warnings. A link counts only if it leads to a file in the same folder."""
    files: Files = {}
    warnings, size = [], 0
    for name, path in walk_files(folder):
        if ".git" in name.split("/"):
            continue
        if not path.is_file() or (path.is_symlink() and not path.resolve().is_relative_to(folder.resolve())):
            warnings.append(f"skipped {path}: it is neither a file nor a link to one in the skill's folder")
            continue
        status = path.stat()
        if (size := size + status.st_size) > MAX_SKILL_BYTES or len(files) >= MAX_SKILL_FILES:
            raise too_large(str(folder))
        files[name] = File(path.read_bytes(), bool(status.st_mode & stat.S_IXUSR))
    return files, warnings


def write_folder(folder: Path, files: Files) -> None:
    """Into a folder that does not exist yet."""
    for name, file in files.items():
        if os.name == "nt" and any(WINDOWS_DEVICE.fullmatch(part) or ":" in part for part in name.split("/")):
            raise CatalogError(f"the skill has a file {name!r}, and Windows does not allow that name")
        path = folder / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o777 if file.executable else 0o666, exist_ok=False)  # two names may differ only in case
            path.write_bytes(file.data)
        except OSError as error:
            raise CatalogError(f"cannot write the skill's file {name!r}: {error.strerror}") from error


MAX_FILES_NAMED = 5


class LocalWorkError(CatalogError):
    """Going on would destroy something that we did not write."""


def verify_folder(folder: Path, locked: Locked) -> Result:
    digests = locked.files if locked.fork else digests_on_disk(folder)
    if locked.fork or not digests:
        status = "fork" if locked.fork else "missing"
    else:
        status = "ok" if digests == locked.files and skill_digest(digests) == locked.sha256 else "modified"
    return {"name": folder.name, "status": status, **compare(locked.files, digests)}


def require_no_work(folder: Path, locked: Locked | None) -> None:
    if locked is None or locked.fork:
        fault = "is your own fork" if locked else "was not installed by skillsearch"
    elif (digests := digests_on_disk(folder)) in ({}, locked.files) or _is_another_version(folder, digests, locked):
        return
    else:
        edits = [f"{path} {kind}" for kind, paths in compare(locked.files, digests).items() for path in paths]
        named = ", ".join(edits[:MAX_FILES_NAMED]) + (", ..." if edits[MAX_FILES_NAMED:] else "")
        fault = "is now a link or a file" if "." in digests else f"has local edits ({named})"
    raise LocalWorkError(f"{folder} {fault}, so it was left alone. To go on and keep a backup, use --force")


def _is_another_version(folder: Path, digests: Digests, locked: Locked) -> bool:
    """Whether this is an unedited install that the lock has moved on from, as after pulling a colleague's update."""
    sha256 = skill_digest(digests)
    if sha256 == locked.sha256 or not digests.get(PROVENANCE):
        return False
    return (folder / PROVENANCE).read_bytes().rstrip().endswith(f"SHA-256: {sha256}".encode())
