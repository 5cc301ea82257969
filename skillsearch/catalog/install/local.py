"""The installed skills as they are on disk: what was edited, and how an upstream change merges with that.

Git compares the texts: Python's difflib takes quadratic time on files with many equal lines.
"""

import os
import re
import stat
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from skillsearch.catalog import skill_files
from skillsearch.catalog.export import read_manifest
from skillsearch.catalog.git.run import call_git, neutral_environment
from skillsearch.catalog.install.package import INSTALLED, Provenance, read_provenance
from skillsearch.catalog.lockfile import Lock, Locked, once_locked, read_lock, was_committed
from skillsearch.catalog.project import LOCK_FILE, Project, copy_path
from skillsearch.catalog.results import SkillCheck
from skillsearch.catalog.skill_files import PROVENANCE, Digests, File, Files, classify, compare, skill_digest
from skillsearch.catalog.sources.spec import is_skill_name
from skillsearch.catalog.validation import check_utf8, same_name
from skillsearch.errors import CatalogError, InputError, NotFoundError, SkillFileError
from skillsearch.loading.calls import find_calls
from skillsearch.loading.discovery import Walker
from skillsearch.loading.io import decode_text, read_skill_bytes

MAX_DIFFED_BYTES = 200_000
_DIFF_HEADER = re.compile(r"(?m)^diff --git a/a/(\d+) .*\nindex .*\n--- .*\n\+\+\+ .*\n")
MAX_FILES_NAMED = 5


@dataclass
class LocalSkill:
    """The place of an installed skill, which may be empty, and its entry in the lock file. It is read once."""

    folder: Path
    locked: Locked | None
    incoming: Collection[str] = ()  # the files of a new version. One that is here already is no runtime file

    @cached_property
    def digests(self) -> Digests:
        locked = self.locked
        note = self.note
        counted = {*self.incoming, *locked.files, *locked.accepted_edits} if locked else self.incoming
        if note is None or (locked and locked.files and locked.sha256 == note.sha256):
            return skill_files.digests_on_disk(self.folder, counted)
        return skill_files.digests_as_written(self.folder, counted, lambda found: skill_digest(found) == note.sha256)

    @cached_property
    def note(self) -> Provenance | None:
        return read_provenance(self.folder)

    @cached_property
    def noted_version(self) -> str | None:
        """The SHA-256 in the folder's note, if it holds exactly that version. It need not be the locked one."""
        return self.note.sha256 if self.note and self.note.sha256 == skill_digest(self.digests) else None

    @cached_property
    def condition(self) -> skill_files.Condition:
        if self.locked is None or self.locked.fork:
            return classify(None, None, self.digests)
        written = self.digests if self.noted_version else self.locked.files
        condition = classify(self.locked.files, skill_files.folder_digest(written), self.digests)
        if condition == "ok" and skill_digest(self.digests) != self.locked.sha256:  # the entry contradicts itself
            return "stale"
        return condition

    @property
    def has_work(self) -> bool:
        """Whether somebody would lose something if the folder were replaced."""
        return self.condition in ("edited", "foreign")

    @property
    def is_as_locked(self) -> bool:
        """Whether it is the locked version, with any edits that the lock file accepts."""
        if self.locked and self.locked.accepted_edits:
            return self.digests == self.locked.expected
        return self.condition == "ok"

    def read(self) -> Files:
        """Nothing, if it is not a real folder."""
        is_folder = self.folder.is_dir() and "." not in self.digests
        return skill_files.read_folder(self.folder, counted=self.digests)[0] if is_folder else {}

    def modes(self, files: Files) -> dict[str, int]:
        """The local mode of each of these files that is here."""
        return {path: (self.folder / path).stat().st_mode & 0o777 for path in files if self.digests.get(path)}

    def differing_in_mode(self, files: Files) -> set[str]:
        """The files whose local version differs in the executable bit."""
        return {path for path, mode in self.modes(files).items() if (mode ^ files[path].mode) & stat.S_IXUSR}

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
    checks = []
    for name in sorted([*lock.skills, *dropped_from_lock(project, lock)]):
        locked = lock.skills.get(name)
        check = SkillCheck(name=name, status="ok", changed=[], missing=[], added=[])
        checks.append(check)
        if locked is None:
            check["status"] = "not-in-lock"
            continue
        local = LocalSkill(project.skills_folder() / name, locked)
        if locked.fork:
            check["status"] = "fork"
        elif not local.is_as_locked:
            check["status"] = "modified" if local.digests else "missing"
            check["changed"], check["missing"], check["added"] = compare(locked.expected, local.digests)
            if local.condition == "stale" and local.digests != locked.files:
                check["outdated"] = True
        if locked.accepted_edits:
            check["accepted"] = sorted(locked.accepted_edits)
    return checks


def name_some(items: list[str]) -> str:
    named = ", ".join(items[:MAX_FILES_NAMED])
    return f"{named}, ..." if len(items) > MAX_FILES_NAMED else named


def find_locked(project: Project, lock: Lock, text: str) -> str:
    """The key in the lock file for NAME or SOURCE@NAME, where NAME is the skill's folder or its own name."""
    source, _, typed = check_utf8("name", text).rpartition("@")
    names = [name for name, locked in lock.skills.items() if source in ("", locked.source) and is_skill_name(typed)]
    found = [name for name in names if same_name(typed, name)]
    root = project.host_folder()
    found = found or [name for name in names if same_name(typed, skill_files.own_name(root / name) or name)]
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


