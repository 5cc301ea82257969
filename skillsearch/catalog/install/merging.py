"""Carrying an upstream change into a skill that has local edits."""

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
        for path in self.written:
            if (folder / path).is_file() and not (folder / path).stat().st_mode & 0o077:  # private
                (draft / path).chmod(self.written[path].mode & 0o700)


def plan_merge(folder: Path, local: Digests, base: Digests, read_base: Callable[[], Files], upstream: Files) -> Merge:
    """`base` is the version that was edited. `read_base` is called only if both sides changed one file."""
    plan, theirs = Merge({}, [], []), digests_of(upstream)
    local_folders = {parent.as_posix() for path in local for parent in Path(path).parents}
    for path in sorted({*base, *theirs}):
        if theirs.get(path) in (base.get(path), local.get(path)):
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
