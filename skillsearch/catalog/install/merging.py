"""Diffs, and carrying an upstream change into a skill that has local edits.

Git compares the texts: Python's difflib takes quadratic time on files with many equal lines.
"""

import re
import stat
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from skillsearch.catalog.git.run import call_git, neutral_environment
from skillsearch.catalog.install.local import LocalSkill
from skillsearch.catalog.project import copy_path
from skillsearch.catalog.skill_files import PROVENANCE, Digests, File, Files, digests_of, write_folder

MAX_DIFFED_BYTES = 200_000
_DIFF_HEADER = re.compile(r"(?m)^diff --git a/a/(\d+) .*\nindex .*\n--- .*\n\+\+\+ .*\n")


class Merge(NamedTuple):
    """The files to write and to remove in the local folder, and the paths that both sides changed in one place."""

    written: Files
    removed: list[str]
    conflicts: list[str]

    def applied_to(self, files: Files) -> Files:
        return {path: file for path, file in files.items() if path not in self.removed} | self.written

    def write_draft(self, folder: Path, draft: Path) -> None:
        """Everything else in the folder, links and all, stays as it is."""
        copy_path(folder, draft)
        for path in [*self.removed, *self.written]:
            (draft / path).unlink(missing_ok=True)
        write_folder(draft, self.written)


def plan_merge(local: LocalSkill, base: Digests, read_base: Callable[[], Files], upstream: Files) -> Merge:
    """`base` is the version that was edited. `read_base` is called only if both sides changed one file.

    The modes in `upstream` are those of `merge_modes`.
    """
    merge = Merge({}, [], [])
    ours = local.digests
    theirs = digests_of(upstream)
    our_folders = {folder for path in ours for folder in _folders_above(path)}
    other_modes = differing_in_mode(local, upstream)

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
    modes = _local_modes(local, upstream)
    for path in differing_in_mode(local, upstream):
        was_executable = path in read_base() and _is_executable(read_base()[path].mode)
        is_executable = _is_executable(upstream[path].mode)
        if is_executable and not was_executable:
            modes[path] |= (modes[path] & 0o444) >> 2  # whoever may read it may run it
        elif was_executable and not is_executable:
            modes[path] &= ~0o111
    return {path: File(file.data, modes.get(path, file.mode)) for path, file in upstream.items()}


def differing_in_mode(local: LocalSkill, files: Files) -> set[str]:
    """The files whose local version differs in the executable bit."""
    modes = _local_modes(local, files)
    return {path for path, mode in modes.items() if _is_executable(mode) != _is_executable(files[path].mode)}


def unified_diff(versions: Mapping[str, tuple[bytes, bytes]]) -> str:
    """The diff of each path's old and new content. Binary and very large files are left out."""
    paths = [path for path, pair in versions.items() if all(map(_is_diffed, pair))]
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
    if not all(map(_is_text, (local, base, upstream))):
        return None
    with tempfile.TemporaryDirectory() as work:
        for name, data in (("local", local), ("base", base), ("upstream", upstream)):
            Path(work, name).write_bytes(_with_lf(data))
        command = ("-C", work, "merge-file", "--stdout", "local", "base", "upstream")
        conflicts, merged, _ = call_git(*command, env=neutral_environment())
    if conflicts:
        return None
    return merged.replace(b"\n", b"\r\n") if b"\r\n" in local else merged


def _is_diffed(data: bytes) -> bool:
    return _is_text(data) and len(data) <= MAX_DIFFED_BYTES


def _is_text(data: bytes) -> bool:
    return b"\0" not in data


def _with_lf(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n")


def _local_modes(local: LocalSkill, files: Files) -> dict[str, int]:
    return {path: (local.folder / path).stat().st_mode & 0o777 for path in files if local.digests.get(path)}


def _is_executable(mode: int) -> bool:
    return bool(mode & stat.S_IXUSR)


def _folders_above(path: str) -> list[str]:
    return [str(folder) for folder in PurePosixPath(path).parents]
