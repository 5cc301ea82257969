"""Carrying an upstream change into a skill that has local edits."""

import stat
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from skillsearch.catalog.git.text import merge
from skillsearch.catalog.project import copy_path
from skillsearch.catalog.skill_files import PROVENANCE, Digests, File, Files, digests_of, write_folder


class Merge(NamedTuple):
    """The files to write and to remove in the local folder, and the paths that both sides changed in one place."""

    written: Files
    removed: list[str]
    conflicts: list[str]

    def write_draft(self, folder: Path, draft: Path) -> None:
        """Everything else in the folder, links and all, stays as it is."""
        copy_path(folder, draft)
        for path in [*self.removed, *self.written]:
            (draft / path).unlink(missing_ok=True)
        write_folder(draft, self.written)


def plan_merge(folder: Path, local: Digests, base: Digests, read_base: Callable[[], Files], upstream: Files) -> Merge:
    """`base` is the version that was edited. `read_base` is called only if both sides changed one file.

    The modes in `upstream` are those of `merge_modes`.
    """
    plan, theirs = Merge({}, [], []), digests_of(upstream)
    local_folders = {parent.as_posix() for path in local for parent in Path(path).parents}
    other_modes = differing_in_mode(folder, local, upstream)
    for path in sorted({*base, *theirs}):
        if theirs.get(path) in (base.get(path), local.get(path)):
            if path in other_modes:
                plan.written[path] = File((folder / path).read_bytes(), upstream[path].mode)
            continue
        if path in local_folders or any(parent.as_posix() in local for parent in Path(path).parents):
            plan.conflicts.append(path)  # a file on one side, and a folder or a link on the other
        elif local.get(path) == base.get(path) or (path == PROVENANCE and path not in local):
            if path in theirs:
                plan.written[path] = upstream[path]
            else:
                plan.removed.append(path)
        elif (
            all(side.get(path) for side in (local, base, theirs))
            and (old := read_base().get(path))
            and (merged := merge((folder / path).read_bytes(), old.data, upstream[path].data)) is not None
        ):
            plan.written[path] = File(merged, upstream[path].mode)
        else:
            plan.conflicts.append(path)
    return plan


def merge_modes(folder: Path, local: Digests, read_base: Callable[[], Files], upstream: Files) -> Files:
    """The upstream files with their local modes, apart from each executable bit that upstream has changed.

    Digests leave the bit out, since Windows does not have it. With no base to ask, a bit that either side has is set.
    """
    merged = dict(upstream)
    for path in filter(local.get, upstream):
        mode = (folder / path).stat().st_mode & 0o777
        wanted = _is_executable(upstream[path].mode)
        if wanted != _is_executable(mode):
            base = read_base().get(path)
            if wanted != (base is not None and _is_executable(base.mode)):
                mode = mode | (mode & 0o444) >> 2 if wanted else mode & ~0o111  # whoever may read it may run it
        merged[path] = File(upstream[path].data, mode)
    return merged


def differing_in_mode(folder: Path, local: Digests, files: Files) -> set[str]:
    """The files whose local version differs in the executable bit."""
    shared = filter(local.get, files)
    return {
        path for path in shared if _is_executable((folder / path).stat().st_mode) != _is_executable(files[path].mode)
    }


def _is_executable(mode: int) -> bool:
    return bool(mode & stat.S_IXUSR)