def find_callers(project: Project, folders: Sequence[Path]) -> dict[Path, list[str]]:
    """For each of these skills' folders, the project's other skills whose SKILL.md invokes it or links into it."""
    callers: dict[Path, list[str]] = {folder: [] for folder in folders}
    named = {name: folder for folder in folders for name in (folder.name, skill_files.own_name(folder)) if name}
    mention = re.compile(b"|".join(re.escape(os.fsencode(name)) for name in named))
    walker = Walker()
    for path in (Path(path) for root in project.skill_roots() for path, _ in walker.walk(root)):
        with suppress(SkillFileError, InputError):
            data = read_skill_bytes(str(path))
            if path.parent.name in named or not (b"\0" in data or mention.search(data)):  # UTF-16 has the zeros
                continue
            text = decode_text(data)
            needed = {call.name for call in find_calls(text)}.union(re.findall(r"\.\./([\w.-]+)", text))
            for folder in {named[name] for name in needed & named.keys()}:
                if path.parent.name not in callers[folder]:  # an exported copy has the same name
                    callers[folder].append(path.parent.name)
    return callers


class Merge(NamedTuple):
    """The files to write and to remove in the local folder, and the paths that both sides changed in one place."""

    written: Files
    removed: list[str]
    conflicts: list[str]

    def write_draft(self, folder: Path, present: Digests, draft: Path) -> None:
        """Everything else that is `present` in the folder, links and all, stays as it is."""
        copy_path(folder, draft, without=skill_files.runtime_paths(folder, present))
        for path in [*self.removed, *self.written]:
            (draft / path).unlink(missing_ok=True)
        skill_files.write_folder(draft, self.written)


def plan_merge(local: LocalSkill, base: Digests, read_base: Callable[[], Files], upstream: Files) -> Merge:
    """`base` is the version that was edited. `read_base` is called only if both sides changed one file.

    The modes in `upstream` are those of `merge_modes`.
    """
    merge = Merge({}, [], [])
    ours = local.digests
    theirs = skill_files.digests_of(upstream)
    our_folders = {folder for path in ours for folder in _folders_above(path)}
    other_modes = local.differing_in_mode(upstream)

    def merge_file(path: str) -> bytes | None:
        if not all(side.get(path) for side in (ours, base, theirs)) or path not in read_base():
            return None
        return merge_text((local.folder / path).read_bytes(), read_base()[path].data, upstream[path].data)

    for path in sorted({*base, *theirs}):
        if theirs.get(path) in (base.get(path), ours.get(path)):
            if path in other_modes:
                merge.written[path] = File((local.folder / path).read_bytes(), upstream[path].mode)
        elif path in our_folders or any(folder in ours for folder in _folders_above(path)):
            merge.conflicts.append(path)  # a file on one side, and a folder or a link on the other
        elif ours.get(path) == base.get(path) or (path == PROVENANCE and path not in ours):
            if path in theirs:
                merge.written[path] = upstream[path]
            else:
                merge.removed.append(path)
        elif (merged := merge_file(path)) is not None:
            merge.written[path] = File(merged, upstream[path].mode)
        else:
            merge.conflicts.append(path)
    return merge


def merge_modes(local: LocalSkill, read_base: Callable[[], Files], upstream: Files) -> Files:
    """The upstream files with their local modes, apart from each executable bit that upstream has changed.

    Digests leave the bit out, since Windows does not have it. With no base to ask, a bit that either side has is set.
    """
    modes = local.modes(upstream)
    for path in local.differing_in_mode(upstream):
        was_executable = path in read_base() and read_base()[path].mode & stat.S_IXUSR
        is_executable = upstream[path].mode & stat.S_IXUSR
        if is_executable and not was_executable:
            modes[path] |= (modes[path] & 0o444) >> 2  # whoever may read it may run it
        elif was_executable and not is_executable:
            modes[path] &= ~0o111
    return {path: File(file.data, modes.get(path, file.mode)) for path, file in upstream.items()}


def unified_diff(versions: Mapping[str, tuple[bytes, bytes]]) -> str:
    """The diff of each path's old and new content. Binary and very large files are left out."""
    paths = [path for path, pair in versions.items() if _are_text(*pair) and max(map(len, pair)) <= MAX_DIFFED_BYTES]
    if not paths:
        return ""
    with tempfile.TemporaryDirectory() as work:
        for index, side in enumerate("ab"):
            Path(work, side).mkdir()
            for number, path in enumerate(paths):  # numbered, since a path may be illegal on this system
                Path(work, side, f"{number:06}").write_bytes(_with_lf(versions[path][index]))
        _, output, _ = call_git("-C", work, "diff", "--no-index", "--text", "a", "b", env=neutral_environment())

    def header(match: re.Match[str]) -> str:
        path = paths[int(match[1])].replace("\n", "\\n")
        return f"--- a/{path}\n+++ b/{path}\n"

    return _DIFF_HEADER.sub(header, output.decode(errors="replace"))


def merge_text(local: bytes, base: bytes, upstream: bytes) -> bytes | None:
    """Both sides' changes to `base`, with the local line ends; None if they overlap or the file is binary."""
    if not _are_text(local, base, upstream):
        return None
    with tempfile.TemporaryDirectory() as work:
        for name, data in (("local", local), ("base", base), ("upstream", upstream)):
            Path(work, name).write_bytes(_with_lf(data))
        command = ("-C", work, "merge-file", "--stdout", "local", "base", "upstream")
        conflicts, merged, _ = call_git(*command, env=neutral_environment())
    if conflicts:
        return None
    return merged.replace(b"\n", b"\r\n") if b"\r\n" in local else merged


def _are_text(*versions: bytes) -> bool:
    return all(b"\0" not in data for data in versions)


def _with_lf(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n")


def _folders_above(path: str) -> list[str]:
    return [str(folder) for folder in PurePosixPath(path).parents]
