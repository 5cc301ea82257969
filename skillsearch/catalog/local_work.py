"""Telling a skill's folder as we wrote it from one that holds somebody's work."""

from pathlib import Path

from skillsearch.catalog.contents import PROVENANCE, Digests, compare, digests_on_disk, skill_digest
from skillsearch.catalog.lockfile import Locked
from skillsearch.catalog.project import Result
from skillsearch.errors import CatalogError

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
