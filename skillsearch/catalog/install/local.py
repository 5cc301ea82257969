"""The skills on disk, compared with the lock file."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from skillsearch.catalog.export import read_manifest
from skillsearch.catalog.install.package import INSTALLED, Provenance, read_provenance
from skillsearch.catalog.lockfile import Lock, Locked, once_locked, read_lock, was_committed
from skillsearch.catalog.project import LOCK_FILE, Project
from skillsearch.catalog.results import SkillCheck
from skillsearch.catalog.skill_files import (
    Condition,
    Digests,
    Files,
    classify,
    compare,
    digests_on_disk,
    folder_digest,
    own_name,
    read_folder,
    skill_digest,
)
from skillsearch.catalog.sources.spec import is_skill_name
from skillsearch.catalog.validation import check_utf8, same_name
from skillsearch.errors import CatalogError, NotFoundError

MAX_FILES_NAMED = 5


@dataclass
class LocalSkill:
    """The place of an installed skill, which may be empty, and its entry in the lock file. It is read once."""

    folder: Path
    locked: Locked | None

    @cached_property
    def digests(self) -> Digests:
        return digests_on_disk(self.folder)

    @cached_property
    def note(self) -> Provenance | None:
        return read_provenance(self.folder)

    @cached_property
    def noted_version(self) -> str | None:
        """The SHA-256 in the folder's note, if it holds exactly that version. It need not be the locked one."""
        return self.note.sha256 if self.note and self.note.sha256 == skill_digest(self.digests) else None

    @cached_property
    def condition(self) -> Condition:
        if self.locked is None or self.locked.fork:
            return classify(None, None, self.digests)
        written = self.digests if self.noted_version else self.locked.files
        condition = classify(self.locked.files, folder_digest(written), self.digests)
        if condition == "ok" and skill_digest(self.digests) != self.locked.sha256:  # the entry contradicts itself
            return "stale"
        return condition

    @property
    def has_work(self) -> bool:
        """Whether somebody would lose something if the folder were replaced."""
        return self.condition in ("edited", "foreign")

    def read(self) -> Files:
        """Nothing, if it is not a real folder."""
        return read_folder(self.folder)[0] if self.folder.is_dir() and "." not in self.digests else {}

    def why_left_alone(self, work: str = "") -> str:
        work = work or self._describe_work()
        return f"{self.folder} {work}, so it was left alone. To go on and keep a backup, use --force"

    def _describe_work(self) -> str:
        if self.locked is None:
            return "is not in the lock" if self.note else "was not installed by skillsearch"
        if self.locked.fork:
            return "is your own fork"
        if "." in self.digests:
            return "is now a link or a file"
        kinds = zip(("changed", "missing", "added"), compare(self.locked.files, self.digests), strict=True)
        edits = [f"{path} {kind}" for kind, paths in kinds for path in paths]
        return f"has local edits ({name_some(edits)})"


def check_skills(project: Project, lock: Lock) -> list[SkillCheck]:
    """Each skill of the lock file, and each installed one that the lock file has dropped."""
    checks = [_check(project.skills_folder() / name, locked) for name, locked in lock.skills.items()]
    for name in dropped_from_lock(project, lock):
        checks.append({"name": name, "status": "not-in-lock", "changed": [], "missing": [], "added": []})
    return sorted(checks, key=lambda check: check["name"])


def name_some(items: list[str]) -> str:
    named = ", ".join(items[:MAX_FILES_NAMED])
    return f"{named}, ..." if len(items) > MAX_FILES_NAMED else named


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
    others = set(lock.skills)
    with suppress(CatalogError):  # a damaged file is reported by whatever needs it
        others.update(read_manifest(root))
    for path in {root.parent / LOCK_FILE, root.parent.parent / LOCK_FILE} - {project.lock_path}:
        with suppress(CatalogError):  # in the home folder, the project's skills folder is also the user's
            others.update(read_lock(path).skills)
    recorded = once_locked(project)

    def was_locked(folder: Path) -> bool:
        """The note alone cannot tell: it reads the same in a skill that somebody copied from another project."""
        note = read_provenance(folder)
        if note is None or note.heading != INSTALLED:
            return False
        return folder.name in recorded or was_committed(project, folder.name, note.sha256)

    return [folder.name for folder in sorted(root.iterdir()) if folder.name not in others and was_locked(folder)]


def _check(folder: Path, locked: Locked) -> SkillCheck:
    if locked.fork:
        return {"name": folder.name, "status": "fork", "changed": [], "missing": [], "added": []}
    local = LocalSkill(folder, locked)
    changed, missing, added = compare(locked.files, local.digests)
    check: SkillCheck = {"name": folder.name, "status": "ok", "changed": changed, "missing": missing, "added": added}
    if local.condition != "ok":
        check["status"] = "modified" if local.digests else "missing"
    if local.condition == "stale" and local.digests != locked.files:
        check["outdated"] = True
    return check
