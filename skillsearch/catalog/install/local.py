"""Comparing the skills on disk with the lock file."""

from contextlib import suppress
from pathlib import Path

from skillsearch.catalog.export import read_manifest
from skillsearch.catalog.install.provenance import INSTALLED, is_unedited, read_provenance
from skillsearch.catalog.lock_history import recorded_names, was_committed
from skillsearch.catalog.lockfile import Lock, Locked, read_lock
from skillsearch.catalog.project import LOCK_FILE, Project
from skillsearch.catalog.results import SkillCheck
from skillsearch.catalog.skill_files import Digests, compare, digests_on_disk, own_name, skill_digest
from skillsearch.catalog.sources.spec import is_skill_name
from skillsearch.catalog.validation import check_utf8, same_name
from skillsearch.errors import CatalogError, NotFoundError

MAX_FILES_NAMED = 5


def check_skills(project: Project, lock: Lock) -> list[SkillCheck]:
    """Each skill of the lock file, and each installed one that the lock file has dropped."""
    checks = [_check(project.skills_folder() / name, locked) for name, locked in lock.skills.items()]
    checks += [
        {"name": name, "status": "not-in-lock", "changed": [], "missing": [], "added": []}
        for name in dropped_from_lock(project, lock)
    ]
    return sorted(checks, key=lambda check: check["name"])


def is_as_locked(digests: Digests, locked: Locked) -> bool:
    return digests == locked.files and skill_digest(digests) == locked.sha256


def local_work(folder: Path, digests: Digests, locked: Locked | None) -> str:
    """What somebody would lose if the folder were replaced, as the end of a sentence; "" if nothing."""
    if not digests or (locked and not locked.fork and is_unedited(folder, digests)):
        return ""
    if locked is None:
        return "is not in the lock" if read_provenance(folder) else "was not installed by skillsearch"
    if locked.fork:
        return "is your own fork"
    if "." in digests:
        return "is now a link or a file"
    kinds = zip(("changed", "missing", "added"), compare(locked.files, digests), strict=True)
    edits = [f"{path} {kind}" for kind, paths in kinds for path in paths]
    return f"has local edits ({name_some(edits)})" if edits else ""


def name_some(items: list[str]) -> str:
    return ", ".join(items[:MAX_FILES_NAMED]) + (", ..." if items[MAX_FILES_NAMED:] else "")


def find_locked(project: Project, lock: Lock, text: str) -> str:
    """The key in the lock file for NAME or SOURCE@NAME, where NAME is the skill's folder or its own name."""
    source, _, typed = check_utf8("name", text).rpartition("@")
    names = [name for name, locked in lock.skills.items() if source in ("", locked.source) and is_skill_name(typed)]
    found = [name for name in names if same_name(typed, name)]
    found = found or [name for name in names if same_name(typed, own_name(project.host_folder() / name) or name)]
    if not found:
        raise NotFoundError(f"{typed!r} is not among the skills that skillsearch installed, so it was left alone")
    return typed if typed in found else found[0]


def dropped_from_lock(project: Project, lock: Lock) -> list[str]:
    """The installed folders that the lock file once named and names no more, as after a colleague's `remove`."""
    root = project.host_folder()
    if not (lock.as_read and root.is_dir()):  # a lock file that is absent or empty says nothing
        return []
    others = {*lock.skills}
    with suppress(CatalogError):  # a damaged file is reported by whatever needs it
        others |= {*read_manifest(root)}
    for path in {root.parent / LOCK_FILE, root.parent.parent / LOCK_FILE} - {project.lock_path}:
        with suppress(CatalogError):  # in the home folder, the project's skills folder is also the user's
            others |= {*read_lock(path).skills}
    recorded = recorded_names(project)

    def was_locked(folder: Path) -> bool:
        note = read_provenance(folder)
        if note is None or note.heading != INSTALLED:
            return False
        return folder.name in recorded or was_committed(project, folder.name, note.sha256)

    return [folder.name for folder in sorted(root.iterdir()) if folder.name not in others and was_locked(folder)]


def _check(folder: Path, locked: Locked) -> SkillCheck:
    digests = locked.files if locked.fork else digests_on_disk(folder)
    changed, missing, added = compare(locked.files, digests)
    check: SkillCheck = {"name": folder.name, "status": "ok", "changed": changed, "missing": missing, "added": added}
    if locked.fork:
        check["status"] = "fork"
    elif not is_as_locked(digests, locked):
        check["status"] = "modified" if digests else "missing"
        if digests != locked.files and is_unedited(folder, digests):
            check["outdated"] = True
    return check
